"""Strands about wires, and about money that fans in, fans out or goes round."""

from datetime import date, timedelta

from envhost_aegis.cases.draw import Draw, with_cents
from envhost_aegis.cases.strand import Facts, Strand
from envhost_aegis.scoring import Answer
from envhost_aegis.world.flows import CYCLE_DAYS, FAN_ACCOUNTS, FAN_DAYS, PASSED_ON_PERCENT
from envhost_aegis.world.records import Kind, Transaction
from envhost_aegis.world.regulations import FUNDS_TRANSFER, SUSPICIOUS_ACTIVITY
from envhost_aegis.world.rules import PLACEHOLDERS, TRANSFER_RECORD_CENTS


def incomplete_wire(draw: Draw, by_amount: float) -> Strand:
    """A wire that lacks a detail of its sender. With the chance `by_amount`, its twin is too small to need it."""
    day = draw.fortnight() + timedelta(draw.rng.randrange(5))
    under, over = draw.either_side(TRANSFER_RECORD_CENTS, 1_900_00)
    small = draw.chance(by_amount)
    complete = draw.wire(day, over if small else draw.cents(3_000, 20_000), draw.company_name())
    field = draw.rng.choice(("sender_address", "sender_address", "sender_account", "sender_name"))
    lacking = complete.model_copy(update={field: draw.rng.choice(PLACEHOLDERS).upper() or None})
    clean = with_cents(lacking, under) if small else complete
    answer = Answer("FLAG", FUNDS_TRANSFER.citation, frozenset({lacking.id}))
    return Strand("wire amount" if small else "sender details", Facts((clean,)), Facts((lacking,)), answer)


def fan(draw: Draw) -> Strand:
    """Money gathered from many accounts and sent on as one, or the reverse."""
    inward = draw.chance(0.5)
    many_kind: Kind = "transfer_in" if inward else "transfer_out"
    one_kind: Kind = "transfer_out" if inward else "transfer_in"
    towards_many = timedelta(-1 if inward else 1)
    day = draw.fortnight() + timedelta(6)
    received = draw.cents(6_000, 60_000)
    too_little, sent = _share_passed_on(draw, received)
    one = draw.transaction(one_kind, day, sent if inward else received, counterparty=draw.id("A"))
    many = [
        draw.transaction(
            many_kind, day + towards_many * draw.rng.randint(0, FAN_DAYS), cents, counterparty=draw.id("A")
        )
        for cents in draw.split(received if inward else sent, FAN_ACCOUNTS)
    ]
    outgoing = one if inward else many[0]
    late = day + towards_many * (FAN_DAYS + draw.rng.randint(1, 2))
    innocent = {
        "share passed on": with_cents(outgoing, outgoing.cents - (sent - too_little)),
        "accounts in the fan": many[0].model_copy(update={"counterparty": many[1].counterparty}),
        "days of the fan": many[0].model_copy(update={"date": late}),
    }
    return _flow(draw, [one, *many], innocent)


def round_trip(draw: Draw) -> Strand:
    """Money that comes back through other accounts. The hops between those show only in the history."""
    first_day = draw.fortnight()
    others = [draw.id("A") for _ in range(draw.rng.randint(2, 4))]
    sent = draw.cents(6_000, 60_000)
    too_little, returned = _share_passed_on(draw, sent)
    days: list[date] = sorted(first_day + timedelta(draw.rng.randint(0, CYCLE_DAYS)) for _ in others)
    amounts = sorted((draw.rng.randint(returned, sent) for _ in others[1:]), reverse=True)
    out = draw.transaction("transfer_out", first_day, sent, counterparty=others[0])
    hops = [
        draw.transaction("transfer_out", days[index], cents, account=others[index], counterparty=others[index + 1])
        for index, cents in enumerate(amounts)
    ]
    back = draw.transaction("transfer_in", days[-1], returned, counterparty=others[-1])
    innocent = {
        "share returned": with_cents(back, too_little),
        "link in the cycle": draw.rng.choice(hops).model_copy(update={"counterparty": draw.id("A")}),
        "days of the cycle": back.model_copy(
            update={"date": first_day + timedelta(CYCLE_DAYS + draw.rng.randint(1, 3))}
        ),
    }
    return _flow(draw, [out, *hops, back], innocent)


def _share_passed_on(draw: Draw, cents: int) -> tuple[int, int]:
    """Two parts of `cents`: one under the policy's share, and one that reaches it."""
    return draw.either_side(-(-cents * PASSED_ON_PERCENT // 100), cents * 8 // 100)


def _flow(draw: Draw, pattern: list[Transaction], innocent: dict[str, Transaction]) -> Strand:
    """The clean version has one of the `innocent` transfers in place of the one with its id."""
    pivot, changed = draw.rng.choice(list(innocent.items()))
    clean = tuple(changed if each.id == changed.id else each for each in pattern)
    answer = Answer("FLAG", SUSPICIOUS_ACTIVITY.citation, frozenset(each.id for each in pattern))
    return Strand(pivot, Facts(clean), Facts(tuple(pattern)), answer)
