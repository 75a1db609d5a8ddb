"""Normalises a text, checks it against the size limits, and parses it with its format."""

import functools
import gc
import re
from dataclasses import dataclass
from typing import Any

from envhost_configdebug.common.base import (
    MAX_BYTES,
    AnyFormat,
    Facts,
    Finding,
    LimitError,
    ParseError,
    too_deep,
)

_BOM = "\ufeff"
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^`\n]*\n")
_SHOWN_FINDINGS = 5
_LARGE_TEXT = 16 * 1024
_LONGEST_REPORT = 400
_READINGS_KEPT = 32


@dataclass(frozen=True)
class ParsedFile:
    """The result of parsing and validating a text. If parsing failed, `facts` is None and there is one finding."""

    text: str
    findings: list[Finding]
    tree: Any = None
    facts: Facts | None = None
    past_limit: bool = False


def normalise(text: str) -> str:
    """Removes a byte-order mark and a Markdown fence, converts line endings to LF, and adds a final newline."""
    text = text.encode(errors="replace").decode().removeprefix(_BOM).replace("\r\n", "\n")
    bare = text.strip()
    opening = _OPENING_FENCE.match(bare)
    if opening and bare[opening.end() :].endswith(opening[1]):
        text = bare[opening.end() : -len(opening[1])].rstrip(" ").removeprefix(_BOM)
    return text if text.endswith("\n") else text + "\n"


def saved_like(original: str, text: str) -> str:
    """Gives a normalised text the line endings, byte-order mark and final newline (or lack of one) of `original`."""
    if not original.endswith("\n"):
        text = text.removesuffix("\n")
    if "\r\n" in original:
        text = text.replace("\n", "\r\n")
    return _BOM + text if original.startswith(_BOM) else text


def read(format: AnyFormat, text: str) -> ParsedFile:
    """Parses and validates a normalised text.

    Garbage collection is paused for a large text, because repeatedly walking the growing tree would double the time.
    """
    if len(text) < _LARGE_TEXT or not gc.isenabled():
        return _read(format, text)
    gc.disable()
    try:
        return _read(format, text)
    finally:
        gc.enable()


def _read(format: AnyFormat, text: str) -> ParsedFile:
    try:
        tree = format.parse(text)
        findings = (finding for finding in format.validate(tree) if finding.message not in format.tolerated)
        return ParsedFile(text, sorted(findings, key=lambda finding: finding.line), tree, format.meaning(tree))
    except ParseError as error:
        return ParsedFile(text, [error.finding], past_limit=isinstance(error, LimitError))
    except RecursionError:
        return ParsedFile(text, [too_deep(1).finding], past_limit=True)


def read_untrusted(format: AnyFormat, text: str) -> ParsedFile:
    """Checks the size of a text, and then normalises, parses and validates it."""
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        return ParsedFile("", [Finding(1, f"the file is larger than {MAX_BYTES // 1024} KiB")], past_limit=True)
    return read(format, normalise(text))


def report(format: AnyFormat, findings: list[Finding]) -> str:
    """Formats the first few findings as the real tool would print them."""
    shown = format.shown(findings)
    lines = [format.report(finding)[:_LONGEST_REPORT] for finding in shown[:_SHOWN_FINDINGS]]
    if len(shown) > _SHOWN_FINDINGS:
        lines.append(f"and {len(shown) - _SHOWN_FINDINGS} more")
    return "\n".join(lines).encode(errors="replace").decode()


class MeteredReader:
    """Parses many versions of a file and counts the work, so that a search can stop deterministically.

    Each character is one unit of work, and each fact or finding is twenty. The result for `known` is reused, and small
    texts are cached. A cached result still counts as work.
    """

    def __init__(self, format: AnyFormat, known: ParsedFile | None = None) -> None:
        self.format = format
        self._known = known
        self._read_small = functools.lru_cache(_READINGS_KEPT)(functools.partial(read, format))
        self.work_done = 0

    def read(self, text: str) -> ParsedFile:
        whole = text if text.endswith("\n") else text + "\n"
        if self._known and self._known.text == whole:
            reading = self._known
        else:
            reading = self._read_small(whole) if len(whole) < _LARGE_TEXT else read(self.format, whole)
        self.work_done += len(text) + 20 * (len(reading.facts or ()) + len(reading.findings))
        return reading
