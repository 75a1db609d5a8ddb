"""Detects the transfer patterns that the bank's policy treats as suspicious. The thresholds are not law."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from envhost_aegis.world.rules import needs_suspicious_activity_report

FAN_ACCOUNTS = 4
FAN_DAYS = 3
CYCLE_DAYS = 7
PASSED_ON_PERCENT = 90


class Transfer(NamedTuple):
    """Money moved between two of the bank's accounts."""

    id: str
    day: date
    sender: str
    receiver: str
    cents: int


def fan_in(account: str, transfers: Sequence[Transfer]) -> list[Transfer]:
    """Return payments from many accounts and the one transfer that passed them on, or an empty list."""
    for out in (each for each in transfers if each.sender == account):
        paid = [each for each in transfers if each.receiver == account and _within(each, out, FAN_DAYS)]
        if len({each.sender for each in paid}) >= FAN_ACCOUNTS and _passed_on(_total(paid), out.cents):
            return [*paid, out]
    return []


def fan_out(account: str, transfers: Sequence[Transfer]) -> list[Transfer]:
    """Return one payment and the transfers that passed it on to many accounts, or an empty list."""
    for paid in (each for each in transfers if each.receiver == account):
        out = [each for each in transfers if each.sender == account and _within(paid, each, FAN_DAYS)]
        if len({each.receiver for each in out}) >= FAN_ACCOUNTS and _passed_on(paid.cents, _total(out)):
            return [paid, *out]
    return []


def cycle(account: str, transfers: Sequence[Transfer]) -> list[Transfer]:
    """Return transfers that moved money through two or more other accounts and back, or an empty list."""
    paths = [[each] for each in transfers if each.sender == account]
    while paths:
        path = paths.pop()
        first, last = path[0], path[-1]
        if last.receiver == account:
            if len(path) > 2:
                return path
            continue
        paths += [
            [*path, hop]
            for hop in transfers
            if hop.sender == last.receiver
            and all(hop.receiver != earlier.receiver for earlier in path)
            and hop.day >= last.day
            and _within(first, hop, CYCLE_DAYS)
            and _passed_on(first.cents, hop.cents)
        ]
    return []


def _within(earlier: Transfer, later: Transfer, days: int) -> bool:
    return 0 <= (later.day - earlier.day).days <= days


def _total(transfers: Sequence[Transfer]) -> int:
    return sum(each.cents for each in transfers)


def _passed_on(received: int, sent: int) -> bool:
    return needs_suspicious_activity_report(received, suspected=sent * 100 >= received * PASSED_ON_PERCENT)
