"""The flags that several commands share, and the reading of those of the form K=V."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel, ValidationError

from envhost_cli.errors import CommandError

_Settings = TypeVar("_Settings", bound=BaseModel)

FIRST_CONTACT_S = 10.0
"""A gateway that is not there at the start is more likely a mistake than an outage, so it gets only this long."""

UrlFlag = Annotated[str | None, typer.Option(help="The gateway. Default: ENVHOST_URL, else port 8000 here.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
DeadlineFlag = Annotated[float, typer.Option(min=0, help="Seconds to wait out an outage of the gateway.")]
OutFlag = Annotated[Path | None, typer.Option(help="The run's folder; naming it again resumes. Default: in ./runs.")]
OptionFlags = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="K=V", help="A reset option. V is JSON, else text; @FILE is a file's text."),
]


def run_folder(out: Path | None, kind: str, env: str) -> Path:
    return out or Path("runs", f"{kind}-{env}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}")


def validate_flags(kind: type[_Settings], flags: dict[str, Any]) -> _Settings:
    """Build settings from the values of flags. The error for an invalid value names its flag."""
    try:
        return kind.model_validate(flags)
    except ValidationError as error:
        problem = error.errors()[0]
        flag = f"--{problem['loc'][-1]}: ".replace("_", "-") if problem["loc"] else ""
        raise CommandError(flag + problem["msg"].removeprefix("Value error, ")) from error


def read_options(flags: Sequence[str] | None, name: str = "--option") -> dict[str, Any]:
    return {key: _value(f"{name} {key}", value) for key, value in read_pairs(flags, name)}


def read_pairs(flags: Sequence[str] | None, name: str) -> Iterator[tuple[str, str]]:
    """The key and the text of each value of the flag `name`."""
    for flag in flags or ():
        key, equals, value = flag.partition("=")
        if not (key and equals):
            raise CommandError(f"{name} {flag!r} must have the form K=V")
        yield key, value


def _value(place: str, text: str) -> Any:
    if text.startswith("@"):
        try:
            return Path(text[1:]).expanduser().read_bytes().decode()
        except (OSError, UnicodeError) as error:
            raise CommandError(f"{place}: cannot read {text[1:]} as UTF-8 text: {error}") from error
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
