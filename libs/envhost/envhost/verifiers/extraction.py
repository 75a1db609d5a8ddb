"""Finds the final answer in a worked solution."""

import re
from itertools import pairwise
from typing import NamedTuple

MAX_CHARS = 20_000
"""Only this many characters at the end of a solution are read."""

LIST_WORDS = r"or|and|to|maybe|perhaps|possibly"
_JOINING = re.compile(rf"(?:[\s,;.|/$*\\()\[\]-]|\b(?:{LIST_WORDS}|the|text)\b|[{{}}])*", re.IGNORECASE)
_WORDS_OF_A_CANDIDATE = 3

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_LABELS = (
    # GSM8K's marker. A Markdown heading is excluded, because it contains words and more text follows it.
    re.compile(r"(?<!#)####(?!#)(?=[^\n]*+\Z|[^\n#A-Za-z\d]*+\d[^\n#A-Za-z]*+(?:\n|####))"),
    re.compile(r"\banswer[*_ ]{0,4}[:：]|\bfinal answer(?: is\b:?|[*_ ]{0,4}$)", re.IGNORECASE | re.MULTILINE),
    re.compile(r"\banswer is\b:?", re.IGNORECASE),
    # This has the lowest priority, because it may also label the first of several choices.
    re.compile(r"^A:", re.MULTILINE),
)


class VerifierError(Exception):
    """A verifier could not decide whether the reply is correct. The message never quotes a reference answer."""


class FinalAnswer(NamedTuple):
    text: str
    is_marked: bool


class _Candidate(NamedTuple):
    text: str
    start: int
    end: int


def final_answer(solution: str) -> str:
    r"""Extract the final answer from a worked solution, ignoring any reasoning in `<think>` tags.

    The markers are, in order of priority, `\boxed{…}`, `<answer>…</answer>`, `####`, `Answer:`, `the answer is` and
    `A:`. The answer is taken from the last occurrence of the first kind of marker that is present.

    Args:
        solution: A reply or a reference. Only its last 20,000 characters are read.

    Returns:
        The marked answer, or the whole text if it has no marker. If different answers are marked directly after one
        another, they are all returned, separated by commas.

    Example:
        ```python
        assert final_answer("9 * 2 = 18 dollars.\n#### 18") == "18"
        ```
    """
    return extract(solution).text


def extract(solution: str) -> FinalAnswer:
    text = without_reasoning(solution)[-MAX_CHARS:]
    for found in (_boxes(text), _tags(text), *(_labelled(text, label) for label in _LABELS)):
        if candidates := [each for each in found if each.text]:
            return FinalAnswer(_last_run(text, candidates), True)
    return FinalAnswer(_trimmed(text), False)


def without_reasoning(solution: str) -> str:
    """Remove reasoning. Some servers omit the opening tag, and a truncated reply has no closing tag."""
    return solution.rpartition("</think>")[2].partition("<think>")[0].strip()


def require(references: tuple[str, ...]) -> list[FinalAnswer]:
    """Return the final answers of the references. Raises `VerifierError` if there are none, or if one is empty."""
    found = [extract(str(each)) for each in references]
    if not found or not all(each.text for each in found):
        raise VerifierError("the reference answer is empty")
    return found


def _trimmed(text: str) -> str:
    """Remove surrounding Markdown emphasis and a final full stop."""
    return text.strip("*`,; \t\r\n").removesuffix(".").strip("*` \t\r\n") or text.strip()


def _boxes(text: str) -> list[_Candidate]:
    found = list[_Candidate]()
    position = 0
    while box := _BOX.search(text, position):
        depth = 1
        for brace in _BRACE.finditer(text, box.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                break
        else:
            break
        position = brace.end()
        found.append(_Candidate(text[box.end() : brace.start()].strip(), box.start(), position))
    return found


def _tags(text: str) -> list[_Candidate]:
    return [_Candidate(_trimmed(tag[1]), *tag.span()) for tag in _TAG.finditer(text)]


def _labelled(text: str, label: re.Pattern[str]) -> list[_Candidate]:
    """Return the text after each label: the rest of its line, or the next line if the rest is empty."""
    found = []
    for this, following in pairwise([*label.finditer(text), None]):
        assert this
        after = text[this.end() : following.start() if following else None]
        rest = re.sub(r"\A[\s*]*(?:(?:\$\$|\\\[)\s*)?", "", after)
        line = rest.partition("\n")[0]
        if following:
            # Only a short answer counts as an item of a list. If more text follows it, the model has reconsidered.
            words = re.sub(r"(?i)\bthe\s*$", "", line).split()
            line = " ".join(words[:_WORDS_OF_A_CANDIDATE])
        end = this.end() + len(after) - len(rest) + len(line)
        found.append(_Candidate(_trimmed(re.sub(r"(?:\$\$|\\\])\s*$", "", line)), this.start(), end))
    return found


def _last_run(text: str, candidates: list[_Candidate]) -> str:
    run = [candidates.pop()]
    while candidates and _JOINING.fullmatch(text, candidates[-1].end, run[-1].start):
        run.append(candidates.pop())
    return ", ".join(dict.fromkeys(each.text for each in reversed(run)))
