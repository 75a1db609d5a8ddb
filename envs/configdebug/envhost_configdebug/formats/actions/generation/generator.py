"""Writes the workflow of an invented project: tests, and jobs that check, build and ship it."""

import random
from typing import Any, NamedTuple

from envhost_configdebug.common.base import Difficulty, Sample
from envhost_configdebug.documents.syntax.writer import Flow, Quoted, Style, dump

Data = dict[str, Any]


class _Stack(NamedTuple):
    language: str
    setup: tuple[str, ...]
    input: str
    versions: tuple[str, ...]
    install: str
    test: str
    lint: str
    build: str
    lock_file: str
    cache: str


_STACKS = (
    _Stack(
        "Python",
        ("actions/setup-python@v5", "actions/setup-python@v6"),
        "python-version",
        ("3.10", "3.11", "3.12", "3.13"),
        "pip install -r requirements.txt",
        "pytest",
        "ruff check .",
        "python -m build",
        "requirements.txt",
        "~/.cache/pip",
    ),
    _Stack(
        "Node",
        ("actions/setup-node@v4", "actions/setup-node@v5"),
        "node-version",
        ("20.10", "22", "24"),
        "npm ci",
        "npm test",
        "npm run lint",
        "npm run build",
        "package-lock.json",
        "~/.npm",
    ),
    _Stack(
        "Go",
        ("actions/setup-go@v5", "actions/setup-go@v6"),
        "go-version",
        ("1.20", "1.23", "1.24", "1.25"),
        "go mod download",
        "go test ./...",
        "go vet ./...",
        "go build -o dist/ ./...",
        "go.sum",
        "~/go/pkg/mod",
    ),
    _Stack(
        "Java",
        ("actions/setup-java@v4", "actions/setup-java@v5"),
        "java-version",
        ("17", "21", "25"),
        "./mvnw dependency:go-offline",
        "./mvnw verify",
        "./mvnw checkstyle:check",
        "./mvnw package",
        "pom.xml",
        "~/.m2",
    ),
    _Stack(
        "Ruby",
        ("ruby/setup-ruby@v1",),
        "ruby-version",
        ("3.2", "3.3", "3.4"),
        "bundle install",
        "bundle exec rspec",
        "bundle exec rubocop",
        "bundle exec rake build",
        "Gemfile.lock",
        "vendor/bundle",
    ),
)
_SUBJECTS = """orders billing catalog search ledger invoice tracking media profile report payout inventory routing
    pricing review ticket metrics export fleet booking weather survey archive coupon"""
_FEATURES = {"easy": (1, 1, 0), "medium": (2, 2, 1), "hard": (2, 3, 2)}
"""The number of workflow features, of features of the test job, and of further jobs."""


def generate(rng: random.Random, difficulty: Difficulty) -> Sample:
    project = _Project(rng)
    general = (
        project.add_pull_requests,
        project.add_schedule,
        project.add_dispatch,
        project.add_permissions,
        project.add_concurrency,
    )
    testing = (project.add_matrix, project.add_cache, project.add_database, project.add_report, project.add_time_limit)
    further = (project.add_lint, project.add_release, project.add_image, project.add_notice)
    for features, count in zip((general, testing, further), _FEATURES[difficulty], strict=True):
        for index in sorted(rng.sample(range(len(features)), count)):
            features[index]()
    style = Style(indent_lists=rng.random() < 0.8, quote=rng.choice("\"'"), spaced=rng.randrange(3))
    purpose = (
        f"It belongs to {project.name}, a {project.stack.language} project; its jobs are {', '.join(project.jobs)}."
    )
    return Sample(dump({**project.top, "jobs": project.jobs}, style), purpose)


def _expression(source: str) -> str:
    return f"${{{{ {source} }}}}"


