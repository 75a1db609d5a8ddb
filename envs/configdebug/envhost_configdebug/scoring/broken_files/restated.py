"""Recognises two correct repairs of a user's broken file from the text, because their facts look like damage.

First, a wrong value that is corrected to the default produces no fact, so it looks deleted. Second, a value that moves
from an unknown key to a known one may be parsed differently there, so its fact looks new.
"""

import re

from envhost_configdebug.common.base import AnyFormat, Fact, Facts
from envhost_configdebug.common.text import Lines
from envhost_configdebug.files.reading import ParsedFile
from envhost_configdebug.scoring.broken_files.faulty_places import FaultyPlaces


def as_restated(format: AnyFormat, base: ParsedFile, submission: ParsedFile, places: FaultyPlaces) -> Facts:
    """Returns the submission's facts, with a fact added for such a default and removed for such a moved value."""
    facts = dict(submission.facts or {})
    before, after = (format.without_comments(each.text) for each in (base, submission))
    lines, known = Lines(before), set(map(_words_of, before.split("\n")))
    new = {at: said for at, line in enumerate(after.split("\n"), 1) if (said := _words_of(line)) not in known}
    with_facts = {fact.line for fact in facts.values()}
    defaults = {said[0]: Fact(said[1], at) for at, said in new.items() if len(said) == 2 and at not in with_facts}
    for path, fact in (base.facts or {}).items():
        if fact.line in places.blamed and path and path not in facts:
            default = defaults.pop(str(path[-1]).lower(), None)
            if default and default.value != "null":
                facts[path] = default
    stray = (each.finding for each in places.findings if each.finding.code == "unknown-key")
    values = {_words_of(lines[each.line])[1:] for each in stray if each.line in places.deletable} - {()}
    moved = {said[1:]: at for at, said in new.items() if said[1:] in values}.values()
    return {path: fact for path, fact in facts.items() if fact.line not in moved or path in (base.facts or {})}


def _words_of(line: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w[\w-]*", line.lower()))
