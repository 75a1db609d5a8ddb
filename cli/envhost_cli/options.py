"""The flags that several commands share, and the parsing of flags whose values have the form K=V."""

import contextlib
import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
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
"""How long a command waits for its first response. Silence at the start usually means a wrong URL, not an outage."""

UrlFlag = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The service's URL.", show_default="ENVHOST_URL, or http://127.0.0.1:8000"),
]
DataDirFlag = Annotated[Path | None, typer.Option(help="The service's data folder.", show_default=".envhost")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
DeadlineFlag = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to keep retrying while the service is unreachable.")
]
OutFlag = Annotated[
    Path | None,
    typer.Option(
        help="The folder for the run's files. Pass an existing run's folder to resume it.",
        show_default="a new folder in ./runs",
    ),
]
OptionFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        metavar="K=V",
        help="Set a reset option. V is parsed as JSON, or else taken as text. K=@FILE reads the value from a file: as"
        " JSON if the option takes an object, and otherwise as text. Repeatable.",
    ),
]


def completion_from(names: Callable[[], Iterable[str]]) -> Callable[[str], list[str]]:
    """Return a callback for shell completion that offers these values. It never contacts the service."""

    def complete(incomplete: str) -> list[str]:
        return [name for name in names() if name.startswith(incomplete)]

    return complete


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
    """Parse the values of a repeated K=V flag.

    `K=@FILE` reads the file as text, or as JSON if `schema()` says that K is not a string.
    `K:=@FILE` always reads JSON.
    """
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
    """Split each K=V value of a repeated flag. `name` is the flag's name, for the error message."""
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
    """If the option accepts both text and an object, a file that contains a JSON object is read as that object."""
    kinds = [each.get("type") for each in members(schema, schema.get("properties", {}).get(key, {}))]
    if all(isinstance(kind, str) and kind != "string" for kind in kinds):
        return _read_json(place, path)
    with contextlib.suppress(CommandError):
        if "object" in kinds and isinstance(value := _read_json(place, path), dict):
            return value
    return _read_text(place, path)


def _read_text(place: str, path: Path) -> str:
    """Read the text unchanged, line endings included, because an environment may check them."""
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
