"""Candidate repairs for a Dockerfile's findings."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit, closest
from envhost_configdebug.formats.dockerfile.generation import hints as subjects
from envhost_configdebug.formats.dockerfile.syntax.instruction import KEYWORDS, Instruction, Word
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile

Guesses = Iterator[Sequence[Edit]]


class _Case(NamedTuple):
    file: Dockerfile
    hints: Hints
    instruction: Instruction
    word: Word
    known: list[str]

    def becomes(self, new: str) -> list[Edit]:
        return [self.instruction.replace(self.word, new)]

    def before(self, instruction: Instruction, new: str) -> Edit:
        return Edit(instruction.start, instruction.start, f"{new}\n")

    def move(self, moved: Instruction, before: Instruction) -> list[Edit]:
        return [self.before(before, self.file.text[moved.start : moved.end]), Edit(moved.start, moved.end + 1, "")]


def repairs(file: Dockerfile, finding: Finding, hints: Hints) -> Guesses:
    if finding.code == "edits":
        yield from finding.data
    elif finding.code in _REPAIRERS:
        instruction, word, known = finding.data
        yield from _REPAIRERS[finding.code](_Case(file, hints, instruction, word, list(known)))


def _nearest(case: _Case) -> Guesses:
    return (case.becomes(each) for each in closest(case.word.text, case.known, cutoff=0.55))


def _any_known(case: _Case) -> Guesses:
    return (case.becomes(each) for each in case.known if each)


def _keyword(case: _Case) -> Guesses:
    return _any_known(case._replace(known=[case.instruction.name, *closest(case.word.text, KEYWORDS)]))


def _drop(case: _Case) -> Guesses:
    start = len(case.instruction.joined[: case.word.start].rstrip())
    yield [case.instruction.replace(Word(case.instruction.joined[start : case.word.end], start), "")]


def _equals(case: _Case) -> Guesses:
    yield [case.instruction.replace(Word(" ", case.word.end), "=")]


def _duration(case: _Case) -> Guesses:
    if found := re.fullmatch(r"([0-9]+)([smh]?)[a-z]*", case.word.text):
        yield case.becomes(found[1] + (found[2] or "s"))


def _append(case: _Case) -> Guesses:
    if destination := case.hints.get(subjects.destination(case.instruction)):
        yield [case.instruction.insert(case.word.end, f" {destination}")]


def _value(case: _Case) -> Guesses:
    if value := case.hints.get(subjects.value(case.word.text)):
        yield [case.instruction.insert(case.word.end, f"={value}")]


def _port(case: _Case) -> Guesses:
    if port := case.hints.get(subjects.PORT):
        yield case.becomes(port + "".join(case.word.text.partition("/")[1:]))
    yield case.becomes(case.word.text.rstrip(","))


def _close(case: _Case) -> Guesses:
    """Closes a variable after its name, and a quote at the end of its line."""
    closer, instruction, word = case.known[0], case.instruction, case.word
    if unclosed := re.search(r"\$\{\w++(?!\})", word.text):
        yield [instruction.insert(word.start + unclosed.end(), "}")]
    later_lines = [start for start, _ in instruction.pieces if start > word.start]
    for end in (*later_lines[:3], word.end):
        yield [instruction.insert(len(instruction.joined[:end].rstrip()), closer)]


def _json(case: _Case) -> Guesses:
    items = re.findall(r""""([^"]*)"|'([^']*)'|[“‘]([^”’]*)[”’]|([^\s,\[\]]+)""", case.word.text)
    if array := re.fullmatch(r"(\[.*\])\s*#.*", case.word.text):
        yield case.becomes(array[1])
    yield case.becomes(json.dumps(["".join(item) for item in items], ensure_ascii=False))


def _from(case: _Case) -> Guesses:
    words = [word.text for word in case.instruction.words()]
    if len(words) > 1 and words[0].endswith(":"):
        yield case.becomes(" ".join([words[0] + words[1], *words[2:]]))
    if len(words) in (2, 3):
        yield case.becomes(f"{words[0]} AS {words[-1]}")


def _spaces(case: _Case) -> Guesses:
    if found := re.search(r"\s+=\s*", case.word.text[:200]):
        yield [case.instruction.replace(Word(found[0], case.word.start + found.start()), "=")]


def _quote(case: _Case) -> Guesses:
    """Quotes a value together with the following words that have no `=`."""
    instruction, words = case.instruction, case.instruction.quoted_words()
    first = last = words.index(case.word)
    while last + 1 < len(words) and "=" not in words[last + 1].text:
        last += 1
    opening = words[first - 1].start + words[first - 1].text.find("=") + 1
    yield [instruction.insert(opening, '"'), instruction.insert(words[last].end, '"')]


def _cmd(case: _Case) -> Guesses:
    if closest(case.word.text, ["CMD"], cutoff=0.5) and case.word.text.isupper():
        yield case.becomes("CMD")
    yield case.becomes(f"CMD {case.word.text}")


def _lower(case: _Case) -> Guesses:
    name, colon, tag = case.word.text.partition(":")
    yield case.becomes(name.lower() + colon + tag)


def _global(case: _Case) -> Guesses:
    """Moves an ARG that FROM uses to before the first FROM."""
    names, first = re.findall(r"\$\{?(\w+)", case.word.text), case.file.stages[0]
    for each in (each for stage in case.file.stages for each in stage.body):
        if first.base and each.name == "ARG" and any(key.text in names and value for key, value in each.pairs()):
            yield case.move(each, before=first.base)


def _base(case: _Case) -> Guesses:
    if base := case.file.stages[0].base:
        yield case.move(base, before=case.instruction)
    elif image := case.hints.get(subjects.BASE_IMAGE):
        yield [case.before(case.instruction, f"FROM {image}")]


def _scope(case: _Case) -> Guesses:
    yield [case.before(case.instruction, f"ARG {case.word.text}")]


_REPAIRERS: dict[str, Callable[[_Case], Guesses]] = {
    "append": _append,
    "base": _base,
    "close": _close,
    "cmd": _cmd,
    "drop": _drop,
    "duration": _duration,
    "equals": _equals,
    "from": _from,
    "global": _global,
    "json": _json,
    "keyword": _keyword,
    "lower": _lower,
    "port": _port,
    "quote": _quote,
    "replace": _any_known,
    "scope": _scope,
    "spaces": _spaces,
    "value": _value,
    "word": _nearest,
}
