"""Writes data as YAML in the styles that people use."""

import json
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from envhost_configdebug.documents.syntax.nodes import Route
from envhost_configdebug.documents.syntax.yaml_reader import resolve

_PLAIN = re.compile(r"[\w$./~^(+][^\x00-\x1f\x7f-\x9f\u2028\u2029]*")
_NEEDS_QUOTES = re.compile(r": | #|[: ]$|^[\d:]+$|^\+?\d[\d_]*(?::\d+)+(?:\.[\d_]*)?$|^\d{4}-\d\d?-\d\d?")


class Quoted(str):
    """A string that is always written in quotes."""


class Flow(list[Any]):
    """A list that is written on one line."""


def scalar_source(value: Any, quote: str = "", *, in_flow: bool = False, fallback: str = '"') -> str:
    """Formats a scalar as YAML.

    A string is put in `quote` if that is given. Otherwise it is left plain if every YAML parser would read it as a
    string, and is put in `fallback` quotes if not.
    """
    if not isinstance(value, str):
        return re.sub(r"^(-?)Infinity$", r"\1.inf", json.dumps(value).replace("NaN", ".nan"))
    plain = _PLAIN.fullmatch(value) and not _NEEDS_QUOTES.search(value) and isinstance(resolve(value, True), str)
    if plain and not quote and not isinstance(value, Quoted) and not (in_flow and re.search(r"[][{},:?]", value)):
        return value
    if (quote or fallback) == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=not value.isprintable() and "\n" not in value)


@dataclass(frozen=True)
class Style:
    """A file's layout. A blank line precedes each entry that contains a mapping and is at most `spaced` levels deep."""

    indent: int = 2
    indent_lists: bool = True
    quote: str = '"'
    spaced: int = 0
    comments: Mapping[Route, str] = field(default_factory=dict)


def random_style(rng: random.Random, comments: Mapping[Route, str] | None = None) -> Style:
    """Returns a random style with a random subset of `comments`. Each comment goes above the key at its route."""
    kept = {route: comment for route, comment in (comments or {}).items() if rng.random() < 0.6}
    return Style(rng.choice((2, 2, 2, 4)), rng.random() < 0.75, rng.choice('""\''), rng.randrange(3), kept)


def dump(data: Any, style: Style | None = None) -> str:
    """Writes one document.

    None becomes an empty value, a multi-line string a `|` block, and the key `on` is unquoted.
    """
    style = style or Style()
    lines = _block(data, style, ()) if _is_block(data) else [_inline(data, style)]
    return "\n".join(lines).lstrip("\n") + "\n"


def shuffled(data: Any, rng: random.Random) -> Any:
    """Returns the same data with the keys of every mapping in another order."""
    if isinstance(data, dict):
        return {key: shuffled(data[key], rng) for key in rng.sample(list(data), len(data))}
    return [shuffled(item, rng) for item in data] if isinstance(data, list) else data


def rewritten(documents: list[Any], rng: random.Random) -> Iterator[str]:
    """Yields two equivalent texts with shuffled keys: one in a random block style, and one in flow style."""
    style = random_style(rng)
    yield "---\n".join(dump(shuffled(data, rng), style) for data in documents)
    yield "".join(f"--- # a comment\n{_inline(shuffled(data, rng), style, True)}\n" for data in documents)


def _is_block(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value) and not isinstance(value, Flow)


def _inline(value: Any, style: Style, in_flow: bool = False) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(_inline(item, style, True) for item in value) + "]"
    if isinstance(value, dict):
        pairs = (f"{_inline(key, style, True)}: {_inline(item, style, True)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    return scalar_source(value, in_flow=in_flow, fallback=style.quote)


def _block(data: Any, style: Style, route: Route) -> Iterator[str]:
    if isinstance(data, list):
        for index, item in enumerate(data):
            first, *rest = _block(item, style, (*route, index)) if _is_block(item) else [_inline(item, style)]
            yield f"- {first}"
            yield from _indented(rest, 2)
        return
    for index, (key, value) in enumerate(data.items()):
        here = (*route, key)
        if index and len(here) <= style.spaced and isinstance(value, dict) and value:
            yield ""
        if here in style.comments and not (index == 0 and route and isinstance(route[-1], int)):
            yield f"# {style.comments[here]}"
        name = key if key == "on" else _inline(key, style)
        if _is_block(value):
            yield f"{name}:"
            flush = isinstance(value, list) and not style.indent_lists
            yield from _indented(list(_block(value, style, here)), 0 if flush else style.indent)
        elif isinstance(value, str) and re.fullmatch(r"\S[^\r]*\S\n", value) and value.replace("\n", "").isprintable():
            yield f"{name}: |"
            yield from _indented(value[:-1].split("\n"), style.indent)
        else:
            yield f"{name}:" if value is None else f"{name}: {_inline(value, style)}"


def _indented(lines: list[str], by: int) -> list[str]:
    return [" " * by + line if line else "" for line in lines]
