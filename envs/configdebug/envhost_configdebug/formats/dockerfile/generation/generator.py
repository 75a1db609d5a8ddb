"""Generates Dockerfiles for services in five languages, with one stage or several.

None contains a heredoc. A trailing space is harmless elsewhere, but Docker rejects one on a heredoc's last line.
"""

import json
import random
from typing import NamedTuple

from envhost_configdebug.common.base import Difficulty, Sample

_OWNERS = ("almanac", "beacon", "cobalt", "fathom", "gantry", "isobar", "kestrel", "lantern", "pylon", "tundra")
_JOBS = ("api", "billing", "catalog", "exporter", "gateway", "indexer", "mailer", "reports", "scheduler", "search")
_PACKAGES = ("ca-certificates", "tzdata", "jq", "git", "openssl", "tini", "unzip", "bash")
_SETTINGS = {
    "LOG_LEVEL": ("info", "warn", "debug"),
    "TZ": ("UTC", "Europe/Lisbon", "Asia/Tokyo"),
    "LANG": ("C.UTF-8",),
    "WORKERS": ("2", "4", "8"),
    "CACHE_SECONDS": ("60", "300", "900"),
    "BANNER": ('"ready to serve"', '"internal use only"'),
}


class Stack(NamedTuple):
    """How one language is built. `{app}` is the service's name, and `output` is the artifact of the build stage."""

    title: str
    image: str
    versions: tuple[str, ...]
    variants: tuple[str, ...]
    manifests: str
    install: str
    cache: str
    build: str
    output: str
    runtime: str
    command: str


_STACKS = (
    Stack(
        title="Python",
        image="python",
        versions=("3.11", "3.12", "3.13"),
        variants=("-slim", "-slim-bookworm", "-alpine"),
        manifests="requirements.txt",
        install="python -m venv .venv && .venv/bin/pip install -r requirements.txt",
        cache="/root/.cache/pip",
        build="",
        output="",
        runtime="",
        command=".venv/bin/python -m {module} --port {port}",
    ),
    Stack(
        title="Node.js",
        image="node",
        versions=("20", "22", "24"),
        variants=("-alpine", "-slim", "-bookworm-slim"),
        manifests="package.json package-lock.json",
        install="npm ci",
        cache="/root/.npm",
        build="npm run build && npm prune --omit=dev",
        output="",
        runtime="",
        command="node dist/server.js",
    ),
    Stack(
        title="Go",
        image="golang",
        versions=("1.22", "1.23", "1.24"),
        variants=("", "-alpine", "-bookworm"),
        manifests="go.mod go.sum",
        install="go mod download",
        cache="/root/.cache/go-build",
        build='CGO_ENABLED=0 go build -ldflags "-s -w" -o {app} ./cmd/{app}',
        output="{app}",
        runtime="alpine:3.21",
        command="./{app} --listen :{port}",
    ),
    Stack(
        title="Java",
        image="maven",
        versions=("3.9",),
        variants=("-eclipse-temurin-17", "-eclipse-temurin-21"),
        manifests="pom.xml",
        install="mvn -B validate",
        cache="/root/.m2",
        build="mvn -B package -DskipTests && mv target/{app}.jar .",
        output="{app}.jar",
        runtime="eclipse-temurin:21-jre",
        command="java -jar {app}.jar",
    ),
    Stack(
        title="Ruby",
        image="ruby",
        versions=("3.2", "3.3", "3.4"),
        variants=("", "-slim"),
        manifests="Gemfile Gemfile.lock",
        install="bundle config set --local path vendor && bundle install",
        cache="/root/.bundle/cache",
        build="",
        output="",
        runtime="",
        command="bin/puma -p {port}",
    ),
)


def generate(rng: random.Random, difficulty: Difficulty) -> Sample:
    return _Writer(rng, ("easy", "medium", "hard").index(difficulty)).sample()


