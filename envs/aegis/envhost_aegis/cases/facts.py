"""A strand: one line of enquiry in a case, in a clean and a guilty version that differ in one fact."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from operator import attrgetter

from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import CashReport, FileNote, ListEntry, Party, Stake, Transaction


@dataclass(frozen=True, slots=True)
class Facts:
    """Records, whether the agent sees them at once or has to ask. `entries` pairs list entries with their ids."""

    transactions: tuple[Transaction, ...] = ()
    parties: tuple[Party, ...] = ()
    notes: tuple[FileNote, ...] = ()
    cash_reports: tuple[CashReport, ...] = ()
    stakes: tuple[Stake, ...] = ()
    entries: tuple[tuple[str, ListEntry], ...] = ()


_FIELDS = [field.name for field in fields(Facts)]


def merge(parts: Iterable[Facts]) -> Facts:
    """All the records of `parts`."""
    listed = list(parts)
    return Facts(*(sum((getattr(part, name) for part in listed), ()) for name in _FIELDS))


def sorted_facts(facts: Facts) -> Facts:
    """Sort by date or by the random ids, so that a record's place says nothing of its strand."""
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
    """Records that would meet `rule` but for `fact`."""

    rule: str
    evidence: frozenset[str]
    fact: str


@dataclass(frozen=True, slots=True)
class FactsPair:
    """`clean` calls for nothing, because of `clearing_fact`, and `guilty` for `answer`. `pivot` names what differs."""

    pivot: str
    clean: Facts
    guilty: Facts
    answer: Answer
    clearing_fact: str

    @property
    def near_miss(self) -> NearMiss:
        return NearMiss(self.answer.rule, self.answer.evidence, self.clearing_fact)

    def plus(self, shared: Facts) -> "FactsPair":
        """This strand with more records in both versions."""
        return replace(self, clean=merge([self.clean, shared]), guilty=merge([self.guilty, shared]))
