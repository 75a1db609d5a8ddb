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
    """The base URL, to which `/chat/completions` is added."""
    model: Annotated[str, Field(min_length=1)]
    api_key_env: _Variable | None = None
    envs: list[str] | None = None
    """The environments that may call it. By default, all may."""
    timeout_s: _Seconds = LONGEST_DEADLINE_S
    """For one try. The step's deadline applies too."""
    retries: Annotated[int, Field(ge=0, le=10)] = RETRIES
    proxy: bool = False
    """Whether agents may call it too, through the model proxy."""
    capture: Literal["text", "logprobs", "token_ids"] = "token_ids"
    """The most that the model proxy asks its server for."""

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
    processes: Annotated[int, Field(ge=4, le=1 << 16)] = 256
    disk_mb: Annotated[int, Field(ge=1, le=1 << 20)] = 1024
    memory_mb: Annotated[int, Field(ge=16, le=1 << 22)] = 2048
    output_kb: Annotated[int, Field(ge=1, le=1024)] = 32


class Completion(_Table):
    """The keys of `[envs.NAME]` that complete somebody else's OpenEnv environment."""

    instructions: _Text | None = None
    options: dict[str, JsonValue] | None = None
    """The defaults of a reset's options."""
    max_steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    score: list[FiniteFloat] | None = None
    """The summed rewards that get the scores 0 and 1."""
    deterministic: bool | None = None
    ignore: Annotated[list[_Text], Field(max_length=64)] | None = None
    """Fields that may differ in a replay."""
    rubric: _Text | None = None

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
    """A folder, relative to the file, or `MODULE:CLASS`."""
    processes: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    secrets: list[_Variable] = []
    step_deadline_s: _Seconds | None = None
    sandbox: SandboxConfig = SandboxConfig()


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
