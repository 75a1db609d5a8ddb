"""Splits a JSON object or array into undecoded parts, so that one malformed part does not affect the others.

A JSON decoder rejects the whole text if it finds a lone surrogate, a NaN, a bad escape or very deep nesting, even in a
part that it only skips. In that case, this module finds the parts by matching quotes and brackets. If those are
unbalanced, the parts have no clear boundaries, and the whole text is rejected.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from envhost import parsing
from envhost.errors import EnvhostError

MAX_MARKS = 250_000
"""The maximum number of brackets and top-level commas to scan in one text. Adjacent brackets count as one."""

_STRING = rb'"[^"]*+"(?=\s*+[,:\]}])'
"""The lookaheads here and in `_BRACKETS` check the next token, so that a stray quote cannot merge parts."""
_BRACKETS = rb"(?P<opening>[\[{]++)|(?P<closing>[\]}]++)(?=\s*+(?:[,\]}]|\Z))"
_NEXT_BRACKETS = re.compile(rb'[^"\[\]{}]*+(?>%b[^"\[\]{}]*+)*+(?:%b)' % (_STRING, _BRACKETS))
_NEXT_BRACKETS_OR_COMMA = re.compile(rb'[^"\[\]{},]*+(?>%b[^"\[\]{},]*+)*+(?:%b|,)' % (_STRING, _BRACKETS))
_FIELD_NAME = re.compile(rb'("(?>[^"\\]|\\.){0,1000}+")\s*+:\s*+')

_objects = msgspec.json.Decoder(dict[str, Raw])
_arrays = msgspec.json.Decoder(list[Raw])
_names = msgspec.json.Decoder(str)


def fields_of(text: bytes | Raw) -> Iterator[tuple[str, Raw]]:
    """Yield an object's names and undecoded values. Raise `EnvhostError` if the next field cannot be located."""
    try:
        yield from parsing.read(_objects, text).items()
    except EnvhostError as error:
        for part in _parts_of(bytes(text), b"{}", error):
            if not (name := _FIELD_NAME.match(part)):
                raise
            yield parsing.read(_names, name[1]), Raw(part[name.end() :])


def items_of(text: bytes | Raw) -> Iterator[Raw]:
    """Yield an array's undecoded items. Raise `EnvhostError` if the next item cannot be located."""
    try:
        yield from parsing.read(_arrays, text)
    except EnvhostError as error:
        yield from map(Raw, _parts_of(bytes(text), b"[]", error))


def _parts_of(text: bytes, brackets: bytes, fault: EnvhostError) -> Iterator[bytes]:
    """Yield the text between the top-level commas. If that fails, raise `fault`, the decoder's original error."""
    text = text.strip()
    if not text.startswith(brackets[:1]):
        raise fault
    # Mask escapes, so that every remaining quote begins or ends a string.
    masked = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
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
