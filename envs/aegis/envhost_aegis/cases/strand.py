"""A strand: one line of enquiry in a case, in a clean and a guilty version that differ in one fact."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from envhost_aegis.scoring import Answer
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


@dataclass(frozen=True, slots=True)
class Strand:
    """`clean` calls for nothing and `guilty` for `answer`. `pivot` names the fact that differs."""

    pivot: str
    clean: Facts
    guilty: Facts
    answer: Answer

    def plus(self, shared: Facts) -> "Strand":
        """This strand with more records in both versions."""
        return Strand(self.pivot, merge([self.clean, shared]), merge([self.guilty, shared]), self.answer)
