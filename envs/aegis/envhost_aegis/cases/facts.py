"""The sets of records that cases are built from."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from operator import attrgetter

from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import CashReport, FileNote, ListEntry, Party, Stake, Transaction


@dataclass(frozen=True, slots=True)
class Facts:
    """A set of records, both visible and hidden. `entries` contains sanctions list entries with their ids."""

    transactions: tuple[Transaction, ...] = ()
    parties: tuple[Party, ...] = ()
    notes: tuple[FileNote, ...] = ()
    cash_reports: tuple[CashReport, ...] = ()
    stakes: tuple[Stake, ...] = ()
    entries: tuple[tuple[str, ListEntry], ...] = ()


_FIELDS = [field.name for field in fields(Facts)]


def merge(parts: Iterable[Facts]) -> Facts:
    """Combine the records of all `parts`."""
    listed = list(parts)
    return Facts(*(sum((getattr(part, name) for part in listed), ()) for name in _FIELDS))


def sorted_facts(facts: Facts) -> Facts:
    """Sort the records by date or by their random ids, so that their order does not reveal which belong together."""
    by_id = attrgetter("id")
    return Facts(
        transactions=tuple(sorted(facts.transactions, key=attrgetter("date", "id"))),
        parties=tuple(sorted(facts.parties, key=by_id)),
        notes=tuple(sorted(facts.notes, key=by_id)),
        cash_reports=tuple(sorted(facts.cash_reports, key=by_id)),
        stakes=tuple(sorted(facts.stakes, key=by_id)),
        entries=tuple(sorted(facts.entries, key=lambda entry: entry[0])),
    )


@dataclass(frozen=True, slots=True)
class NearMiss:
    """Records that almost meet `rule`. `fact` explains why they do not."""

    rule: str
    evidence: frozenset[str]
    fact: str


@dataclass(frozen=True, slots=True)
class FactsPair:
    """Two versions of the same records that differ in one fact. Only the guilty version meets a rule.

    Attributes:
        pivot: The name of the fact that differs, such as "birth date".
        answer: The correct answer for the guilty version.
        clearing_fact: The explanation, for the feedback, of why the clean version meets no rule.
    """

    pivot: str
    clean: Facts
    guilty: Facts
    answer: Answer
    clearing_fact: str

    @property
    def near_miss(self) -> NearMiss:
        return NearMiss(self.answer.rule, self.answer.evidence, self.clearing_fact)

    def plus(self, shared: Facts) -> "FactsPair":
        """Return a copy with the `shared` records added to both versions."""
        return replace(self, clean=merge([self.clean, shared]), guilty=merge([self.guilty, shared]))
