"""Reads a Harbor task's folder, and decides what to build and whether envhost can run it. It needs no Docker."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from envhost.harbor.rows import ALL
from envhost.textfiles import open_text
from envhost_cli.errors import CommandError
from envhost_cli.harbor.config import Artifact, Environment, Step, TaskConfig, Verifier
from envhost_cli.harbor.errors import Skipped

CONFIG = "task.toml"
MAX_TEXT_BYTES = 1 << 20
MAX_NAME_CHARS = 128
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE)
"""The canary comments at the start of an instruction.

They mark it for exclusion from training data, and Harbor hides them from agents.
"""
_LASTING = "a process that outlives its command"


@dataclass(frozen=True)
class ImageSource:
    """What an image is built from: `prebuilt`, or else the Dockerfile in `context`."""

    context: Path
    prebuilt: str | None
    settings: Environment
    adds_context: bool = False
    """Whether the files of `context` go into the working directory of `prebuilt`."""


@dataclass(frozen=True)
class StageSource:
    """One of Harbor's steps, with what it inherits from its task. A task with no `[[steps]]` has one."""

    instruction: str
    agent_timeout_s: float | None
    agent_user: str | int | None
    verifier: Verifier
    verifier_image: ImageSource | None
    """None if the tests run on the agent's files."""
    tests: list[Path]
    """The folders merged into /tests, later ones overriding. Empty if the verifier's image contains the tests."""
    artifacts: list[str]
    workdir: Path | None
    solution: Path | None
    min_reward: float | None


@dataclass(frozen=True)
class TaskSource:
    folder: Path
    config: TaskConfig
    image: ImageSource
    stages: list[StageSource]

    @property
    def images(self) -> list[ImageSource]:
        return [self.image, *(each.verifier_image for each in self.stages if each.verifier_image)]


def find_tasks(folder: Path) -> list[Path]:
    """Return the folder itself if it is a task. Otherwise return its subfolders that look like tasks."""
    try:
        if (folder / CONFIG).exists():
            return [folder.resolve()]
        inner = sorted(each for each in folder.resolve().iterdir() if each.is_dir() and not each.name.startswith("."))
    except OSError as error:
        raise CommandError(f"cannot read the folder {folder}: {error.strerror}") from None
    if found := [each for each in inner if any(any(each.glob(name)) for name in (CONFIG, "instruction.md"))]:
        return found
    deeper = next(folder.glob(f"*/*/{CONFIG}"), None)
    hint = f"; did you mean {deeper.parent.parent}?" if deeper else ""
    raise CommandError(f"neither {folder} nor a folder in it has a {CONFIG}, so it holds no Harbor task{hint}")


def read_task(folder: Path) -> TaskSource:
    """Raises `Skipped`, or `OSError`."""
    if folder.name == ALL or len(folder.name) > MAX_NAME_CHARS or not folder.name.isprintable():
        raise Skipped(f"rename its folder: a name has up to {MAX_NAME_CHARS} printable characters, and is not `{ALL}`")
    try:
        config = TaskConfig.model_validate(tomllib.loads(_text(folder, folder / CONFIG)))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise Skipped(f"{CONFIG}: {place}: {first['msg'].removeprefix('Value error, ')}") from None
    except (ValueError, RecursionError) as error:
        raise Skipped(f"{CONFIG} is not TOML: {error}") from None
    image = _image(folder / "environment", config.environment, config.environment.docker_image)
    whole = Step(name="whole", verifier=config.verifier)
    stages = [_stage(folder, folder / "steps" / step.name, config, step) for step in config.steps]
    return TaskSource(folder, config, image, stages or [_stage(folder, folder, config, whole)])


def _text(task: Path, file: Path) -> str:
    name = file.relative_to(task)
    if not file.is_file():
        raise Skipped(f"it has no {name}")
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise Skipped(f"{name} is over the limit of {MAX_TEXT_BYTES:,} bytes")
    if not file.resolve().is_relative_to(task.resolve()):
        raise Skipped(f"{name} is a link that leads out of the task's folder")
    try:
        with open_text(file) as opened:
            return opened.read()
    except UnicodeError:
        raise Skipped(f"{name} is not text; save it as UTF-8") from None


