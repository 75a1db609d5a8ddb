"""Five templates of pipelines. Only `test` uses the last two."""

import random

from envhost import Split
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.formats.actions.expert.needs import PULL_REQUESTS, PUSHES, SCHEDULED, TAGS
from envhost_configdebug.formats.actions.expert.parts import Pipeline, gh, nested, step, value

_POLICY = (
    "No job waits for one that it does not rely on, or has more access than its steps need. "
    "Dependencies that a cache holds are not installed again."
)


def _service(ci: Pipeline) -> tuple[str, str]:
    code, chart, project = ci.folder("services"), ci.folder("charts"), ci.names.project
    services, port = ci.service(f"postgres:{ci.rng.randint(14, 17)}", 5432)
    tests = ci.job(
        "test",
        ci.cached(code, "vendor", "go.sum", "go mod vendor"),
        f"- run: go test ./... -args -database postgres://postgres@localhost:{port}/postgres",
        folder=code,
        settings=services,
    )
    packed = ci.job(
        "pack", f'- run: helm package . --app-version "{ci.build_id}" -d out', ci.upload(f"{chart}/out"), folder=chart
    )
    image = f"ghcr.io/{ci.names.brand}/{project}:{ci.build_id}"
    login = nested(
        "with", "registry: ghcr.io", f"username: {value('github.actor')}", f"password: {value('github.token')}"
    )
    pushed = ci.job(
        "push",
        step("Sign in to the registry", "uses: docker/login-action@v3", login),
        step(f"Push {project}", f"run: docker build -t {image} {code} && docker push {image}"),
        after=[tests],
        writes=["packages"],
    )
    for verb, runs in (("stage", PUSHES + ci.branch), ("release", TAGS)):
        install = f"helm upgrade --install {project} chart/*.tgz --kube-apiserver https://{verb}.{ci.names.domain}"
        ci.job(
            verb,
            ci.download(packed, "chart"),
            ci.signed_in(f"Roll out to the {verb} cluster", "HELM_KUBETOKEN", install),
            after=[pushed],
            runs=runs,
            protected=True,
        )
    ci.job("announce", ci.announce(), after=[pushed], runs=PUSHES + ci.trunk)
    return "tests a Go service, pushes its image and rolls it out with Helm", ci.file()


def _package(ci: Pipeline) -> tuple[str, str]:
    code, manual, oldest = ci.folder("packages"), ci.folder("docs"), ci.rng.randint(9, 12)
    matrix = nested("strategy", nested("matrix", f'python: ["3.{oldest}", "3.{oldest + 1}", "3.14"]'))
    python = step(
        "Set up Python", "uses: actions/setup-python@v6", nested("with", f"python-version: {value('matrix.python')}")
    )
    tests = ci.job(
        "test", python, f"- run: pipx run tox -e py -- --maxfail {ci.rng.randint(2, 30)}", folder=code, settings=matrix
    )
    built = ci.job("build", f'- run: RELEASE="{ci.version}" pipx run build', ci.upload(f"{code}/dist"), folder=code)
    rendered = ci.job(
        "render",
        ci.cached(
            manual, ".venv", "requirements.txt", "python -m venv .venv && .venv/bin/pip install -r requirements.txt"
        ),
        f'- run: .venv/bin/sphinx-build -D release="{ci.build_id}" . html',
        ci.upload(f"{manual}/html"),
        folder=manual,
    )
    published = ci.job(
        "publish",
        ci.download(built, "dist"),
        step(f"Publish {ci.names.project}", "uses: pypa/gh-action-pypi-publish@release/v1"),
        gh("Make the release", f'release create "{ci.version}" dist/*'),
        after=[tests],
        runs=TAGS,
        writes=["id-token", "contents"],
        protected=True,
        runner="ubuntu-latest",
    )
    upload = ci.signed_in("Upload the manual", "DOCS_TOKEN", f"ci/upload.sh html docs.{ci.names.domain}")
    ci.job("host", ci.download(rendered, "html"), upload, runs=PUSHES + ci.trunk, protected=True)
    ci.job("announce", ci.announce(), after=[published])
    return "tests a Python package, publishes it and hosts its manual", ci.file()


def _web(ci: Pipeline) -> tuple[str, str]:
    app, guide, domain = ci.folder("apps"), ci.folder("apps"), ci.names.domain
    built = ci.job(
        "build",
        ci.cached(app, "node_modules", "package-lock.json", "npm ci"),
        f'- run: npm run build -- --define BUILD="{ci.build_id}"',
        ci.upload(f"{app}/dist"),
        folder=app,
    )
    stories = ci.job("sketch", "- run: npm ci && npm run storybook", ci.upload(f"{guide}/static"), folder=guide)
    services, port = ci.service(f"redis:7.{ci.rng.choice([0, 2, 4])}", 6379)
    browser = f"- run: ci/browser-tests.sh site --sessions redis://localhost:{port}"
    tests = ci.job("browse", ci.download(built, "site"), browser, settings=services)
    ci.job(
        "preview",
        ci.download(stories, "stories"),
        ci.signed_in("Upload the preview", "PREVIEW_TOKEN", f'ci/preview.sh stories "{ci.build_id}"'),
        gh("Link the preview", f'pr comment {value("github.event.number")} --body "https://{domain}/{ci.build_id}"'),
        runs=PULL_REQUESTS,
        writes=["pull-requests"],
        protected=True,
    )
    role = f"role-to-assume: arn:aws:iam::{ci.rng.randrange(10**11, 10**12)}:role/{ci.names.project}"
    ci.job(
        "deploy",
        ci.download(built, "site"),
        step(
            "Sign in to AWS",
            "uses: aws-actions/configure-aws-credentials@v5",
            nested("with", role, "aws-region: eu-west-1"),
        ),
        f"- run: aws s3 sync site s3://{domain} --delete",
        ci.announce(),
        after=[tests],
        runs=PUSHES + ci.trunk,
        writes=["id-token"],
        protected=True,
    )
    return "builds a web app, previews its components and deploys it to S3", ci.file()


