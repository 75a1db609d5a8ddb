"""Splits a JSON object or array into its parts without reading them, so that a fault in one part spoils no other.

A decoder gives up on the whole text at half an emoji, a NaN, a bad escape or deep nesting, even in a part that it only
skips. Then the parts are found by their quotes and brackets alone. If those do not pair up, nobody can tell where a
part ends, and the text is refused.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from envhost import parsing
from envhost.errors import EnvhostError

MAX_MARKS = 250_000
"""The most brackets, and commas between parts, that are followed in one text. A run of brackets counts once."""

_STRING = rb'"[^"]*+"(?=\s*+[,:\]}])'
"""What must follow a string, or closing brackets, is checked so that a stray quote cannot join several parts."""
_BRACKETS = rb"(?P<opening>[\[{]++)|(?P<closing>[\]}]++)(?=\s*+(?:[,\]}]|\Z))"
_NEXT_BRACKETS = re.compile(rb'[^"\[\]{}]*+(?:%b[^"\[\]{}]*+)*+(?:%b)' % (_STRING, _BRACKETS))
_NEXT_BRACKETS_OR_COMMA = re.compile(rb'[^"\[\]{},]*+(?:%b[^"\[\]{},]*+)*+(?:%b|,)' % (_STRING, _BRACKETS))
_FIELD_NAME = re.compile(rb'("(?:[^"\\]|\\.){0,1000}+")\s*+:\s*+')

_objects = msgspec.json.Decoder(dict[str, Raw])
_arrays = msgspec.json.Decoder(list[Raw])
_names = msgspec.json.Decoder(str)


def fields_of(text: bytes | Raw) -> Iterator[tuple[str, Raw]]:
    """The names and unread values of an object. It raises `EnvhostError` at the first that cannot be found."""
    try:
        yield from parsing.read(_objects, text).items()
    except EnvhostError as error:
        for part in _parts_of(bytes(text), b"{}", error):
            if not (name := _FIELD_NAME.match(part)):
                raise
            yield parsing.read(_names, name[1]), Raw(part[name.end() :])


def items_of(text: bytes | Raw) -> Iterator[Raw]:
    """The unread items of an array. It raises `EnvhostError` at the first that cannot be found."""
    try:
        yield from parsing.read(_arrays, text)
    except EnvhostError as error:
        yield from map(Raw, _parts_of(bytes(text), b"[]", error))


def _parts_of(text: bytes, brackets: bytes, fault: EnvhostError) -> Iterator[bytes]:
    """What stands between the outermost commas. `fault` is what the decoder said, and is raised if this fails too."""
    text = text.strip()
    if not text.startswith(brackets[:1]):
        raise fault
    masked = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")  # Now every quote begins or ends a string.
    depth = start = position = 1
    for _ in range(MAX_MARKS):
        mark = (_NEXT_BRACKETS_OR_COMMA if depth == 1 else _NEXT_BRACKETS).match(masked, position)
        if mark is None:
            raise fault
        position = mark.end()
        if kind := mark.lastgroup:
            depth += len(mark[kind]) if kind == "opening" else -len(mark[kind])
            if depth > 0:
                continue
            if depth < 0 or position < len(text) or not text.endswith(brackets[1:]):
                raise fault
        if not (part := text[start : position - 1].strip()):
            raise fault
        yield part
        if depth == 0:
            return
        start = position
    limit = f"Nothing else in it was read, because it is over the limit of {MAX_MARKS:,} brackets"
    raise EnvhostError(fault.code, f"{fault.message}. {limit}")