def _image(context: Path, settings: Environment, prebuilt: str | None, may_add: bool = True) -> ImageSource:
    needs = {
        f"Docker Compose, for {context.name}/docker-compose.yaml": (context / "docker-compose.yaml").exists(),
        "a GPU": settings.gpus,
        "a TPU": settings.tpu,
        f"the system {settings.os!r}": settings.os.lower() != "linux",
        f"an MCP server, which is {_LASTING}": settings.mcp_servers,
        f"{_LASTING}, since it has a healthcheck": settings.healthcheck,
    }
    if lacking := [what for what, is_needed in needs.items() if is_needed]:
        raise Skipped(f"it needs {lacking[0]}")
    has_dockerfile = (context / "Dockerfile").is_file()
    if not (prebuilt or has_dockerfile):
        raise Skipped(f"it has neither {context.name}/Dockerfile nor a docker_image in {CONFIG}")
    return ImageSource(context, prebuilt, settings, may_add and not has_dockerfile and any(context.glob("*")))


def _stage(task: Path, own: Path, config: TaskConfig, step: Step) -> StageSource:
    """`own` is the step's folder."""
    if not (instruction := _CANARY.sub("", _text(task, own / "instruction.md"))).strip():
        raise Skipped(f"{(own / 'instruction.md').relative_to(task)} is empty")
    if step.healthcheck:
        raise Skipped(f"it needs {_LASTING}, since its step {step.name} has a healthcheck")
    gates = step.min_reward if isinstance(step.min_reward, dict) else {"reward": step.min_reward}
    if gates.keys() - {"reward"}:
        raise Skipped(f"the min_reward of its step {step.name} names a key other than `reward`")
    if config.verifier.collect or step.verifier.collect:
        raise Skipped(f"it needs {_LASTING}, since it has [[verifier.collect]]")
    tests = [each for each in dict.fromkeys([task / "tests", own / "tests"]) if each.is_dir()]
    verifier_image, artifacts = None, [*config.artifacts, *step.artifacts]
    if (step.verifier.mode or config.verifier.mode) == "separate":
        verifier_image = _verifier_image(task, own, config, step)
        tests = tests if verifier_image.context == task / "environment" else []
        if any(isinstance(each, Artifact) and each.exclude for each in artifacts):
            raise Skipped("its verifier's artifacts have `exclude`, and envhost hands over whole folders")
    has_own_tests = verifier_image and verifier_image.context != task / "environment"
    if not (has_own_tests or any((each / "test.sh").is_file() for each in tests)):
        raise Skipped(f"it has no {(own / 'tests/test.sh').relative_to(task)}")
    user = config.verifier.user if step.verifier.user is None else step.verifier.user
    solution = own / "solution" if (own / "solution").is_dir() else task / "solution"
    return StageSource(
        instruction=instruction,
        agent_timeout_s=step.agent.timeout_sec or config.agent.timeout_sec,
        agent_user=config.agent.user if step.agent.user is None else step.agent.user,
        verifier=step.verifier.model_copy(update={"env": config.verifier.env | step.verifier.env, "user": user}),
        verifier_image=verifier_image,
        tests=tests,
        artifacts=[each if isinstance(each, str) else each.source for each in artifacts],
        workdir=own / "workdir" if own != task and (own / "workdir").is_dir() else None,
        solution=solution if (solution / "solve.sh").is_file() else None,
        min_reward=gates.get("reward"),
    )


def _verifier_image(task: Path, own: Path, config: TaskConfig, step: Step) -> ImageSource:
    """Choose the step's verifier image, or else the task's, or else a fresh copy of the agent's image."""
    settings = step.verifier.environment or config.verifier.environment or config.environment
    for named, tests in ((step.verifier.environment, own / "tests"), (config.verifier.environment, task / "tests")):
        prebuilt = named.docker_image if named else None
        if prebuilt or (tests / "Dockerfile").exists() or (tests / "docker-compose.yaml").exists():
            return _image(tests, settings, prebuilt, may_add=False)
    return _image(task / "environment", settings, config.environment.docker_image)