class _Writer:
    """Writes one file. `level` is the difficulty, from 0 to 2. A paragraph is a list of adjacent instructions."""

    def __init__(self, rng: random.Random, level: int) -> None:
        self.rng, self.level = rng, level
        self.stack = rng.choice(_STACKS)
        self.app = f"{rng.choice(_OWNERS)}-{rng.choice(_JOBS)}"
        self.port = rng.choice((3000, 4000, 5000, 8000, 8080, 8443, 9000, 9090))
        self.home = rng.choice(("/app", f"/srv/{self.app}", f"/opt/{self.app}", "/usr/src/app"))
        self.margin = " " * rng.choice((2, 4, 4))
        self.uses_buildkit = self._chance(0, 0.15, 0.4)
        self.global_args: list[str] = []

    def _chance(self, *by_level: float) -> bool:
        return self.rng.random() < by_level[self.level]

    def _fill(self, template: str) -> str:
        return template.format(app=self.app, module=self.app.replace("-", "_"), port=self.port)

    def _continued(self, parts: list[str], joint: str = "") -> str:
        return f" \\\n{self.margin}{joint}".join(parts)

    def sample(self) -> Sample:
        rng, stack = self.rng, self.stack
        version, variant = rng.choice(stack.versions), rng.choice(stack.variants)
        if self._chance(0.1, 0.4, 0.7):
            self.global_args.append(f"ARG {stack.image.upper()}_VERSION={version}")
            version = f"${{{stack.image.upper()}_VERSION}}"
        image = f"{stack.image}:{version}{variant}"
        staged = self._chance(0, 0.6, 1)
        paragraphs = self._stages(image) if staged else self._final(image, self._build_steps())
        syntax = ["# syntax=docker/dockerfile:1"] if self.uses_buildkit else []
        text = "\n\n".join("\n".join(each) for each in (syntax, self.global_args, *paragraphs) if each) + "\n"
        shape = "in several stages" if staged else "in one stage"
        return Sample(text, f"It builds the {stack.title} service {self.app} {shape}.")

    def _stages(self, image: str) -> list[list[str]]:
        rng, stack = self.rng, self.stack
        name = rng.choice(("builder", "build", "compile", "assemble", "packager"))
        paragraphs = [[f"FROM {image} AS {name}", f"WORKDIR {self.home}"], self._build_steps()]
        if self._chance(0, 0.1, 0.3):
            paragraphs.append([f"FROM {name} AS {rng.choice(('test', 'checks'))}", "RUN ./scripts/test.sh"])
        output = self._fill(stack.output)
        copy = f"COPY --from={name} {self.home}/{output} ./{output}"
        ending = rng.choice(("", " AS runtime", " AS release"))
        return paragraphs + self._final((stack.runtime or image) + ending, [copy])

    def _build_steps(self) -> list[str]:
        stack = self.stack
        mount = f"--mount=type=cache,target={stack.cache} " if self.uses_buildkit else ""
        steps = [f"COPY {stack.manifests} ./", f"RUN {mount}{self._continued(stack.install.split(' && '), '&& ')}"]
        if self._chance(0.2, 0.3, 0.3):
            steps.insert(0, "# Dependencies first, so that their layer is cached.")
        steps.append("COPY . .")
        return steps + ([f"RUN {self._continued(self._fill(stack.build).split(' && '), '&& ')}"] if stack.build else [])

    def _final(self, base: str, contents: list[str]) -> list[list[str]]:
        rng, alpine = self.rng, "alpine" in base
        has_check, has_user = self._chance(0.1, 0.5, 0.8), self._chance(0.2, 0.6, 0.8)
        settings, workdir, port = self._settings()
        user = rng.choice(("app", "service", "runner"))
        add_user = f"RUN adduser -D -u {rng.randint(1001, 1999)} {user}" if alpine else f"RUN useradd --system {user}"
        system = self._packages(alpine) if has_check or self._chance(0.3, 0.4, 0.5) else []
        if has_user and rng.random() < 0.6:
            contents = [each.replace("COPY ", f"COPY --chown={user}:{user} ") for each in contents]
        ending = [*[f"USER {user}"] * has_user, f"EXPOSE {port}"]
        if self._chance(0.1, 0.25, 0.4):
            ending.append("VOLUME " + rng.choice(('["/var/lib/{app}"]', "/data")).format(app=self.app))
        if self._chance(0.05, 0.25, 0.4):
            ending.append(f"STOPSIGNAL {rng.choice(('SIGTERM', 'SIGINT', 'SIGQUIT'))}")
        return [
            [f"FROM {base}", *self._labels(), *settings],
            [*system, *[add_user] * has_user],
            [f"WORKDIR {workdir}", *contents],
            [*ending, *(self._healthcheck() if has_check else []), *self._command()],
        ]

    def _settings(self) -> tuple[list[str], str, str]:
        """Returns the ENV instructions, and the text to use for the working directory and for the port."""
        rng, workdir, port = self.rng, self.home, str(self.port)
        pairs = [f"{key}={rng.choice(_SETTINGS[key])}" for key in rng.sample(list(_SETTINGS), 1 + self.level)]
        if self._chance(0.1, 0.4, 0.6):
            pairs.append(f"APP_HOME={workdir}")
            workdir = rng.choice(("$APP_HOME", "${APP_HOME}"))
        if self._chance(0, 0.25, 0.4):
            pairs.append(f"SERVICE_PORT={port}")
            port = "${SERVICE_PORT}"
        lines = [f"ENV {self._continued(pairs)}"] if rng.random() < 0.6 else [f"ENV {each}" for each in pairs]
        return lines, workdir, port + rng.choice(("", "", "/tcp"))

    def _labels(self) -> list[str]:
        owner, job = self.app.split("-")
        labels = [f'org.opencontainers.image.title="{owner.title()} {job}"'] * self._chance(0.4, 0.6, 0.7)
        declarations = []
        if self._chance(0, 0.2, 0.6):
            name = self.rng.choice(("RELEASE", "APP_VERSION", "BUILD_TAG"))
            self.global_args.append(f"ARG {name}={self.rng.randint(0, 4)}.{self.rng.randint(0, 20)}.0")
            declarations.append(f"ARG {name}")
            labels.append(f'org.opencontainers.image.version="${{{name}}}"')
        return declarations + ([f"LABEL {self._continued(labels)}"] if labels else [])

    def _packages(self, alpine: bool) -> list[str]:
        names = " ".join(sorted(["curl", *self.rng.sample(_PACKAGES, self.rng.randint(1, 2))]))
        if alpine:
            return [f"RUN apk add --no-cache {names}"]
        commands = ["apt-get update", f"apt-get install -y --no-install-recommends {names}", "apt-get clean"]
        shell = ['SHELL ["/bin/bash", "-o", "pipefail", "-c"]'] * self._chance(0, 0.15, 0.35)
        return [*shell, f"RUN {self._continued(commands, '&& ')}"]

    def _healthcheck(self) -> list[str]:
        pick = self.rng.choice
        flags = f"--interval={pick((10, 15, 30, 45))}s --timeout={pick((2, 3, 5))}s{pick(('', ' --retries=3'))}"
        probe = f"curl -fsS http://localhost:{self.port}/{pick(('health', 'healthz', 'ready'))}"
        test = pick((f"{probe} || exit 1", json.dumps(probe.split())))
        return [f"HEALTHCHECK {self._continued([flags, f'CMD {test}'])}"]

    def _command(self) -> list[str]:
        words = self._fill(self.stack.command).split()
        if self._chance(0.15, 0.4, 0.5):
            return [f"ENTRYPOINT {json.dumps(words[:1])}", f"CMD {json.dumps(words[1:])}"]
        return [f"CMD {json.dumps(words)}"]
