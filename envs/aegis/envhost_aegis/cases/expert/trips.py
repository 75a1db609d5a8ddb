"""The round trip enquiry: money leaves the account and may come back. Each account on its way takes a look-up."""

import itertools
from datetime import timedelta

from envhost_aegis.cases.expert.enquiry import Enquiry, history
from envhost_aegis.cases.expert.sampler import ExpertSampler, Templates, store_dispute
from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.cases.sampler import dollars, ids_of
from envhost_aegis.cases.standard.transfers import round_trip_fact
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.flows import CYCLE_DAYS, PASSED_ON_PERCENT
from envhost_aegis.world.records import Transaction
from envhost_aegis.world.regulations import SUSPICIOUS_ACTIVITY
from envhost_aegis.world.rules import SUSPICIOUS_CENTS

TRIPS = Templates(
    {"a trip through two accounts": (2, False), "a trip through three accounts": (3, False)},
    {"a trip through four accounts": (4, False), "a trip with a dead end": (3, True)},
)
"""For each template: how many accounts the money passes through, and whether the first also pays a dead end."""

_SIZES = (7_000, 11_000, 17_000, 26_000, 40_000)
"""The sizes of trips, in dollars. They are far enough apart that one trip's transfers never fit another trip."""


def trips(sampler: ExpertSampler) -> Enquiry:
    template, (accounts, has_dead_end) = sampler.template(TRIPS)
    enquiry = Enquiry(template, leads=accounts - 1 + has_dead_end)
    flaws = sampler.rng.sample(("too small", "too late", "too little"), 2)
    sizes = [sampler.cents(size, size * 5 // 4) for size in sampler.rng.sample(_SIZES, 3)]
    if "too small" not in flaws and sampler.chance(0.5):
        sizes[0] = sampler.either_side(SUSPICIOUS_CENTS, 90_00)[1]
    trip = _trip(sampler, enquiry, sizes[0], accounts, flaw="")
    if has_dead_end:
        _dead_end(sampler, enquiry, trip[1])
    fact = f"as corrected, {round_trip_fact(trip[0], trip[-1], accounts)}"
    enquiry.answer = Answer("FLAG", SUSPICIOUS_ACTIVITY.citation, ids_of(trip), fact=fact)
    _dispute_deciding_value(sampler, enquiry, trip)
    for flaw, cents in zip(flaws, sizes[1:], strict=True):
        sent = sampler.either_side(SUSPICIOUS_CENTS, 90_00)[0] if flaw == "too small" else cents
        out, *_, back = decoy = _trip(sampler, enquiry, sent, 2, flaw)
        reason = {
            "too small": f"{out.id} is for {dollars(out.cents)}, which is under $5,000",
            "too late": f"the money was back after {(back.date - out.date).days} days, which is more than {CYCLE_DAYS}",
            "too little": f"{dollars(back.cents)} of {dollars(out.cents)} is under {PASSED_ON_PERCENT}%",
        }[flaw]
        enquiry.decoys.append(NearMiss(SUSPICIOUS_ACTIVITY.citation, ids_of(decoy), f"as corrected, {reason}."))
    return enquiry


def _shares(sampler: ExpertSampler, cents: int) -> tuple[int, int]:
    """Return two parts of `cents`: one just too small to count as passed on, and one just large enough."""
    return sampler.either_side(-(-cents * PASSED_ON_PERCENT // 100), cents * 2 // 100)


def _trip(sampler: ExpertSampler, enquiry: Enquiry, sent: int, accounts: int, flaw: str) -> list[Transaction]:
    """Return a trip's transfers in order. A `flaw` is visible in the first and last transfer, without a look-up."""
    first_day = sampler.monday + timedelta(sampler.rng.randint(-6, 1))
    days = CYCLE_DAYS + sampler.rng.choice((1, 1, 2) if flaw == "too late" else (0, 0, -1, -2))
    others = [sampler.id("A") for _ in range(accounts)]
    returned = _shares(sampler, sent)[flaw != "too little"]
    out = sampler.transaction("transfer_out", first_day, sent, counterparty=others[0])
    back = sampler.transaction("transfer_in", first_day + timedelta(days), returned, counterparty=others[-1])
    dates = sorted(first_day + timedelta(sampler.rng.randint(0, days)) for _ in others[1:])
    hops = [
        sampler.transaction("transfer_out", day, _shares(sampler, sent)[1], account=sender, counterparty=receiver)
        for day, (sender, receiver) in zip(dates, itertools.pairwise(others), strict=True)
    ]
    for before, hop in itertools.pairwise([out, *hops]):
        enquiry.lookup_results[hop.account] = history(hop.account, [hop, _stray(sampler, out, before, hop.account)], ())
    other_date = back.date + timedelta(sampler.rng.choice((-2, -1, 1, 2)))
    entered = (
        sampler.show(enquiry, out, "amount", sampler.misstated(out.amount), 0.25),
        sampler.show(enquiry, back, "date", other_date, 0.25),
    )
    enquiry.shown.append(Facts(entered))
    return [out, *hops, back]


def _stray(sampler: ExpertSampler, out: Transaction, before: Transaction, account: str) -> Transaction:
    """Return a transfer that does not continue the trip, because it is too small, too large or too early."""
    too_little, enough = _shares(sampler, out.cents)
    day, cents = sampler.rng.choice(
        (
            (before.date + timedelta(sampler.rng.randint(0, 1)), too_little),
            (before.date + timedelta(sampler.rng.randint(0, 1)), out.cents + sampler.cents(1, 200)),
            (before.date - timedelta(sampler.rng.randint(1, 2)), enough),
        )
    )
    return sampler.transaction("transfer_out", day, cents, account=account, counterparty=sampler.id("A"))


def _dead_end(sampler: ExpertSampler, enquiry: Enquiry, hop: Transaction) -> None:
    keeper = sampler.id("A")
    branch = sampler.transaction(
        "transfer_out", hop.date, hop.cents + sampler.cents(1, 50), account=hop.account, counterparty=keeper
    )
    enquiry.lookup_results[hop.account] = history(
        hop.account, [*enquiry.lookup_results[hop.account].transactions, branch], ()
    )
    kept = sampler.transaction("transfer_out", hop.date, hop.cents // 2, account=keeper, counterparty=sampler.id("A"))
    enquiry.lookup_results[keeper] = history(keeper, [kept], ())


def _dispute_deciding_value(sampler: ExpertSampler, enquiry: Enquiry, trip: list[Transaction]) -> None:
    """Add conflicting corrections to the amount or date of one of the hidden transfers."""
    place = sampler.rng.randrange(1, len(trip) - 1)
    out, before, hop = trip[0], trip[place - 1], trip[place]
    if sampler.chance(0.6):
        cents = _shares(sampler, out.cents)[0]
        guilty, clean = sampler.dispute(hop, "amount", cents / 100)
        reason = f"is for {dollars(cents)}, which is under {PASSED_ON_PERCENT}% of {dollars(out.cents)}"
    else:
        day = sampler.rng.choice((before.date - timedelta(1), trip[-1].date + timedelta(1)))
        guilty, clean = sampler.dispute(hop, "date", day)
        reason = f"is dated {day}, which is out of order"
    enquiry.clearing_fact = f"as corrected, {hop.id} {reason}."
    store_dispute(enquiry, clean, guilty)
