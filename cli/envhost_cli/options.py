"""The flags that several commands share, and the reading of those of the form K=V."""

import contextlib
import json
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from pydantic import BaseModel, ValidationError

from envhost.textfiles import open_text
from envhost.tools.schemas import Schema, members
from envhost_cli.errors import CommandError

if TYPE_CHECKING:
    from envhost.description import Description

_Settings = TypeVar("_Settings", bound=BaseModel)

FIRST_CONTACT_S = 10.0
"""A gateway that is not there at the start is more likely a mistake than an outage, so it gets only this long."""

UrlFlag = Annotated[str | None, typer.Option(help="The gateway. Default: ENVHOST_URL, else port 8000 here.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
DeadlineFlag = Annotated[float, typer.Option(min=0, help="Seconds to wait out an outage of the gateway.")]
OutFlag = Annotated[Path | None, typer.Option(help="The run's folder; naming it again resumes. Default: in ./runs.")]
OptionFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        metavar="K=V",
        help="A reset option. V is JSON, else text; @FILE is a file's text, or its JSON if the option wants an object.",
    ),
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


def hosted_env(url: str | None, deadline: float, name: str) -> "Description":
    from envhost import Client

    with Client(url, deadline=min(deadline, FIRST_CONTACT_S)) as client:
        return client.env(name)


def read_options(
    flags: Sequence[str] | None, name: str = "--option", schema: Callable[[], Schema] = dict
) -> dict[str, Any]:
    """`K=@FILE` is the file's text, or its JSON if `schema()` says that K wants that. `K:=@FILE` is always JSON."""
    options = {}
    for key, text in read_pairs(flags, name):
        is_json, key = key.endswith(":"), key.removesuffix(":")
        if text.startswith("@"):
            place, path = f"{name} {key}", Path(text[1:]).expanduser()
            options[key] = _read_json(place, path) if is_json else _read_file(place, path, schema(), key)
        else:
            options[key] = _value(text)
    return options


def read_pairs(flags: Sequence[str] | None, name: str) -> Iterator[tuple[str, str]]:
    """The key and the text of each value of the flag `name`."""
    for flag in flags or ():
        key, equals, value = flag.partition("=")
        if not (key and equals):
            raise CommandError(f"{name} {flag!r} must have the form K=V")
        yield key, value


def _value(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _read_file(place: str, path: Path, schema: Schema, key: str) -> Any:
    """An option that takes either text or an object gets an object if the file holds one."""
    kinds = [each.get("type") for each in members(schema, schema.get("properties", {}).get(key, {}))]
    if all(isinstance(kind, str) and kind != "string" for kind in kinds):
        return _read_json(place, path)
    with contextlib.suppress(CommandError):
        if "object" in kinds and isinstance(value := _read_json(place, path), dict):
            return value
    return _read_text(place, path)


def _read_text(place: str, path: Path) -> str:
    """The text is left as it is, with its line ends, since an environment may be asked to find fault with them."""
    try:
        return path.read_bytes().decode()
    except (OSError, UnicodeError) as error:
        raise CommandError(f"{place}: cannot read {path} as UTF-8 text: {error}") from error


def _read_json(place: str, path: Path) -> Any:
    try:
        with open_text(path) as file:
            return json.load(file, parse_constant=_refuse_constant)
    except (OSError, ValueError, RecursionError) as error:
        raise CommandError(f"{place}: cannot read {path} as JSON: {error}") from error


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value; write null or a number")