class _Project:
    """A workflow under construction. Each `add_` method adds one feature."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.stack = rng.choice(_STACKS)
        self.name = f"{rng.choice(_SUBJECTS.split())}-{rng.choice(('api', 'cli', 'sdk', 'worker', 'web', 'core'))}"
        self.branch = rng.choice(("main", "main", "master", "develop", "trunk"))
        self.runner = rng.choice(("ubuntu-latest", "ubuntu-latest", "ubuntu-24.04", "ubuntu-22.04"))
        self.checkout, self.setup_action = f"actions/checkout@v{rng.choice((4, 5))}", rng.choice(self.stack.setup)
        self.version = rng.choice((self.stack.versions[0], *self.stack.versions))
        self.on: Data = {"push": {"branches": rng.choice((Flow, list))([self.branch])}}
        self.top: Data = {"name": f"{self.name} {rng.choice(('CI', 'checks', 'pipeline', 'build'))}", "on": self.on}
        self.test_id = rng.choice(("test", "tests", "verify", "unit-tests", "check"))
        self.steps = [
            *self._preparation(),
            {"run": self.stack.install},
            {"name": "Run the tests", "run": self.stack.test},
        ]
        self.test: Data = {"runs-on": self.runner}
        self.jobs: Data = {}
        self._store_test()

    def _store_test(self, **keys: Any) -> None:
        self.test |= {key.replace("_", "-"): value for key, value in keys.items()}
        self.jobs[self.test_id] = {**self.test, "steps": self.steps}

    def _preparation(self) -> list[Data]:
        inputs = {self.stack.input: self.version} | (
            {"distribution": "temurin"} if self.stack.language == "Java" else {}
        )
        return [{"uses": self.checkout}, {"uses": self.setup_action, "with": inputs}]

    def _condition(self, source: str) -> str:
        return self.rng.choice((source, _expression(source)))

    def _after_tests(self) -> Data:
        return {"needs": self.rng.choice((self.test_id, Flow([self.test_id]))), "runs-on": self.runner}

    def add_pull_requests(self) -> None:
        types = {"types": Flow(["opened", "synchronize", self.rng.choice(("reopened", "ready_for_review"))])}
        self.on["pull_request"] = self.rng.choice((None, types, {"paths-ignore": ["**/*.md", "docs/**"]}))

    def add_schedule(self) -> None:
        days = self.rng.choice(("* * *", "* * 1-5", "* * 0", "1 * *"))
        self.on["schedule"] = [{"cron": Quoted(f"{self.rng.randrange(60)} {self.rng.randrange(24)} {days}")}]

    def add_dispatch(self) -> None:
        name = self.rng.choice(("log-level", "verbosity", "logging"))
        declared = {"type": "choice", "options": Flow(["debug", "info", "warning"]), "default": "info"}
        self.on["workflow_dispatch"] = {"inputs": {name: declared}}
        self.steps[-1]["env"] = {"LOG_LEVEL": _expression(f"inputs.{name} || 'info'")}

    def add_permissions(self) -> None:
        self.top["permissions"] = {
            "contents": "read",
            self.rng.choice(("checks", "pull-requests", "statuses")): "write",
        }

    def add_concurrency(self) -> None:
        group = f"{_expression('github.workflow')}-{_expression('github.ref')}"
        self.top["concurrency"] = {"group": group, "cancel-in-progress": True}

    def add_matrix(self) -> None:
        name = self.rng.choice((self.stack.input, "version"))
        matrix = {name: Flow(self.stack.versions[: self.rng.randint(2, 4)])}
        self.steps[1]["with"][self.stack.input] = _expression(f"matrix.{name}")
        self._store_test(strategy={"fail-fast": False, "matrix": matrix})

    def add_cache(self) -> None:
        digest = _expression(f"hashFiles('**/{self.stack.lock_file}')")
        inputs = {"path": self.stack.cache, "key": f"{_expression('runner.os')}-{self.name}-{digest}"}
        self.steps.insert(2, {"uses": "actions/cache@v4", "with": inputs})

    def add_database(self) -> None:
        name, versions, port = self.rng.choice(
            (("redis", (7, 8), 6379), ("mongo", (7, 8), 27017), ("rabbitmq", (3, 4), 5672))
        )
        self._store_test(services={name: {"image": f"{name}:{self.rng.choice(versions)}", "ports": [f"{port}:{port}"]}})

    def add_report(self) -> None:
        inputs = {
            "name": f"report-{_expression('strategy.job-index')}",
            "path": "reports/",
            "retention-days": self.rng.randint(2, 30),
        }
        self.steps.append({"uses": "actions/upload-artifact@v4", "if": self._condition("failure()"), "with": inputs})

    def add_time_limit(self) -> None:
        self._store_test(timeout_minutes=self.rng.randint(2, 12) * 5)

    def add_lint(self) -> None:
        steps = [*self._preparation(), {"run": f"{self.stack.install}\n{self.stack.lint}\n"}]
        self.jobs[self.rng.choice(("lint", "style", "static-checks"))] = {"runs-on": self.runner, "steps": steps}

    def add_release(self) -> None:
        rng = self.rng
        build, step = rng.choice(("build", "package")), rng.choice(("meta", "describe", "stamp"))
        output, artifact = rng.choice(("revision", "release", "label")), f"{self.name}-{rng.choice(('dist', 'bundle'))}"
        self.jobs[build] = self._after_tests() | {
            "outputs": {output: _expression(f"steps.{step}.outputs.{output}")},
            "steps": [
                {"uses": self.checkout},
                {"id": step, "run": f'echo "{output}=$(git describe --always)" >> "$GITHUB_OUTPUT"'},
                {"run": self.stack.build},
                {"uses": "actions/upload-artifact@v4", "with": {"name": artifact, "path": "dist/"}},
            ],
        }
        self.jobs[rng.choice(("deploy", "publish", "ship"))] = {
            "needs": Flow([build]),
            "if": self._condition(f"github.ref == 'refs/heads/{self.branch}'"),
            "runs-on": self.runner,
            "environment": rng.choice(("production", "staging")),
            "steps": [
                {"uses": "actions/download-artifact@v4", "with": {"name": artifact}},
                {"run": f"./deploy.sh {_expression(f'needs.{build}.outputs.{output}')}"},
            ],
        }

    def add_image(self) -> None:
        variable = self.rng.choice(("IMAGE_NAME", "REPOSITORY", "TARGET_IMAGE"))
        self.top["env"] = {variable: f"team/{self.name}"}
        login = {"username": _expression("vars.REGISTRY_USER"), "password": _expression("secrets.REGISTRY_TOKEN")}
        image = {"push": True, "tags": f"{_expression(f'env.{variable}')}:{_expression('github.sha')}"}
        self.jobs[self.rng.choice(("image", "docker", "container-image"))] = self._after_tests() | {
            "if": self._condition("github.event_name == 'push'"),
            "steps": [
                {"uses": "docker/login-action@v3", "with": login},
                {"uses": "docker/build-push-action@v6", "with": image},
            ],
        }

    def add_notice(self) -> None:
        script = f'./scripts/notify.sh "{self.name} failed in run {_expression("github.run_id")}"'
        self.jobs[self.rng.choice(("notify", "alert", "report-failure"))] = self._after_tests() | {
            "if": self._condition(f"failure() && github.ref == 'refs/heads/{self.branch}'"),
            "steps": [{"uses": self.checkout}, {"run": script, "shell": "bash"}],
        }
