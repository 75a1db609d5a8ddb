"""Extracts the file from a model's answer, which may also contain reasoning, prose and other code blocks.

The choice depends only on the answer and the broken file, never on a grade. So an agent cannot try several candidates
in one attempt.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from envhost_configdebug.common.base import MAX_BYTES, AnyFormat
from envhost_configdebug.files.reading import ParsedFile, normalise, read_untrusted

_THOUGHT_TAGS = ("think", "thinking", "reasoning")
_OPENING = re.compile(
    r"(?P<lead>\s*+|(?>[^`]++|`[^`]++`)*+(?=`++[\w-]*+\s*+$))(?P<fence>`{3,}+|~{3,}+)(?P<label>[^`]*)"
)
_SHELLS = ("bash", "sh", "shell", "console")
_DIFF_LINE = re.compile(r"^[+@]", re.MULTILINE)
_WHOLE_FILE = 0.9


class _Block(NamedTuple):
    label: str
    text: str


def read_submission(format: AnyFormat, answer: str, broken: str) -> ParsedFile:
    """Extracts and parses the file in an answer. If the whole answer is a valid file, it is used unchanged."""
    if len(answer.encode(errors="replace")) > MAX_BYTES:
        return read_untrusted(format, answer)
    answer = _inside_tags(format, _without_thoughts(answer, broken), broken)
    whole = read_untrusted(format, answer)
    if whole.findings and ("```" in answer or "~~~" in answer):
        broken = normalise(broken)
        if blocks := [block for block in _blocks(answer, broken) if block.text.strip()]:
            return read_untrusted(format, _chosen(format, blocks, broken))
    return whole


def _without_thoughts(answer: str, broken: str) -> str:
    """Removes reasoning sections.

    Some chat templates write the opening tag themselves, so a section without one starts at the start of the answer.
    """
    for tag in _THOUGHT_TAGS:
        if f"</{tag}>" not in broken:
            *sections, rest = re.split(rf"</{tag}>(?:[ \t]*\r?\n)*", answer)
            parts = (section.partition(f"<{tag}>") for section in sections)
            answer = "".join(before for before, opening, _ in parts if opening and before.strip()) + rest
    return answer


def _inside_tags(format: AnyFormat, answer: str, broken: str) -> str:
    """Returns the text inside `<answer>` tags, or the whole answer if the tags enclose only a summary.

    The closing tag is optional, because a stop sequence may cut it off.
    """
    _, opening, rest = answer.rpartition("<answer>")
    if not opening or opening in broken:
        return answer
    inside, wanted = rest.partition("</answer>")[0].lstrip("\r\n"), _words(format, broken)
    return (
        inside if 2 * _words_in_common(format, inside, wanted) >= _words_in_common(format, answer, wanted) else answer
    )


def _blocks(answer: str, broken: str) -> Iterator[_Block]:
    """Yields the fenced blocks. The last may be unclosed."""
    lines = answer.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    own = _own_lines(lines, broken)
    opening: re.Match[str] | None = None
    body: list[str] = []
    for index, line in enumerate(lines):
        if opening is None:
            opening, body = None if index in own else _OPENING.fullmatch(line), []
        elif index not in own and line.rstrip().endswith(opening["fence"]):
            yield _block(opening, [*body, line.rstrip().rstrip(opening["fence"][0])])
            opening = None
        elif index not in own and re.match(rf"\s*+{opening['fence']} ++\S++ ", line):  # A sentence follows the fence.
            yield _block(opening, body)
            opening = None
        else:
            body.append(line)
    if opening:
        yield _block(opening, body)


def _block(opening: re.Match[str], body: list[str]) -> _Block:
    text = "\n".join(body).rstrip(" \t")
    return _Block(opening["label"].strip().lower(), textwrap.dedent(text) if opening["lead"] else text)


def _own_lines(lines: list[str], broken: str) -> set[int]:
    """Returns the indices of the lines that have the same neighbour in the broken file.

    A fence on one of these lines belongs to the file, and not to the answer's Markdown.
    """
    known = set(pairwise(filter(None, map(str.strip, broken.split("\n")))))
    filled = [(index, line.strip()) for index, line in enumerate(lines) if line.strip()]
    return {at for one, other in pairwise(filled) if (one[1], other[1]) in known for at in (one[0], other[0])}


def _chosen(format: AnyFormat, blocks: list[_Block], broken: str) -> str:
    """Chooses the last block that contains about as much of the file as any other block.

    Diffs and unchanged copies of the broken file are skipped. A shell block is chosen only if no other block qualifies.
    """
    new = [block for block in blocks if block.text.strip() != broken.strip() and not _is_diff(block, broken)]
    wanted = _words(format, broken)
    held = [(block, _words_in_common(format, block.text, wanted)) for block in new or blocks]
    enough = _WHOLE_FILE * max(count for _, count in held)
    whole = [block for block, count in held if count >= enough]
    return ([block for block in whole if block.label not in _SHELLS] or whole)[-1].text


def _is_diff(block: _Block, broken: str) -> bool:
    has_marks = len(_DIFF_LINE.findall(block.text)) > len(_DIFF_LINE.findall(broken))
    return has_marks or block.label in ("diff", "patch", "udiff")


def _words_in_common(format: AnyFormat, text: str, wanted: Counter[str]) -> int:
    return (_words(format, text) & wanted).total()


def _words(format: AnyFormat, text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", format.without_comments(text).lower()))
