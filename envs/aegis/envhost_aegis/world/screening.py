"""Searches a sanctions list for similar names, and decides whether a result matches a party."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from rapidfuzz import fuzz, process

from envhost_aegis.matching.births import birth_span
from envhost_aegis.matching.names import acronym, in_any_order, name_key, spelling
from envhost_aegis.matching.similarity import similarity
from envhost_aegis.world.records import Candidate, ListEntry, Party

MAX_CANDIDATES = 5
MIN_SCORE = 77
_SHORTLIST = 25

Hit = tuple[int, int]
"""A search result in the compact form that the state stores: its row in the watchlist, and its score."""


class _Row(NamedTuple):
    entry_id: str
    name: str
    weak: bool


class Watchlist:
    """List entries by id, indexed by every name and alias."""

    def __init__(self, entries: Mapping[str, ListEntry]) -> None:
        self.entries = entries
        self.ids = list(entries)
        self._rows = [
            _Row(entry_id, name, weak)
            for entry_id, entry in entries.items()
            for weak, names in ((False, (entry.name, *entry.aliases)), (True, entry.weak_aliases))
            for name in names
        ]
        self._spellings = [spelling(row.name) for row in self._rows]
        self._keys = [in_any_order(words) for words in self._spellings]
        self._rows_by_key: dict[str, list[int]] = defaultdict(list)
        self._rows_by_acronym: dict[str, list[int]] = defaultdict(list)
        for row, key in enumerate(self._keys):
            self._rows_by_key[key].append(row)
            if letters := acronym(self._spellings[row]):
                self._rows_by_acronym[letters].append(row)

    def search(self, name: str) -> tuple[Hit, ...]:
        """Return the most similar entries, best first, with one hit for each. Only the same name scores 100."""
        words = spelling(name)
        scores = dict.fromkeys(self._rows_by_key.get(in_any_order(words), ()), 100)
        for row in self._shortlist(words) - scores.keys():
            scores[row] = min(99, int(similarity(words, self._spellings[row])))
        for row in (*self._rows_by_acronym.get(words, ()), *self._rows_by_key.get(acronym(words), ())):
            scores[row] = max(scores.get(row, 0), MIN_SCORE)
        best: dict[str, Hit] = {}
        for row in sorted(scores, key=lambda row: (-scores[row], self._rows[row].weak, row)):
            if scores[row] >= MIN_SCORE:
                best.setdefault(self._rows[row].entry_id, (row, scores[row]))
        return tuple(best.values())[:MAX_CANDIDATES]

    def _shortlist(self, words: str) -> set[int]:
        """Return the rows that a fast comparison finds similar, either as written or in any word order."""
        passes = ((self._spellings, fuzz.ratio), (self._keys, fuzz.token_set_ratio))
        return {
            row
            for names, scorer in passes
            for _, _, row in process.extract(words, names, scorer=scorer, limit=_SHORTLIST, score_cutoff=50)
        }

    def namesakes(self, name: str) -> list[Candidate]:
        """Return every name or alias on the list that equals `name` after normalization."""
        return [self.candidate((row, 100)) for row in self._rows_by_key.get(name_key(name), ())]

    def candidate(self, hit: Hit) -> Candidate:
        row = self._rows[hit[0]]
        entry = self.entries[row.entry_id]
        return Candidate(
            id=row.entry_id,
            name=entry.name,
            matched_name=row.name,
            weak_alias=row.weak,
            score=hit[1],
            birth_dates=entry.birth_dates,
            countries=entry.countries,
        )


def difference(party: Party, candidate: Candidate) -> str | None:
    """Return the reason why `party` is not `candidate` under the bank's policy, or None if they match."""
    if name_key(party.name) != name_key(candidate.matched_name):
        return "name differs"
    if candidate.weak_alias:
        return "weak alias only"
    spans = [birth_span(text) for text in candidate.birth_dates]
    if party.birth_date and spans and not any(first <= party.birth_date <= last for first, last in spans):
        return "birth date differs"
    if candidate.countries and party.country not in candidate.countries:
        return "country differs"
    return None
