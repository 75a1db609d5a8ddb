"""Splits an nginx file into words and phrases exactly as nginx does. It does no validation or error recovery."""

import re
from collections.abc import Iterator
from typing import NamedTuple

END_OF_FILE = ""
OPEN_QUOTE = "quote"
AFTER_QUOTE = "after quote"

_TOKEN = re.compile(
    r"""(?>[ \t\r\n]++|\#[^\n]*+)*+
    (?: (?P<stop>[;{}]|\Z)
      | (?P<quoted>"(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+')
      | (?P<bare>(?!["'])(?>[^ \t\r\n;{\\$]++|\\.?|\$\{*+)++)
      | (?P<open>["'])
    )""",
    re.VERBOSE | re.DOTALL,
)
_LUA_PIECE = re.compile(
    r"""[{}]|\[(=*+)\[.*?(?:\]\1\]|\Z)|--(?!\[=*+\[)[^\n]*+|"(?>[^"\\\n]|\\.)*+"?|'(?>[^'\\\n]|\\.)*+'?""", re.DOTALL
)
_ESCAPE = re.compile(r"""\\(["'\\trn])""")
_CONTROL = {"t": "\t", "r": "\r", "n": "\n"}


class Word(NamedTuple):
    """`value` has no quotes or escapes. A word `leads` if it is the first on its line."""

    value: str
    start: int
    end: int
    line: int
    leads: bool
    quoted: bool


class Phrase(NamedTuple):
    """A list of words and their terminator: `;`, `{`, `}`, the end of the file, or a quoting error."""

    words: list[Word]
    stop: Word


def read_phrases(text: str) -> Iterator[Phrase]:
    """Yields the file's phrases, until the end of the file or a quoting error. The body of a Lua block is one word."""
    words: list[Word] = []
    position, line = 0, 1
    while token := _TOKEN.match(text, position):
        kind = token.lastgroup
        start, end = token.span(kind or 0)
        newlines = text.count("\n", position, start) if start > position else 0
        line, leads = line + newlines, newlines > 0 or not position
        raw, position = text[start:end], end
        if kind == "open":
            yield Phrase(words, Word(OPEN_QUOTE, start, position, line, leads, False))
            return
        if kind != "stop":
            quoted = kind == "quoted"
            value = raw[1:-1] if quoted else raw
            words.append(Word(_unescape(value) if "\\" in value else value, start, position, line, leads, quoted))
            if "\n" in raw:
                line += raw.count("\n")
            if quoted and text[position : position + 1] not in " \t\r\n;{)":
                yield Phrase(words, Word(AFTER_QUOTE, position, position + 1, line, False, False))
                return
            continue
        if raw == "{" and words and words[0].value.endswith("_by_lua_block"):
            end = _lua_end(text, start)
            words.append(Word(text[position : end - 1], start, end, line, False, True))
            line += text.count("\n", start, end)
            raw, start, position = ";" if text[end - 1] == "}" else END_OF_FILE, end - 1, end
        yield Phrase(words, Word(raw, start, position, line, leads, False))
        if raw == END_OF_FILE:
            return
        words = []


def quote(value: str) -> str:
    """Returns the value as one word in double quotes."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _unescape(raw: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROL.get(found[1], found[1]), raw)


def _lua_end(text: str, start: int) -> int:
    """Returns the end of the Lua block that opens at `start`, or the end of the text if it is never closed."""
    depth = 0
    for piece in _LUA_PIECE.finditer(text, start):
        depth += (piece[0] == "{") - (piece[0] == "}")
        if not depth:
            return piece.end()
    return len(text)
