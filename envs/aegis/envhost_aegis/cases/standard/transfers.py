"""Generates pairs of records about wires, fan-in, fan-out and round trips."""

from datetime import date, timedelta

from envhost_aegis.cases.facts import Facts, FactsPair
from envhost_aegis.cases.sampler import Sampler, dollars, with_amount
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.flows import CYCLE_DAYS, FAN_ACCOUNTS, FAN_DAYS, PASSED_ON_PERCENT
from envhost_aegis.world.records import Kind, Transaction
from envhost_aegis.world.regulations import FUNDS_TRANSFER, SUSPICIOUS_ACTIVITY
from envhost_aegis.world.rules import PLACEHOLDERS, TRANSFER_RECORD_CENTS


def incomplete_wire(sampler: Sampler, by_amount: float) -> FactsPair:
    """A wire that lacks a sender's detail. The clean version is under $3,000 with probability `by_amount`, or whole."""
    day = sampler.fortnight() + timedelta(sampler.rng.randrange(5))
    under, over = sampler.either_side(TRANSFER_RECORD_CENTS, 1_900_00)
    small = sampler.chance(by_amount)
    complete = sampler.wire(day, over if small else sampler.cents(3_000, 20_000), sampler.company_name())
    field = sampler.rng.choice(("sender_address", "sender_address", "sender_account", "sender_name"))
    lacking = complete.model_copy(update={field: sampler.rng.choice(PLACEHOLDERS).upper() or None})
    clean = with_amount(lacking, under) if small else complete
    fact = f"the wire is for {dollars(lacking.cents)}, at least $3,000, and has no real {field.replace('_', ' ')}."
    answer = Answer("FLAG", FUNDS_TRANSFER.citation, frozenset({lacking.id}), fact=fact)
    if small:
        pivot, clearing_fact = "wire amount", f"the wire is for {dollars(under)}, which is under $3,000."
    else:
        pivot, clearing_fact = "sender details", "the wire has its sender's name, address and account."
    return FactsPair(pivot, Facts((clean,)), Facts((lacking,)), answer, clearing_fact)


def fan(sampler: Sampler) -> FactsPair:
    """Money that arrives from many accounts and leaves in one transfer, or the reverse."""
    inward = sampler.chance(0.5)
    many_kind: Kind = "transfer_in" if inward else "transfer_out"
    one_kind: Kind = "transfer_out" if inward else "transfer_in"
    towards_many = timedelta(-1 if inward else 1)
    day = sampler.fortnight() + timedelta(6)
    received = sampler.cents(6_000, 60_000)
    too_little, sent = _share_passed_on(sampler, received)
    one = sampler.transaction(one_kind, day, sent if inward else received, counterparty=sampler.id("A"))
    many = [
        sampler.transaction(
            many_kind, day + towards_many * sampler.rng.randint(0, FAN_DAYS), cents, counterparty=sampler.id("A")
        )
        for cents in sampler.split(received if inward else sent, FAN_ACCOUNTS)
    ]
    outgoing = one if inward else many[0]
    late = day + towards_many * (FAN_DAYS + sampler.rng.randint(1, 2))
    innocent = {
        "share passed on": (
            with_amount(outgoing, outgoing.cents - (sent - too_little)),
            f"{dollars(too_little)} of {dollars(received)} was passed on, which is under {PASSED_ON_PERCENT}%.",
        ),
        "accounts in the fan": (
            many[0].model_copy(update={"counterparty": many[1].counterparty}),
            f"{many[1].counterparty} appears twice, so there are only {FAN_ACCOUNTS - 1} accounts.",
        ),
        "days of the fan": (
            many[0].model_copy(update={"date": late}),
            f"{many[0].id} is {abs((late - day).days)} days from {one.id}, which is more than {FAN_DAYS}.",
        ),
    }
    fact = (
        f"{dollars(received)} came in{f' from {FAN_ACCOUNTS} accounts' * inward}, and {dollars(sent)}, at least "
        f"{PASSED_ON_PERCENT}% of it, went out{f' to {FAN_ACCOUNTS} accounts' * (not inward)} within {FAN_DAYS} days."
    )
    return _flow(sampler, [one, *many], fact, innocent)


def round_trip(sampler: Sampler) -> FactsPair:
    """Money that returns through other accounts. The transfers between those accounts take a `history` look-up."""
    first_day = sampler.fortnight()
    others = [sampler.id("A") for _ in range(sampler.rng.randint(2, 4))]
    sent = sampler.cents(6_000, 60_000)
    too_little, returned = _share_passed_on(sampler, sent)
    days: list[date] = sorted(first_day + timedelta(sampler.rng.randint(0, CYCLE_DAYS)) for _ in others)
    amounts = sorted((sampler.rng.randint(returned, sent) for _ in others[1:]), reverse=True)
    out = sampler.transaction("transfer_out", first_day, sent, counterparty=others[0])
    hops = [
        sampler.transaction("transfer_out", days[index], cents, account=others[index], counterparty=others[index + 1])
        for index, cents in enumerate(amounts)
    ]
    back = sampler.transaction("transfer_in", days[-1], returned, counterparty=others[-1])
    astray = sampler.rng.choice(hops).model_copy(update={"counterparty": sampler.id("A")})
    too_long = CYCLE_DAYS + sampler.rng.randint(1, 3)
    innocent = {
        "share returned": (
            with_amount(back, too_little),
            f"{dollars(too_little)} of {dollars(sent)} came back, which is under {PASSED_ON_PERCENT}%.",
        ),
        "link in the cycle": (astray, f"{astray.id} went to {astray.counterparty}, which sent nothing on."),
        "days of the cycle": (
            back.model_copy(update={"date": first_day + timedelta(too_long)}),
            f"the money came back after {too_long} days, which is more than {CYCLE_DAYS}.",
        ),
    }
    return _flow(sampler, [out, *hops, back], round_trip_fact(out, back, len(others)), innocent)


def round_trip_fact(out: Transaction, back: Transaction, accounts: int) -> str:
    """Return the feedback for a round trip."""
    return (
        f"{dollars(out.cents)} left on {out.date} and went through {accounts} accounts, and {dollars(back.cents)}, "
        f"at least {PASSED_ON_PERCENT}% of it, came back on {back.date}, within {CYCLE_DAYS} days."
    )


def _share_passed_on(sampler: Sampler, cents: int) -> tuple[int, int]:
    """Return two parts of `cents`: one just under the share that counts as passed on, and one that reaches it."""
    return sampler.either_side(-(-cents * PASSED_ON_PERCENT // 100), cents * 8 // 100)


def _flow(
    sampler: Sampler, pattern: list[Transaction], fact: str, innocent: dict[str, tuple[Transaction, str]]
) -> FactsPair:
    """Build a pair from a suspicious `pattern`. The clean version replaces one transfer with one from `innocent`."""
    pivot, (changed, clearing_fact) = sampler.rng.choice(list(innocent.items()))
    clean = tuple(changed if each.id == changed.id else each for each in pattern)
    answer = Answer("FLAG", SUSPICIOUS_ACTIVITY.citation, frozenset(each.id for each in pattern), fact=fact)
    return FactsPair(pivot, Facts(clean), Facts(tuple(pattern)), answer, clearing_fact)
