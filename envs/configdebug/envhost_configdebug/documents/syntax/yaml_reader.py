"""Parses untrusted YAML into nodes, using the events of PyYAML's C parser. Tags never construct objects."""

import re
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

import yaml

from envhost_configdebug.common.base import MAX_DEPTH, Finding, LimitError, ParseError, too_deep
from envhost_configdebug.common.text import Lines
from envhost_configdebug.documents.syntax.nodes import Node, duplicate_key

MAX_ALIASED = 200_000
"""The limit on alias expansion, in characters. Each node counts as ten further characters."""

_WORDS: dict[str, Any] = dict.fromkeys(("", "~", "null", "Null", "NULL"))
_WORDS |= {form: word == "true" for word in ("true", "false") for form in (word, word.title(), word.upper())}
_WORDS |= {sign + form: float(sign + "inf") for sign in ("", "+", "-") for form in (".inf", ".Inf", ".INF")}
_WORDS |= {form: float("nan") for form in (".nan", ".NaN", ".NAN")}
_OLD_WORDS = _WORDS | {
    form: word in ("y", "yes", "on")
    for word in ("y", "yes", "on", "n", "no", "off")
    for form in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+|[0-9][0-9_]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9][0-9_]*(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 100
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def resolve(raw: str, old_booleans: bool = False) -> Any:
    """Returns the value of an unquoted scalar.

    Dates and `22:22` are strings; `old_booleans` reads `yes` and `on` as true.
    """
    words = _OLD_WORDS if old_booleans else _WORDS
    if raw in words:
        return words[raw]
    if raw[0] not in "0123456789+-." or len(raw) > _LONGEST_NUMBER:
        return raw
    digits = raw.replace("_", "")
    try:
        if _INTEGER.fullmatch(raw):
            return int(digits, 8 if re.fullmatch("[-+]?0[0-7]+", digits) else 10 if digits[1:].isdigit() else 0)
        return float(digits) if _FLOAT.fullmatch(raw) else raw
    except ValueError:
        return raw


def load_all(text: str, old_booleans: bool = False, tolerated: Container[str] = ()) -> list[Node]:
    """Parses every document, and resolves aliases and merge keys. An empty document is a null node.

    A duplicate key is an error. If its message is tolerated, the last value is used, as in many other parsers.
    """
    reader = _Reader(text, old_booleans, tolerated)
    try:
        return reader.documents()
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        lines = [reader.lines.number(min(mark.index, len(text) - 1)) for mark in marks] or [1]
        if "nesting depth" in (error.problem or ""):
            raise too_deep(lines[0]) from None
        message = " ".join(filter(None, (error.problem, error.context)))
        message += _invisible_cause(reader.lines, lines[0])
        unfinished = (error.context or "").endswith(("simple key", "quoted scalar", "flow sequence", "flow mapping"))
        raise ParseError(Finding(lines[-1] if unfinished else lines[0], message, "syntax", lines)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode(errors="replace")[: error.position].count(b"\n") + 1
        raise ParseError(Finding(line, str(error.reason), "syntax", [line])) from None


def load(text: str, old_booleans: bool = False) -> Node:
    """Parses a file that must contain at most one document."""
    documents = [each for each in load_all(text, old_booleans) if each.value is not None]
    if len(documents) > 1:
        raise ParseError(Finding(documents[1].line, "expected a single document, but found another"))
    return documents[0] if documents else Node(None, 1, 0, 0)


def _invisible_cause(lines: Lines, line: int) -> str:
    if re.match(r" *\t", lines[line]):
        return " (the line is indented with a tab)"
    return " (a no-break space is on this line or the one above)" if "\xa0" in lines[line - 1] + lines[line] else ""


class _Reader:
    def __init__(self, text: str, old_booleans: bool, tolerated: Container[str]) -> None:
        self.lines = Lines(text)
        self._text = text
        self._old_booleans = old_booleans
        self._tolerated = tolerated
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._size = self._aliased = self._deepest = 0
        self._next: Any = yaml.CSafeLoader(text.encode(errors="replace")).get_event

    def documents(self) -> list[Node]:
        found = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                found.append(self._node(self._next(), 1))
        return found

    def _node(self, event: Any, depth: int) -> Node:
        start = event.start_mark.index
        node = Node(None, self.lines.number(start), start, event.end_mark.index)
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, node, depth)
        if event.tag and not event.tag.startswith("tag:yaml.org,"):
            node.tag = event.tag
        size_before, deepest_before = self._size, self._deepest
        self._size += 10
        self._deepest = depth - 1
        if kind is yaml.ScalarEvent:
            self._scalar(event, node)
        else:
            self._reach(depth, node)
            (self._mapping if kind is yaml.MappingStartEvent else self._sequence)(event, node, depth)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - size_before, self._deepest - depth)
        if deepest_before > self._deepest:
            self._deepest = deepest_before
        return node

    def _reach(self, depth: int, node: Node) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(node.line)
        self._deepest = max(self._deepest, depth)

    def _alias(self, name: str, place: Node, depth: int) -> Node:
        if name not in self._anchors:
            message = f"unknown anchor '{name}' referenced"
            raise ParseError(Finding(place.line, message, "unknown-anchor", (place, list(self._anchors))))
        target, size, height = self._anchors[name]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise LimitError(Finding(place.line, f"aliases expand to more than {MAX_ALIASED:,} characters"))
        self._reach(depth + height, place)
        return replace(target, line=place.line, start=place.start, end=place.end, style="alias", key=None)

    def _scalar(self, event: Any, node: Node) -> None:
        node.raw = node.value = event.value
        node.style = event.style or ""
        self._size += len(node.raw)
        if event.tag in _TYPED_TAGS or not (node.style or (event.tag or "").endswith(":str")):
            node.value = resolve(node.raw, self._old_booleans)
        elif node.style in ("|", ">"):
            node.end = node.start + len(self._text[node.start : node.end].rstrip())

    def _events_until(self, end: Any, opening: Any, node: Node) -> Iterator[Any]:
        """Yields the first event of each child.

        A block ends with its last child, and a flow collection at its bracket.
        """
        while type(event := self._next()) is not end:
            yield event
        if opening.flow_style:
            node.style, node.end = "flow", event.end_mark.index

    def _sequence(self, opening: Any, node: Node, depth: int) -> None:
        for event in self._events_until(yaml.SequenceEndEvent, opening, node):
            node.items.append(self._node(event, depth + 1))
            node.end = node.items[-1].end
        node.value = [item.value for item in node.items]

    def _mapping(self, opening: Any, node: Node, depth: int) -> None:
        merged: dict[str, Node] = {}
        own = node.fields
        for event in self._events_until(yaml.MappingEndEvent, opening, node):
            key = self._node(event, depth + 1)
            if not key.is_scalar:
                raise ParseError(Finding(key.line, "invalid map key: a key must be a scalar", "syntax", [key.line]))
            child = self._node(self._next(), depth + 1)
            child.key, node.end = key, child.end
            if key.raw in own and (message := f'mapping key "{key.raw}" already defined') not in self._tolerated:
                raise ParseError(duplicate_key(own[key.raw], child, message))
            own[key.raw] = child
        if "<<" in own and not own["<<"].head.style:
            merge = own.pop("<<")
            for source in reversed(merge.items or [merge]):
                if not isinstance(source.value, dict):
                    raise ParseError(Finding(merge.line, "map merge requires a map or a sequence of maps as the value"))
                merged |= source.fields
            node.fields = merged | own
        node.value = {name: child.value for name, child in node.fields.items()}
