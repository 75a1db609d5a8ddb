"""The random values that the enquiries of an `expert` case share: dates, exchange rates, sources and conflicts."""

import random
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from envhost_aegis.cases.expert.enquiry import Enquiry, history
from envhost_aegis.cases.sampler import Sampler
from envhost_aegis.cases.vocabulary.held_out import HELD_OUT
from envhost_aegis.cases.vocabulary.words import STANDARD
from envhost_aegis.world.corrections import RecordT
from envhost_aegis.world.records import Correction, Transaction
from envhost_aegis.world.rules import business_day, in_dollars
from envhost_aegis.world.screening import Watchlist

T = TypeVar("T")


class Templates(Generic[T]):
    """Patterns by name. The `test` split uses both sets, and the other splits use only the standard set."""

    def __init__(self, standard: Mapping[str, T], held_out: Mapping[str, T]) -> None:
        self.standard = standard
        self.held_out = held_out


CALENDARS = Templates(
    {"no holiday": (), "Monday holiday": (0,)},
    {"Friday and Monday holidays": (-3, 0), "Monday and Tuesday holidays": (0, 1)},
)
"""For each template, the bank holidays, as offsets in days from `ExpertSampler.monday`."""

CONFLICTS = Templates(
    {
        "one correction": "false, high true",
        "an untrusted source": "true, untrusted false",
        "trust before date": "either, high true, low false",
        "trust and date agree": "either, low false, high true",
        "second thoughts": "either, low false, low true",
        "a later rumour": "false, low true, untrusted false",
        "withdrawn": "true, high false, high withdraws 1",
        "withdrawn by another": "false, low true, high withdraws 1",
    },
    {
        "the better source withdraws": "either, low true, high false, high withdraws 2",
        "second thoughts withdrawn": "false, high true, high false, high withdraws 2",
        "second thoughts and a worse source": "true, high false, high true, low false",
        "withdrawn beside a rumour": "true, low false, untrusted false, low withdraws 1",
    },
)
"""The sequences of conflicting corrections.

The first item is the value in the original record. Each later item is one correction, oldest first: how far its source
is trusted, and then the value that it states or the number of the correction that it withdraws.
"""

_CORRECTED_AFTER_DAYS = 21
_MEMO_CHANCE = 0.3


class Disputed(NamedTuple, Generic[RecordT]):
    """A record as it was entered, and the corrections to it."""

    record: RecordT
    corrections: list[Correction]


