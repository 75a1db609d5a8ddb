"""Candidate repairs for an nginx file's findings."""

import re
from collections.abc import Callable, Iterator, Sequence

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit, closest
from envhost_configdebug.formats.nginx.syntax import edits
from envhost_configdebug.formats.nginx.syntax.table import directives
from envhost_configdebug.formats.nginx.validation.errors import Place

Guesses = Iterator[Sequence[Edit]]

_SYNONYMS = dict.fromkeys(("true", "yes", "enabled", "enable", "1"), "on")
_SYNONYMS |= dict.fromkeys(("false", "no", "disabled", "disable", "0"), "off")


def repairs(text: str, finding: Finding, hints: Hints) -> Guesses:
    if finding.code == "edits":
        yield from finding.data
    elif finding.code == "events":
        yield [Edit(len(text), len(text), "events {}\n")]
    elif finding.code in _REPAIRERS:
        yield from _REPAIRERS[finding.code](text, finding.data, hints)


def _name(text: str, place: Place, hints: Hints) -> Guesses:
    directive = place.directive
    head = directive.head
    if head.value.startswith("if("):
        yield [Edit(head.start + 2, head.start + 2, " ")]
    if head.value.endswith(":"):
        yield [Edit(head.end - 1, head.end, "")]
    allowed = [name for name, places in directives().items() if directive.context in places]
    if directive.name != head.value:
        yield [Edit(head.start, head.end, directive.name)]
    for name in closest(head.value, allowed):
        yield [Edit(head.start, head.end, name)]


def _word(text: str, place: Place, hints: Hints) -> Guesses:
    if not place.word:
        return
    guesses = [_SYNONYMS[place.part.lower()]] if place.part.lower() in _SYNONYMS else []
    if unit := re.fullmatch(r"([0-9]+)([a-zA-Z])[a-zA-Z]+", place.part):
        guesses.append(unit[1] + unit[2].lower())
    for guess in guesses + closest(place.part, place.known, cutoff=0.5):
        yield [edits.replace_part(text, place.word, place.part, guess)]


def _count(text: str, place: Place, hints: Hints) -> Guesses:
    directive = place.directive
    if value := hints.get(edits.hint_key("the last argument", directive)):
        end = (directive.args or [directive.head])[-1].end
        yield [Edit(end, end, f" {value}")]
    if directive.args and directive.args[0].value == "=":
        yield [edits.delete_word(text, directive.args[0])]
    yield from _quote_surplus(text, place, hints)


def _quote_surplus(text: str, place: Place, hints: Hints) -> Guesses:
    """Puts the surplus arguments in quotes, as one value."""
    directive = place.directive
    words = directive.args[:-1] if directive.values[-1:] == ["always"] else directive.args
    if place.word and closest(place.part, place.known, cutoff=0.75):
        yield from _word(text, place, hints)
    first = 0 if directive.spec and directive.spec.counts == (1,) else 1
    if len(words) > first + 1:
        yield [Edit(words[first].start, words[first].start, '"'), Edit(words[-1].end, words[-1].end, '"')]


def _context(text: str, place: Place, hints: Hints) -> Guesses:
    """Moves the directive out to the nearest block where it is allowed."""
    directive = place.directive
    for block in directive.ancestors():
        if block.context in directives()[directive.name]:
            yield [edits.insert_before(text, block, edits.source(text, directive)), edits.delete(text, directive)]


def _port(text: str, place: Place, hints: Hints) -> Guesses:
    if place.word and (port := hints.get(edits.hint_key("the port", place.directive))):
        yield [edits.replace_part(text, place.word, place.part, port)]


def _missing(text: str, place: Place, hints: Hints) -> Guesses:
    if value := hints.get(edits.hint_key("the argument", place.directive, place.part)):
        yield [edits.insert_before(text, place.directive, f"{place.part} {value};")]


def _drop(text: str, place: Place, hints: Hints) -> Guesses:
    if place.word:
        whole = place.part in ("", place.word.value)
        yield [edits.delete_word(text, place.word) if whole else edits.replace_part(text, place.word, place.part, "")]


def _pattern(text: str, place: Place, hints: Hints) -> Guesses:
    if place.word:
        at = place.word.end - place.word.quoted - place.word.value.endswith("$")
        yield [Edit(at, at, ")")]


def _prefix(prefix: str) -> Callable[[str, Place, Hints], Guesses]:
    def repair(text: str, place: Place, hints: Hints) -> Guesses:
        if place.word:
            at = place.word.start + place.word.quoted
            yield [Edit(at, at, prefix)]

    return repair


def _duplicate(text: str, place: Place, hints: Hints) -> Guesses:
    yield [edits.delete(text, place.directive)]


_REPAIRERS: dict[str, Callable[[str, Place, Hints], Guesses]] = {
    "context": _context,
    "count": _count,
    "dollar": _prefix("$"),
    "drop": _drop,
    "duplicate": _duplicate,
    "missing": _missing,
    "name": _name,
    "pattern": _pattern,
    "port": _port,
    "scheme": _prefix("http://"),
    "surplus": _quote_surplus,
    "word": _word,
}
