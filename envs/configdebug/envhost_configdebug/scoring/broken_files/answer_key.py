"""The answer key for a user's broken file. The repair must be valid, and must preserve the file's content.

The submission's facts are compared with those of the broken file. If that file does not parse, the oracle first repairs
its syntax. The oracle's repair is only a guess, so the two texts are then also compared word by word. If the oracle
cannot make the file parse, only the words are compared.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import groupby, pairwise

from envhost_configdebug.common.base import AnyFormat, Facts, Path
from envhost_configdebug.common.equivalence import values_of
from envhost_configdebug.files.reading import MeteredReader, ParsedFile
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.scoring.broken_files.content_loss import ContentLoss
from envhost_configdebug.scoring.broken_files.fact_changes import FactChanges
from envhost_configdebug.scoring.broken_files.faulty_places import MERGE_MARK, places_in, words
from envhost_configdebug.scoring.broken_files.masks import MaskDetector
from envhost_configdebug.scoring.broken_files.restated import as_restated
from envhost_configdebug.scoring.equivalents import with_known_spellings
from envhost_configdebug.scoring.grade import Grade, name_of

_GUESSES_COMPARED = 8
_NEW_WORDS_PER_REPAIR = 2
_LEFT_WITHOUT_A_LEGIBLE_VALUE = 0.5


class BrokenFileKey:
    def __init__(self, format: AnyFormat, broken: ParsedFile) -> None:
        reader = MeteredReader(format)
        unmarked = MERGE_MARK.sub("", broken.text) if broken.facts is None else broken.text
        chain = [broken] if unmarked == broken.text else [broken, reader.read(unmarked)]
        chain[-1:] = repair_steps(reader, chain[-1], {}, _GUESSES_COMPARED)
        unreadable = [version for version in chain if version.facts is None]
        self._format = format
        self._broken = broken
        self._base = chain[len(unreadable)] if len(unreadable) < len(chain) else broken
        self._repaired = None if chain[-1].findings else values_of(chain[-1].facts or {})
        self._needs_other_facts = broken.facts is not None and self._repaired != values_of(broken.facts)
        self._places = places_in(format, self._base, chain)
        versions = [version.facts for version in chain if version.facts is not None]
        self._oracle_changes = [FactChanges(before, after, self._places) for before, after in pairwise(versions)]
        if self._repaired is not None and broken.facts is not None:
            self._places.settled = _settled(broken.facts, self._repaired, self._places.suspects)
        self._content_loss = ContentLoss(format, chain, self._base, self._places)
        self._masks = MaskDetector(format, chain, self._base, self._places)
        self._lines = dict(enumerate(map(words, format.without_comments(self._base.text).split("\n")), 1))
        self._syntax_faults = max(len(unreadable) + (bool(unreadable) and self._repaired is None), 1)
        self.faults = 1 if self._base.facts is None else len(unreadable) + len(self._base.findings)

    def grade(self, submission: ParsedFile) -> Grade:
        facts = submission.facts
        repaired = max(self.faults - len(submission.findings), 0)
        if facts is None or not repaired:
            return Grade(self.faults)
        if missing := self._content_loss.missing_text(submission) or self._masks.found_in(submission):
            return Grade(self.faults, 0, missing)
        if self._base.facts is not None:
            facts = with_known_spellings(self._format, facts, values_of(self._base.facts), [self._repaired or {}])
            submission = replace(submission, facts=facts)
        if values_of(facts) == self._repaired or (
            not submission.findings and self._only_punctuation_changed(submission)
        ):
            return Grade(self.faults, repaired)
        if self._broken.facts is not None:
            return self._by_facts(self._broken.facts, submission, repaired)
        by_words = self._by_words(submission, repaired)
        if self._base.facts is None:
            return by_words
        return min(self._by_facts(self._base.facts, submission, repaired), by_words, key=lambda grade: grade.value)

    def _by_facts(self, base: Facts, submission: ParsedFile, repaired: int) -> Grade:
        facts = as_restated(self._format, self._base, submission, self._places)
        hidden = self._format.unchecked(submission.tree, facts) - self._format.unchecked(self._base.tree, base)
        checked = {path: facts[path] for path in facts if path not in hidden}
        changes = FactChanges(base, checked, self._places)
        count = len(changes.lost) + len(changes.gained)
        changes.explain(self.faults, self._oracle_changes)
        # If no change is a repair, the fault was only hidden. For example, a new `include` hides an unknown name.
        masked = 0 < count == len(changes.lost) + len(changes.gained) and self._needs_other_facts
        damaged = self._content_loss.damaged_facts(submission, checked)
        removed = [*damaged, *(changes.lost.keys() - changes.gained)]
        deleted = any(base[path].line in self._places.faulty for path in removed)
        damage = [name_of(path) for path in dict.fromkeys([*damaged, *changes.lost, *changes.gained])]
        kept = (1 - len(changes.lost) / max(len(base), 1)) * (_LEFT_WITHOUT_A_LEGIBLE_VALUE if damaged else 1)
        return Grade(self.faults, 0 if deleted or masked else repaired, damage, kept)

    def _words(self, text: str) -> list[str]:
        return words(self._format.without_comments(text))

    def _only_punctuation_changed(self, submission: ParsedFile) -> bool:
        """Returns whether the words are unchanged, and at most one line or block changed for each syntax error."""
        lines = [line.rstrip() for line in self._broken.text.split("\n") if line.strip()]
        given = {line.rstrip() for line in submission.text.split("\n")}
        unindented = {line.lstrip() for line in given}
        rewritten = sum(line.lstrip() not in unindented for line in lines)
        places = sum(changed for changed, _ in groupby(line not in given for line in lines))
        if max(rewritten, places) > self._syntax_faults or not self._keeps_structure(submission.facts or {}):
            return False
        return "".join(self._words(submission.text)) == "".join(self._words(self._broken.text))

    def _keeps_structure(self, facts: Facts) -> bool:
        """Returns false if the submission preserved the words only by moving them into long strings."""
        if self._base.facts is None:
            return 2 * len(facts) >= sum(s.last == s.block_last for s in self._format.statements(self._base.text))
        if self._broken.facts is not None and self._swallows_sound_facts(self._broken.facts, facts):
            return False
        longest = max(_longest_value(self._base.facts), *map(len, self._lines.values()))
        return len(facts) >= len(self._base.facts) or _longest_value(facts) <= longest

    def _swallows_sound_facts(self, base: Facts, facts: Facts) -> bool:
        """Returns whether a block with correct facts was turned into a multi-line string."""
        changes = FactChanges(base, facts, self._places)
        has_new_text = any(isinstance(fact.value, str) and "\n" in fact.value for fact in changes.gained.values())
        lost_sound = any(fact.line not in self._places.faulty for fact in changes.lost.values())
        return has_new_text and lost_sound and len(facts) < len(base)

    def _by_words(self, submission: ParsedFile, repaired: int) -> Grade:
        places, base, facts = self._places, self._base.facts, submission.facts or {}
        had, given = self._words_on(self._lines), Counter(self._words(submission.text))
        gone, new = had - given - self._words_on(places.deletable), given - had
        if base is not None:
            gone &= _vocabulary(base) - _vocabulary(facts)
        near = (Counter(self._lines.get(line, ())) for line in places.changeable)
        if not new and any(line and line <= gone for line in near):
            return Grade(self.faults, 0, list(gone))
        damage = list(gone - self._words_on(places.changeable))
        if base is None:
            if not self._keeps_structure(facts):
                return Grade(self.faults)
            damage += list(new)[gone.total() + _NEW_WORDS_PER_REPAIR + places.may_add :]
        return Grade(self.faults, repaired, damage)

    def _words_on(self, lines: Iterable[int]) -> Counter[str]:
        return Counter(word for line in lines for word in self._lines.get(line, ()))


def _settled(facts: Facts, repaired: dict[Path, Hashable], suspects: set[int]) -> set[Path]:
    """Returns the facts that no finding concerns and that the oracle left unchanged.

    Facts about order are excluded, because another correct repair may change the order.
    """
    alone = (path for path, fact in facts.items() if fact.line not in suspects and repaired.get(path) == fact.value)
    return {path for path in alone if not any(str(step).startswith("order of") for step in path)}


def _longest_value(facts: Facts) -> int:
    return max((len(words(fact.value)) for fact in facts.values()), default=0)


def _vocabulary(facts: Facts) -> Counter[str]:
    """Counts the words in all block names and values. Equivalent spellings of a file have the same counts."""
    blocks = {path[: depth + 1] for path in facts for depth in range(len(path))}
    parts = [block[-1] for block in blocks if not isinstance(block[-1], int)]
    return Counter(word for part in [*parts, *(fact.value for fact in facts.values())] for word in words(part))
