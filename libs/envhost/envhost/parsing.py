"""Parses untrusted JSON, with limits on its size and depth. Internal to envhost."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from envhost.errors import EnvhostError, too_large

MAX_DEPTH = 64
MAX_CONTAINERS = 250_000

T = TypeVar("T")
_objects = msgspec.json.Decoder(dict[str, Any])
_PLACE = re.compile(r"(.*) - at `(?:key` in `)?\$\.?(.*)`", re.DOTALL)
_LONE_SURROGATE = re.compile(  # An unpaired high surrogate, or an unpaired low surrogate.
    rb"\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f]\w\w)", re.IGNORECASE
)


def read(decoder: msgspec.json.Decoder[T], text: bytes | Raw, root: str = "", whole: str = "the body") -> T:
    """Decode JSON, or raise an `EnvhostError` that describes the problem.

    If `text` is one field of a request, `root` is that field's name. Otherwise messages call the text `whole`.
    """
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        placed = _PLACE.fullmatch(str(error))
        problem, place = placed.groups() if placed else (str(error), "")
        field = ".".join(filter(None, (root, place)))
        raise EnvhostError("invalid", f"{field or 'body'}: {problem}"[:1000]) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise EnvhostError(
            "unreadable", f"{root or whole} is not JSON in UTF-8: {_cause(text, error)}"[:1000]
        ) from None
    except RecursionError:
        raise too_large(f"the nesting of {root or whole}", MAX_DEPTH, "levels") from None


def _cause(text: bytes | Raw, error: Exception) -> str:
    """Explain a decoding error. Models often produce lone surrogates, and msgspec's message for those has no remedy."""
    if found := _LONE_SURROGATE.search(bytes(text).replace(b"\\\\", b"__")):
        return (
            f"{found[0].decode()} at byte {found.start()} is a lone surrogate, such as half of an emoji; "
            "remove it, or replace it with \\ufffd"
        )
    return str(error)


def read_object(text: bytes | Raw, name: str, most_bytes: int) -> dict[str, Any]:
    """Decode an object of any shape, within the limits on size and depth."""
    if len(text) <= 2 * MAX_DEPTH:
        return read(_objects, text, name)
    if len(text) > most_bytes:
        raise too_large(name, most_bytes)
    text = bytes(text)
    containers = text.count(b"[") + text.count(b"{")
    if containers > MAX_CONTAINERS:
        raise too_large(name, MAX_CONTAINERS, "opening brackets")
    value = read(_objects, text, name)
    if containers > MAX_DEPTH and _is_too_deep(value):
        raise too_large(f"the nesting of {name}", MAX_DEPTH, "levels")
    return value


def _is_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = (item for each in level for item in (each.values() if type(each) is dict else each))
        level = [item for item in inner if type(item) in (dict, list)]
    return bool(level)
