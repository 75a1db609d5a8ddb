"""Samples the small parts of a case: ids, names, dates, amounts and transactions."""

import random
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

from envhost_aegis.cases.vocabulary import words
from envhost_aegis.world.records import Kind, Transaction
from envhost_aegis.world.screening import Watchlist

_ID_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_FIRST_MONDAY = date(2022, 1, 3)
_PERIOD_DAYS = 14
_PERIODS = 5


class Sampler:
    """Samples the values of one case. `user_list` is the user's sanctions list, if there is one."""

    def __init__(
        self, rng: random.Random, user_list: Watchlist | None, vocabulary: words.Vocabulary = words.STANDARD
    ) -> None:
        self.words = vocabulary
        self.rng = rng
        self.user_list = user_list
        self.holidays: list[date] = []
        self._ids: set[str] = set()
        self.account = self.id("A")
        self.second_account = self.id("A")
        start = _FIRST_MONDAY + timedelta(weeks=rng.randrange(200))
        self._periods = [start + timedelta(_PERIOD_DAYS * each) for each in rng.sample(range(_PERIODS), _PERIODS)]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def id(self, prefix: str) -> str:
        """Return a random id that is unique in the case. Its prefix is the kind of record."""
        while (drawn := f"{prefix}-{''.join(self.rng.choices(_ID_LETTERS, k=5))}") in self._ids:
            pass
        self._ids.add(drawn)
        return drawn

    def fortnight(self) -> date:
        """Reserve two weeks and return their first Monday. Separate periods keep unrelated records from adding up."""
        return self._periods.pop()

    def cents(self, low_dollars: int, high_dollars: int) -> int:
        """Return a random amount in cents, which is often a round number."""
        return self.rng.randrange(low_dollars * 100, high_dollars * 100, self.rng.choice((1, 100, 5000)))

    def either_side(self, least: int, reach: int) -> tuple[int, int]:
        """Return a number below `least` and one at or above it, both within `reach`. Sometimes they are adjacent."""
        gap = 0 if self.chance(0.2) else self.rng.randrange(reach)
        return least - 1 - gap, least + gap

    def split(self, total: int, parts: int) -> list[int]:
        """Split `total` into random parts of similar size."""
        weights = [self.rng.randint(60, 100) for _ in range(parts)]
        shares = [total * weight // sum(weights) for weight in weights[1:]]
        return [total - sum(shares), *shares]

    def word(self) -> str:
        pick = self.rng.choice
        return (pick(self.words.onsets) + pick(words.VOWELS) + pick(words.CODAS) + self._syllable()).title()

    def person_name(self) -> str:
        return f"{self.rng.choice(self.words.given_names)} {self.word()}{self.rng.choice(self.words.surname_endings)}"

    def company_name(self) -> str:
        form = self.rng.choice(self.rng.choice(words.LEGAL_FORMS))
        return f"{self.word()}{self._syllable()} {self.rng.choice(self.words.trades)} {form}"

    def birth_date(self) -> date:
        return date(1950, 1, 1) + timedelta(self.rng.randrange(50 * 365))

    def memo(self) -> str:
        return self.rng.choice(self.words.memos)

    def transaction(self, kind: Kind, day: date, cents: int, **details: Any) -> Transaction:
        """Return a transaction with a random note. By default it is on the account under review."""
        details.setdefault("account", self.account)
        if kind.startswith("cash"):
            details["branch"] = self.rng.choice(self.words.branches)
        note = self.memo()
        return Transaction(id=self.id("T"), date=day, kind=kind, amount=cents / 100, note=note, **details)

    def wire(self, day: date, cents: int, sender: str) -> Transaction:
        """Return an incoming wire with all of its sender's details."""
        return self.transaction("wire_in", day, cents, counterparty=sender, **self.sender_details(sender))

    def sender_details(self, sender: str) -> dict[str, str]:
        return {
            "sender_name": sender,
            "sender_address": f"{self.rng.randint(1, 99)} {self.word()} St",
            "sender_account": str(self.rng.randrange(10**9, 10**10)),
        }

    def _syllable(self) -> str:
        return self.rng.choice(self.words.onsets) + self.rng.choice(words.VOWELS)


def ids_of(transactions: Iterable[Transaction]) -> frozenset[str]:
    return frozenset(each.id for each in transactions)


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def with_amount(transaction: Transaction, cents: int) -> Transaction:
    """Return a copy of the transaction with another amount."""
    return transaction.model_copy(update={"amount": cents / 100})
