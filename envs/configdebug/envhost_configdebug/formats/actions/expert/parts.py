"""Building blocks for generated workflows. Each returns its lines and records its requirements."""

import random
import re
from collections.abc import Sequence
from textwrap import indent

from envhost import Split
from envhost_configdebug.common.vocabulary import NameGenerator, share
from envhost_configdebug.formats.actions.expert import needs
from envhost_configdebug.formats.actions.expert.conditions import condition_for

_BRANCHES = "develop next staging canary integration beta preview unstable edge candidate"
_OUTPUTS = "version release revision number edition stamp label marker serial ident"
_RUNNERS = ("ubuntu-latest", "ubuntu-24.04", "ubuntu-22.04", "ubuntu-24.04-arm")


def nested(key: str, *lines: str) -> str:
    return f"{key}:\n" + indent("\n".join(filter(None, lines)), "  ")


def step(name: str, *lines: str) -> str:
    return f"- name: {name}\n" + indent("\n".join(lines), "  ")


def value(expression: str) -> str:
    return f"${{{{ {expression} }}}}"


def gh(name: str, command: str) -> str:
    return step(name, nested("env", f"GH_TOKEN: {value('github.token')}"), f"run: gh {command}")


class Pipeline:
    """A workflow under construction.

    The requirements that steps record are attached to the job in the next call of `job`.
    """

    def __init__(self, rng: random.Random, split: Split) -> None:
        self.rng, self.names = rng, NameGenerator(rng, split)
        self.requirements: dict[str, str] = {}
        self.trunk, self.branch = rng.choice(["main", "master", "trunk"]), rng.choice(share(_BRANCHES.split(), split))
        self._tags = f"{self.names.brand}-v*"
        self._jobs: list[str] = []
        self._pending: dict[str, str] = {}
        self._artifacts: dict[str, str] = {}
        self._uploaded = ""
        self.version, self.build_id = self._identify(*rng.sample(share(_OUTPUTS.split(), split), 2))

    def _identify(self, version: str, build_id: str) -> tuple[str, str]:
        """Adds the first job, and returns the expressions for its two outputs."""
        first, second = (f"{self.names.role()}-{each}" for each in ("git", "run"))
        described = f"$(git describe --tags --match '{self._tags}')"
        read = value(f"steps.{first}.outputs.{version}")
        name = self.job(
            "identify",
            step(
                f"Read the {version} from Git", f"id: {first}", f'run: echo "{version}={described}" >> "$GITHUB_OUTPUT"'
            ),
            step(
                f"Make this run's {build_id}",
                f"id: {second}",
                f'run: echo "{build_id}={read}-$GITHUB_RUN_NUMBER" >> "$GITHUB_OUTPUT"',
            ),
            settings=nested(
                "outputs", f"{version}: {read}", f"{build_id}: {value(f'steps.{second}.outputs.{build_id}')}"
            ),
            checkout=nested("with", "fetch-depth: 0"),
        )
        return value(f"needs.{name}.outputs.{version}"), value(f"needs.{name}.outputs.{build_id}")

    def folder(self, parent: str) -> str:
        return f"{parent}/{self.names.service()}"

    def cached(self, folder: str, store: str, lock: str, command: str) -> str:
        """Returns the steps that restore a folder's dependencies from the cache, or install them on a miss."""
        name = folder.rpartition("/")[2]
        key = f"key: {name}-" + value(f"hashFiles('{folder}/{lock}')")
        cache = step(
            f"Restore {store} of {name}",
            f"id: {name}",
            "uses: actions/cache@v4",
            nested("with", f"path: {folder}/{store}", key),
        )
        return f"{cache}\n" + step(
            f"Prepare {name}", f"if: steps.{name}.outputs.cache-hit != 'true'", f"run: {command}"
        )

    def service(self, image: str, port: int) -> tuple[str, int]:
        """Returns a job's `services` block, and the service's port on the runner."""
        outside = self.rng.randint(10000, 29999)
        env = nested("env", "POSTGRES_HOST_AUTH_METHOD: trust") if image.startswith("postgres") else ""
        lines = nested(self.names.service(), f"image: {image}", env, f'ports: ["{outside}:{port}"]')
        return nested("services", lines), outside

    def upload(self, path: str) -> str:
        self._uploaded = f"{self.names.brand}-{self.names.subject()}"
        return "- uses: actions/upload-artifact@v4\n" + indent(
            nested("with", f"name: {self._uploaded}", f"path: {path}"), "  "
        )

    def download(self, job: str, path: str) -> str:
        self._pending[needs.ARTIFACT] = job
        inputs = nested("with", f"name: {self._artifacts[job]}", f"path: {path}")
        return f"- uses: actions/download-artifact@v5\n{indent(inputs, '  ')}"

    def signed_in(self, name: str, variable: str, command: str, *lines: str) -> str:
        secret = f"{self.names.brand}_{self.names.role()}_KEY_{len(self._jobs)}{self.rng.randint(0, 9)}".upper()
        self._pending[needs.SECRET] = secret
        return step(name, nested("env", f"{variable}: {value(f'secrets.{secret}')}"), *lines, f"run: {command}")

    def announce(self) -> str:
        name = self.requirements[needs.IGNORED_FAILURE] = f"Tell the {self.names.subject()} team"
        return self.signed_in(name, "CHAT_TOKEN", f'ci/announce.sh "{self.version}"', "continue-on-error: true")

    def job(
        self,
        verb: str,
        *steps: str,
        after: Sequence[str] = (),
        runs: str = "",
        writes: Sequence[str] = (),
        protected: bool = False,
        folder: str = "",
        runner: str = "",
        settings: str = "",
        checkout: str = "",
    ) -> str:
        """Adds a job and returns its name.

        The job needs those in `after`, and those whose outputs or artifacts it uses.
        """
        name, minutes = f"{verb}-{self.names.role()}", self.rng.randint(6, 150)
        asked, self._pending = self._pending, {}
        read = re.findall(r"needs\.([\w-]+)\.", "\n".join(steps))
        waits = list(dict.fromkeys(filter(None, [*read, asked.get(needs.ARTIFACT), *after])))
        environment = f"{self.names.brand}-{self.names.subject()}" if protected else ""
        limit = re.sub(r"^0 h | 0 min$", "", f"{minutes // 60} h {minutes % 60} min") if self.rng.random() < 0.6 else ""
        asked |= {needs.GATE: ", ".join(after), needs.RUNS: runs, needs.ENVIRONMENT: environment}
        asked |= {needs.FOLDER: folder, needs.TIME: limit}
        self.requirements |= {need.format(name): wanted for need, wanted in asked.items() if wanted}
        self._artifacts[name], self._uploaded = self._uploaded, ""
        granted = {"contents": "read"} | dict.fromkeys(writes, "write")
        lines = [
            f"needs: [{', '.join(self.rng.sample(waits, len(waits)))}]" if waits else "",
            runs and f"if: {condition_for(runs, self._tags)}",
            f"runs-on: {runner or self.rng.choice(_RUNNERS)}",
            limit and f"timeout-minutes: {minutes}",
            environment and f"environment: {environment}",
            nested("permissions", *(f"{scope}: {level}" for scope, level in granted.items())) if writes else "",
            folder and nested("defaults", nested("run", f"working-directory: {folder}")),
            settings,
            nested("steps", "- uses: actions/checkout@v5", indent(checkout, "  "), *steps),
        ]
        self._jobs.append(nested(name, *lines))
        return name

    def file(self, *inputs: str) -> str:
        day, hour, minute = self.rng.randint(1, 6), self.rng.randint(0, 11), self.rng.randint(12, 35)
        self.requirements[needs.SCHEDULE] = f"{needs.DAYS[day]} at {hour:02}:{minute} UTC"
        on = nested(
            "on",
            nested("push", f"branches: [{self.trunk}, {self.branch}]", f'tags: ["{self._tags}"]'),
            "pull_request:",
            nested("schedule", f'- cron: "{minute} {hour} * * {day}"'),
            nested("workflow_dispatch", nested("inputs", *inputs)) if inputs else "workflow_dispatch:",
        )
        jobs = nested("jobs", "\n\n".join(self._jobs))
        return "\n\n".join([f"name: {self.names.project}", on, nested("permissions", "contents: read"), jobs]) + "\n"