class ExpertSampler(Sampler):
    """Samples the values of one `expert` case. With `held_out`, it uses the `test` split's templates and words."""

    def __init__(self, rng: random.Random, user_list: Watchlist | None, *, held_out: bool) -> None:
        super().__init__(rng, user_list, HELD_OUT if held_out else STANDARD)
        self.held_out = held_out
        self.templates: list[str] = []
        self.monday = self.fortnight()
        self.holidays += [self.monday + timedelta(each) for each in self.template(CALENDARS)[1]]
        *self.trusted_sources, self._untrusted = rng.sample(self.words.record_sources, 4)
        currencies = rng.sample(self.words.exchange_rates, 2)
        self.rates = {currency: round(rate * rng.uniform(0.94, 1.06), 2) for currency, rate in currencies}

    def template(self, templates: Templates[T]) -> tuple[str, T]:
        """Choose a template, and return its name and value. In the `test` split, half of the choices are held out."""
        kind = templates.held_out if self.held_out and self.chance(0.5) else templates.standard
        name = self.rng.choice(list(kind))
        self.templates.append(name)
        return name, kind[name]

    def business_day(self, offset: int) -> date:
        """Return the business day that is `offset` business days after the first one on or after `monday`."""
        day, step = business_day(self.monday, self.holidays), timedelta(1 if offset > 0 else -1)
        for _ in range(abs(offset)):
            day += step
            while business_day(day, self.holidays) != day:
                day += step
        return day

    def dated_for(self, day: date) -> date:
        """Return a random date whose transactions count on the business day `day`."""
        dates = (day - timedelta(each) for each in range(5))
        return self.rng.choice([each for each in dates if business_day(each, self.holidays) == day])

    def in_currency(self, transaction: Transaction, currency: str) -> Transaction:
        """Convert a transaction from dollars to `currency`. Its value changes by at most two cents."""
        amount = round(transaction.amount / self.rates.get(currency, 1), 2)
        return transaction.model_copy(update={"amount": amount, "currency": currency})

    def total_cents(self, transactions: list[Transaction]) -> int:
        """Return the total value of the transactions, in US cents."""
        return sum(in_dollars(each.cents, self.rates.get(each.currency, 1)) for each in transactions)

    def misstated(self, amount: float) -> float:
        """Return a false amount that is 3% to 12% off, which is enough to cross a nearby threshold."""
        return round(amount * (1 + self.rng.choice((-1, 1)) * self.rng.uniform(0.03, 0.12)), 2)

    def memo(self) -> str:
        return super().memo() if self.chance(_MEMO_CHANCE) else ""

    def show(self, enquiry: Enquiry, record: RecordT, field: str, false: Any, chance: float) -> RecordT:
        """Return the record to show. With probability `chance`, add conflicting corrections to its `field` first."""
        if not self.chance(chance):
            return record
        entered, corrections = self._conflict(record, field)(getattr(record, field), false)
        enquiry.corrections += corrections
        return entered

    def dispute(self, record: RecordT, field: str, other: Any) -> tuple[Disputed[RecordT], Disputed[RecordT]]:
        """Return two versions of a conflict: one in which the record's value prevails, and one in which `other` does.

        Both versions use the same sources and dates, so an agent must apply the rule of precedence to tell them apart.
        """
        settled_for, value = self._conflict(record, field), getattr(record, field)
        return settled_for(value, other), settled_for(other, value)

    def _conflict(self, record: RecordT, field: str) -> Callable[[Any, Any], Disputed[RecordT]]:
        """Sample a conflict's sources and dates. Return a function that fills in the true and the false value."""
        entered, *statements = self.template(CONFLICTS)[1].split(", ")
        if entered == "either":
            entered = self.rng.choice(("true", "false"))
        high, low = (self.trusted_sources[each] for each in sorted(self.rng.sample(range(3), 2)))
        sources = {"high": high, "low": low, "untrusted": self._untrusted}
        ids = [self.id("C") for _ in statements]
        days = sorted(self.rng.sample(range(_CORRECTED_AFTER_DAYS, 3 * _CORRECTED_AFTER_DAYS), len(ids)))

        def settled_for(true: Any, false: Any) -> Disputed[RecordT]:
            values, corrections = {"true": true, "false": false}, []
            for correction_id, day, statement in zip(ids, days, statements, strict=True):
                source, says, *which = statement.split()
                if says == "withdraws":
                    content = {"subject": ids[int(which[0]) - 1]}
                else:
                    content = {"subject": vars(record)["id"], "field": field, "value": _written(field, values[says])}
                when = self.monday + timedelta(day)
                corrections.append(Correction(id=correction_id, date=when, source=sources[source], **content))
            return Disputed(record.model_copy(update={field: values[entered]}), corrections)

        return settled_for


def store_dispute(enquiry: Enquiry, clean: Disputed[Transaction], guilty: Disputed[Transaction]) -> None:
    """Store both versions of a disputed transaction in the look-up result of its account, replacing the original."""
    account = clean.record.account
    rest = [each for each in enquiry.lookup_results[account].transactions if each.id != clean.record.id]
    enquiry.lookup_results[account] = history(account, [*rest, clean.record], clean.corrections)
    enquiry.if_guilty = {account: history(account, [*rest, guilty.record], guilty.corrections)}


def _written(field: str, value: Any) -> str:
    return format(value, {"amount": ".2f", "daily_limit": ".2f", "percent": "g"}.get(field, ""))
