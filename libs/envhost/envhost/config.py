"""Reads `envhost.toml`: the models that environments may call, and the operator's settings for each environment."""

import json
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, JsonValue, ValidationError, field_validator

from envhost.calls.retrying import RETRIES
from envhost.description import LONGEST_DEADLINE_S

FILE_NAME = "envhost.toml"
VARIABLE = "ENVHOST_CONFIG"
MAX_BYTES = 1 << 20
INSTRUCTIONS_CHARS = 20_000
_OPTIONS_CHARS = 64 << 10

_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]
_Seconds = Annotated[float, Field(gt=0, le=LONGEST_DEADLINE_S)]
_Text = Annotated[str, Field(max_length=INSTRUCTIONS_CHARS)]
_PLAIN_WORDS = {
    "extra_forbidden": "there is no such setting",
    "invalid-json-value": "JSON has no such value; write a date or a time in quotes",
    "string_pattern_mismatch": "write the name of a variable, and not its value",
}


class ConfigError(ValueError):
    """The file cannot be used. The message names the file, the setting and the cause, and never a value."""


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ModelConfig(_Table):
    """`[models.ROLE]`: a model behind an OpenAI-compatible server."""

    url: str
    """The server's base URL, to which `/chat/completions` is added. Requests follow `HTTPS_PROXY` and `NO_PROXY`, and
    do not follow redirects."""
    model: Annotated[str, Field(min_length=1)]
    """The name that the server uses for the model."""
    api_key_env: _Variable | None = None
    """The name of the environment variable that holds the API key. Only the gateway needs the variable, and no
    environment receives it."""
    envs: list[str] | None = None
    """The environments that may call the model. By default, all may. Anyone who may play such an environment can spend
    the model's budget, up to their quota of steps."""
    timeout_s: _Seconds = LONGEST_DEADLINE_S
    """The time limit of one attempt, in seconds. The step's deadline also applies."""
    retries: Annotated[int, Field(ge=0, le=10)] = RETRIES
    """The number of further attempts after one fails."""
    proxy: bool = False
    """Whether agents may also call the model, through the model proxy."""
    capture: Literal["text", "logprobs", "token_ids"] = "token_ids"
    """The most detailed level of trace that the model proxy requests from the server."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("write a base URL, such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError("a base URL has no user, password or query; name the key's variable in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")


class SandboxConfig(_Table):
    """`[envs.NAME.sandbox]`: what the environment's `ctx.shell` may use."""

    network: bool = False
    """Whether commands may reach public IPv4 addresses. Otherwise, a command has only a loopback interface of its
    own."""
    processes: Annotated[int, Field(ge=4, le=1 << 16)] = 256
    """The maximum number of processes and threads. Above it, `fork` fails."""
    disk_mb: Annotated[int, Field(ge=1, le=1 << 20)] = 1024
    """The maximum size, in MB, of all the files that an episode adds to its base. An episode may also add 256 files or
    folders for each MB. Above the limit, a write fails with "No space left on device"."""
    memory_mb: Annotated[int, Field(ge=16, le=1 << 22)] = 2048
    """The memory limit of a command, in MB. It includes the files that the command writes, which stay in memory until
    the command ends. Above the limit, a process is killed, and the files are kept."""
    output_kb: Annotated[int, Field(ge=1, le=1024)] = 32
    """The maximum size of a command's output, in KB. The middle of a longer output is omitted."""


class Completion(_Table):
    """The keys of `[envs.NAME]` that complete a third-party OpenEnv environment."""

    instructions: _Text | None = None
    """The instructions that a model is given. The default is the beginning of the environment's README, which a server
    at a URL seldom provides."""
    options: dict[str, JsonValue] | None = None
    """Defaults for the options of a reset, in up to 65,536 characters of JSON. A reset's own options take precedence,
    and the episode records both. `seed` and `episode_id` are not allowed."""
    max_steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The step at which an episode is truncated."""
    score: list[FiniteFloat] | None = None
    """The two summed rewards that map to the scores 0 and 1, such as `[-1, 1]`. A sum outside this range is clamped,
    and `success` means a score of 1. If a win can include small penalties, set the second number to the lowest sum that
    a win can have."""
    deterministic: bool | None = None
    """Whether the environment is deterministic. By default, envhost finds that out."""
    ignore: Annotated[list[_Text], Field(max_length=64)] | None = None
    """Fields, at any depth, that may differ in a replay, such as a timestamp."""
    rubric: _Text | None = None
    """A rubric, which enables the `judge` grader for the environment's episodes."""

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
        if own := {"seed", "episode_id"}.intersection(options or ()):
            raise ValueError(f"each reset sends its own {min(own)}; leave it out")
        if len(json.dumps(options, ensure_ascii=False, allow_nan=False)) > _OPTIONS_CHARS:
            raise ValueError(f"as JSON they are over the limit of {_OPTIONS_CHARS:,} characters")
        return options

    @field_validator("score", mode="wrap")
    @classmethod
    def _check_score(cls, given: object, validate: Callable[[object], list[float] | None]) -> list[float] | None:
        remedy = "write the summed reward that scores 0, and then a higher one that scores 1, as in [-1, 1]"
        try:
            score = validate(given)
        except ValidationError:
            raise ValueError(f"{remedy}; both must be finite numbers, with no quotes") from None
        if score is not None and not (len(score) == 2 and 0 < score[1] - score[0] < 1e300):
            raise ValueError(remedy)
        return score


class EnvConfig(Completion):
    """`[envs.NAME]`."""

    source: str | None = None
    """The environment that `envhost up` serves under this name: a folder (relative to this file), `MODULE:CLASS`, or
    `reasoning-gym`. Omit it for an environment that is installed, found in the current folder, or named by `--env`.
    With `--only`, a `source` is served only if `--env NAME` selects it."""
    processes: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    """The number of the environment's steps that may compute at once. For an OpenEnv folder, this is the maximum number
    of servers. It overrides `--processes`."""
    secrets: list[_Variable] = []
    """The environment variables that this environment may read from `os.environ`. No other environment receives them.
    The service does not start while one of them is unset."""
    step_deadline_s: _Seconds | None = None
    """The time limit of a step or a reset with all its calls, in seconds. It overrides the class's `step_deadline_s`,
    which overrides `ENVHOST_STEP_DEADLINE_S`. Time in a sandbox does not count. Above 300, also raise the client's
    `deadline`."""
    sandbox: SandboxConfig = SandboxConfig()
    """The limits of the environment's `ctx.shell`, as the table `[envs.NAME.sandbox]`."""


class Config(_Table):
    models: dict[str, ModelConfig] = {}
    envs: dict[str, EnvConfig] = {}


def problems_in(error: ValidationError) -> str:
    """Each setting that is wrong, and why."""
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))}: "
        f"{_PLAIN_WORDS.get(each['type'], each['msg'].removeprefix('Value error, '))}"
        for each in error.errors()
    )


def find_config() -> Path | None:
    """The file that `ENVHOST_CONFIG` names, or else the one in the current folder, if there is one."""
    if named := os.environ.get(VARIABLE):
        return Path(named)
    return Path(FILE_NAME) if Path(FILE_NAME).is_file() else None


def load_config(path: Path | None = None) -> Config:
    """Read that file, or else the one that `find_config` finds. With no file, nothing is configured."""
    if (path := path or find_config()) is None:
        return Config()
    try:
        if path.stat().st_size <= MAX_BYTES:
            return Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {problems_in(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}") from None
    raise ConfigError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
