"""An enquiry: the part of an expert case that one clause of the policy is about."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.models import Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import Correction, RelatedAccount, Transaction


@dataclass
class Enquiry:
    """What is shown is the same whether or not the rule is met, and only one look-up's result differs.

    `sealed` has the results of look-ups by id, and `if_guilty` the one that replaces its namesake there when the case
    calls for `answer`. `leads` counts the look-ups that cannot be ruled out beforehand.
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
    """Records that look as if they might meet the rule, and cannot."""

    @property
    def near_miss(self) -> NearMiss:
        return NearMiss(self.answer.rule, self.answer.evidence, self.clearing_fact)


def history(account: str, transactions: Iterable[Transaction], corrections: Iterable[Correction]) -> Lookup:
    """The look-up of another account, in an order that says nothing of which record matters."""
    ordered = tuple(sorted(transactions, key=lambda each: (each.date, each.id)))
    return Lookup(topic="history", subject=account, transactions=ordered, corrections=by_date(corrections))


def by_date(corrections: Iterable[Correction]) -> tuple[Correction, ...]:
    return tuple(sorted(corrections, key=lambda each: (each.date, each.id)))
