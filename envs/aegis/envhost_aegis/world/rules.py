"""The legal rules, as pure functions. Money is in whole cents, and stakes are in basis points."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

CASH_REPORT_CENTS = 10_000_00
SUSPICIOUS_CENTS = 5_000_00
TRANSFER_RECORD_CENTS = 3_000_00
BLOCKING_BASIS_POINTS = 50_00

PLACEHOLDERS = ("", "unknown", "not provided", "one of our customers")
RARER_PLACEHOLDERS = ("withheld", "not known", "to follow")
"""What senders write in a wire's field instead of a value."""


class Cash(NamedTuple):
    """Cash that one person paid in or took out, at any branch."""

    id: str
    day: date
    paid_in: bool
    cents: int


class Holding(NamedTuple):
    """A direct stake."""

    owner: str
    company: str
    basis_points: int


def business_day(day: date, holidays: Collection[date] = ()) -> date:
    """Return the day on which a transaction counts. For a weekend or holiday, that is the next business day."""
    while day.weekday() >= 5 or day in holidays:
        day += timedelta(days=1)
    return day


def reportable_cash(cash: Iterable[Cash], holidays: Collection[date] = ()) -> list[list[Cash]]:
    """Return each group of cash that needs a report: over $10,000 in one direction on one business day."""
    groups: dict[tuple[date, bool], list[Cash]] = defaultdict(list)
    for each in cash:
        groups[business_day(each.day, holidays), each.paid_in].append(each)
    return [group for group in groups.values() if sum(_require_int(each.cents) for each in group) > CASH_REPORT_CENTS]


def is_structuring(amounts: Sequence[int], *, to_evade_report: bool) -> bool:
    """Whether cash was kept within the reporting limit to evade the report. Being near the limit is not enough."""
    return to_evade_report and any(_require_int(cents) <= CASH_REPORT_CENTS for cents in amounts)


def needs_suspicious_activity_report(cents: int, *, suspected: bool) -> bool:
    """A report needs both suspicion and at least $5,000."""
    return _require_int(cents) >= SUSPICIOUS_CENTS and suspected


def is_given(detail: str | None) -> bool:
    """Whether a field of a wire holds a real value."""
    return detail is not None and detail.strip().lower() not in PLACEHOLDERS + RARER_PLACEHOLDERS


def lacks_sender_details(cents: int, name: str | None, address: str | None, account: str | None) -> bool:
    """Whether a transfer of $3,000 or more travels without its sender's name, address or account."""
    return _require_int(cents) >= TRANSFER_RECORD_CENTS and not all(map(is_given, (name, address, account)))


def blocked_parties(listed: Iterable[str], holdings: Sequence[Holding]) -> set[str]:
    """Return the listed parties, and every company of which blocked parties together own 50% or more.

    The set grows outwards from the listed parties, so companies that own each other cannot block themselves.
    """
    blocked = set(listed)
    while True:
        held: dict[str, int] = {}
        for owner, company, basis_points in holdings:
            if owner in blocked and company not in blocked:
                held[company] = held.get(company, 0) + _require_int(basis_points)
        newly_blocked = {company for company, total in held.items() if total >= BLOCKING_BASIS_POINTS}
        if not newly_blocked:
            return blocked
        blocked |= newly_blocked


def owners_that_matter(company: str, holdings: Sequence[Holding]) -> list[str]:
    """Return the ultimate owners whose listing could help to block `company`.

    An owner is left out if its stakes reach `company` only through companies that would stay unblocked even if all
    owners were listed.
    """
    owned = {each.company for each in holdings}
    ultimate = [owner for owner in dict.fromkeys(each.owner for each in holdings) if owner not in owned]
    blockable = blocked_parties(ultimate, holdings)
    reached = {company} & blockable
    while (
        above := {each.owner for each in holdings if each.company in reached and each.basis_points}
        & blockable - reached
    ):
        reached |= above
    return [owner for owner in ultimate if owner in reached]


def in_dollars(cents: int, rate: float) -> int:
    """Convert an amount in hundredths of another currency to US cents."""
    return round(_require_int(cents) * rate)


def _require_int(number: int) -> int:
    if not isinstance(number, int):
        raise TypeError(f"a rule takes whole cents or basis points, not {number!r}")
    return number
