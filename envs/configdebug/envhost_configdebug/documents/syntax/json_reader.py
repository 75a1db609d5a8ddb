"""Parses strict JSON into nodes.

Unlike the standard library, this parser records positions and rejects NaN and duplicate keys. It accepts comments,
trailing commas and repeated keys only if their messages are tolerated.
"""

import json
import re
from collections.abc import Container
from typing import NamedTuple, NoReturn

from envhost_configdebug.common.base import MAX_DEPTH, Finding, ParseError, too_deep
from envhost_configdebug.common.text import Lines
from envhost_configdebug.documents.syntax.nodes import Node, duplicate_key

COMMENTS = "Comments are not permitted"
TRAILING_COMMA = "Illegal trailing comma"

_STRING = r'"(?>[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_COMMENT = r"//[^\n]*+|/\*.*?\*/"
_TOKEN = re.compile(rf"[ \t\r\n]*+({_STRING}|[\w.+-]++|.|\Z)", re.DOTALL)
_TOKEN_AFTER_COMMENTS = re.compile(rf"(?>[ \t\r\n]++|{_COMMENT})*+{_TOKEN.pattern}", re.DOTALL)
_LITERAL = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]{0,300})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class Stop(NamedTuple):
    """The `data` of a syntax finding: the offset of the unexpected token, and the span of the previous token."""

    offset: int
    before_start: int
    before_end: int


def without_comments(text: str) -> str:
    """Removes comments and keeps the line numbers."""
    pieces = r'(?s)("(?>[^"\\\n]|\\.)*+"?)|//[^\n]*+|/\*.*?(?:\*/|\Z)'
    return re.sub(pieces, lambda found: found[1] or "\n" * found[0].count("\n"), text)


def load(text: str, tolerated: Container[str] = ()) -> Node:
    reader = _Reader(text, tolerated)
    root = reader.value(1)
    if reader.token:
        reader.fail("Extra data after the end of the document")
    return root


class _Reader:
    def __init__(self, text: str, tolerated: Container[str]) -> None:
        self._lines = Lines(text)
        self._tolerated = tolerated
        self._tokens = (_TOKEN_AFTER_COMMENTS if COMMENTS in tolerated else _TOKEN).finditer(text)
        self.token, self._start, self._end = "", 0, 0
        self._before = (0, 0)
        self._advance()

    def _advance(self) -> None:
        match = next(self._tokens)
        self._before = (self._start, self._end)
        self.token, self._start, self._end = match[1], match.start(1), match.end()

    def fail(self, message: str, *, blame_before: bool = False) -> NoReturn:
        is_comment = self._lines.text.startswith(("//", "/*", "#"), self._start)
        if is_comment and COMMENTS in self._tolerated:
            message = "A comment must start with //, or stand between /* and */"
        elif is_comment:
            message = COMMENTS
        elif self.token == '"':
            message = "Unterminated string, or an invalid escape or control character in it"
        elif not self.token:
            message += ", but the file ends"
        earlier = not self.token or (blame_before and not is_comment and self.token != '"')
        line = self._lines.number(self._before[0] if earlier else self._start)
        stop, advisory = Stop(self._start, *self._before), message == COMMENTS and self.token == "/"
        raise ParseError(Finding(line, message, "syntax", stop, advisory=advisory, may_delete=is_comment))

    def value(self, depth: int) -> Node:
        token = self.token
        node = Node(None, self._lines.number(self._start), self._start, self._end)
        if token in ("{", "["):
            self._collection(node, depth)
        elif len(token) > 1 and token[0] == '"':
            node.raw = json.loads(token).encode(errors="replace").decode() if "\\" in token else token[1:-1]
            node.value, node.style = node.raw, '"'
        elif _LITERAL.fullmatch(token):
            node.value, node.raw = json.loads(token), token
        else:
            self.fail(f"Expecting value, not {token[:40]}" if token else "Expecting value")
        self._advance()
        return node

    def _collection(self, node: Node, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(node.line)
        closer, name = ("}", "object") if self.token == "{" else ("]", "array")
        self._advance()
        while self.token != closer:
            if name == "object":
                self._entry(node, depth)
            else:
                node.items.append(self.value(depth + 1))
            if self.token == ",":
                self._advance()
                if (
                    self.token == closer
                    and (message := f"{TRAILING_COMMA} before end of {name}") not in self._tolerated
                ):
                    self.fail(message, blame_before=True)
            elif self.token != closer:
                self.fail(f"Expecting ',' delimiter or '{closer}'", blame_before=True)
        node.style, node.end = "flow", self._end
        if name == "object":
            node.value = {key: child.value for key, child in node.fields.items()}
        else:
            node.value = [item.value for item in node.items]

    def _entry(self, parent: Node, depth: int) -> None:
        if not self.token.startswith('"'):
            self.fail("Expecting property name enclosed in double quotes")
        key = self.value(depth)
        if self.token != ":":
            self.fail("Expecting ':' delimiter", blame_before=True)
        self._advance()
        child = self.value(depth + 1)
        child.key = key
        if key.raw in parent.fields:
            message = f'Duplicate key "{key.raw}": most readers keep only the last'
            if message not in self._tolerated:
                raise ParseError(duplicate_key(parent.fields[key.raw], child, message, silent=True))
        parent.fields[key.raw] = child
