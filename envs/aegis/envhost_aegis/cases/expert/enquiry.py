"""An enquiry is the part of an `expert` case that concerns one clause of the bank's policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.models import Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import Correction, RelatedAccount, Transaction


@dataclass
class Enquiry:
    """The records that concern one clause. Only one look-up result depends on whether the clause is met.

    Attributes:
        answer: The correct answer if the clause is met.
        clearing_fact: The explanation for the feedback if the clause is not met.
        leads: How many look-ups the agent needs, because it cannot rule them out in advance.
        shown: The records that the agent sees at the start.
        lookup_results: The result of looking up each id, if the clause is not met.
        if_guilty: The entry that replaces one in `lookup_results` if the clause is met.
    """

    template: str
    answer: Answer = field(default=Answer("APPROVE"))
    clearing_fact: str = ""
    leads: int = 0
    shown: list[Facts] = field(default_factory=list)
    related_accounts: list[RelatedAccount] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    lookup_results: dict[str, Lookup] = field(default_factory=dict)
    if_guilty: Mapping[str, Lookup] = field(default_factory=dict)
    decoys: list[NearMiss] = field(default_factory=list)
    """Records that look as if they might meet the rule, but never do."""

    @property
    def near_miss(self) -> NearMiss:
        return NearMiss(self.answer.rule, self.answer.evidence, self.clearing_fact)


def history(account: str, transactions: Iterable[Transaction], corrections: Iterable[Correction]) -> Lookup:
    """Return the look-up result for another account, sorted so that the order does not reveal which record matters."""
    ordered = tuple(sorted(transactions, key=lambda each: (each.date, each.id)))
    return Lookup(topic="history", subject=account, transactions=ordered, corrections=by_date(corrections))


def by_date(corrections: Iterable[Correction]) -> tuple[Correction, ...]:
    return tuple(sorted(corrections, key=lambda each: (each.date, each.id)))