def _infrastructure(ci: Pipeline) -> tuple[str, str]:
    stacks, policies, project = [ci.folder("stacks") for _ in range(2)], ci.folder("policies"), ci.names.project
    tools = f"container: registry.{ci.names.domain}/terraform:1.{ci.rng.randint(6, 13)}"
    checked = ci.job(
        "verify", f"- run: conftest verify --policy . --namespace {ci.names.brand}", folder=policies, settings=tools
    )
    plans: list[str] = []
    for stack in stacks:
        command = f'terraform init && terraform plan -var build="{ci.build_id}" -out change.plan'
        planned = ci.signed_in(f"Plan {stack}", "TF_HTTP_PASSWORD", command)
        plans.append(
            ci.job(
                "plan" if plans else "draft", planned, ci.upload(f"{stack}/change.plan"), folder=stack, settings=tools
            )
        )
    for verb, plan, stack, branch in zip(("try", "apply"), plans, stacks, (ci.branch, ci.trunk), strict=True):
        ci.job(
            verb,
            ci.download(plan, "incoming"),
            ci.signed_in(f"Change {stack}", "TF_HTTP_PASSWORD", f'ci/apply.sh {stack} incoming "{ci.version}"'),
            after=[checked],
            runs=PUSHES + branch,
            protected=True,
            settings=f"{tools}\nconcurrency: {project}-{verb}",
        )
    ci.job(
        "drift",
        ci.download(plans[1], "incoming"),
        f"- run: ci/summarise.sh incoming > {ci.names.brand}.md",
        gh(f"Report drift in {project}", f"issue create --title Drift --body-file {ci.names.brand}.md"),
        ci.announce(),
        runs=SCHEDULED,
        writes=["issues"],
    )
    return "plans and applies two Terraform stacks, and reports their drift", ci.file()


def _mobile(ci: Pipeline) -> tuple[str, str]:
    android, ios, flavour = ci.folder("android"), ci.folder("ios"), f"{ci.names.subject()}-flavour"
    scanned = ci.job(
        "scan",
        step("Start CodeQL", "uses: github/codeql-action/init@v4", nested("with", "languages: java-kotlin")),
        f"- run: ./gradlew :{ci.names.brand}:assembleDebug --no-daemon",
        step(f"Analyse {ci.names.project}", "uses: github/codeql-action/analyze@v4"),
        folder=android,
        writes=["security-events"],
        runner="ubuntu-24.04",
    )
    chosen = value(f"inputs.{flavour} || 'store'")
    gradle = f'- run: ./gradlew bundleRelease -PversionName="{ci.version}" -Pflavour="{chosen}"'
    bundle = ci.job(
        "bundle", gradle, ci.upload(f"{android}/build/outputs/bundle/release"), folder=android, runner="ubuntu-24.04"
    )
    archive = ci.job(
        "archive",
        ci.cached(ios, "Pods", "Podfile.lock", "pod install"),
        f'- run: fastlane archive build:"{ci.build_id}"',
        ci.upload(f"{ios}/output"),
        folder=ios,
        runner=ci.rng.choice(["macos-15", "macos-26"]),
    )
    sent = ci.signed_in("Send to Google Play", "PLAY_KEY", f'ci/play-store.sh bundle "{ci.build_id}"')
    attached = gh("Attach the bundle", f'release create "{ci.version}" bundle/*.aab')
    shipped = ci.job(
        "ship",
        ci.download(bundle, "bundle"),
        sent,
        attached,
        after=[scanned],
        runs=TAGS,
        writes=["contents"],
        protected=True,
    )
    flown = ci.signed_in("Send to TestFlight", "STORE_KEY", f'ci/testflight.sh archive "{ci.build_id}"')
    ci.job(
        "distribute", ci.download(archive, "archive"), flown, runs=PUSHES + ci.branch, protected=True, runner="macos-15"
    )
    ci.job("announce", ci.announce(), after=[shipped])
    choice = nested(flavour, "type: choice", f"options: [store, {ci.names.subject()}, {ci.names.subject()}]")
    return "scans and builds an Android and an iOS app, and sends them to their stores", ci.file(choice)


_SEEN = {"service": _service, "package": _package, "web": _web}
_HELD_OUT = {"infrastructure": _infrastructure, "mobile": _mobile}


def generate(rng: random.Random, split: Split) -> ExpertSample:
    name, template = rng.choice(list((_HELD_OUT if split == "test" else _SEEN).items()))
    pipeline = Pipeline(rng, split)
    purpose, text = template(pipeline)
    requirements = dict(sorted(pipeline.requirements.items()))
    return ExpertSample(text, f"It {purpose}. {_POLICY}", template=name, requirements=requirements)
