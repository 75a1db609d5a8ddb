"""The cash enquiry: the customer's cash needs a report only when a related account's cash is added to it."""

from collections.abc import Sequence
from datetime import date

from envhost_aegis.cases.expert.enquiry import Enquiry, history
from envhost_aegis.cases.expert.sampler import ExpertSampler, Templates, store_dispute
from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.cases.sampler import dollars, ids_of
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.expert_policy import RELATED_HOLDER_PERCENT
from envhost_aegis.world.records import CASH_KINDS, CashReport, Kind, RelatedAccount, Stake, Transaction
from envhost_aegis.world.regulations import CASH_REPORT
from envhost_aegis.world.rules import CASH_REPORT_CENTS

ACCOUNTS = Templates(
    {"one account adds cash": (1, 0), "one of two accounts adds cash": (1, 1)},
    {"two accounts add cash": (2, 0)},
)
"""For each template: how many related accounts add to the day's cash, and how many others must also be looked up."""


def cash(sampler: ExpertSampler, customer: str, stakes: Sequence[Stake]) -> tuple[Enquiry, list[Transaction]]:
    """Return the enquiry, and the customer's own cash transactions in the direction that decides the case."""
    template, (adding, idle) = sampler.template(ACCOUNTS)
    enquiry = Enquiry(template, leads=adding + idle)
    way, other_way = sampler.rng.sample(CASH_KINDS, 2)
    offset = sampler.rng.choice((0, 0, 0, -1))
    day, reported_day = sampler.business_day(offset), sampler.business_day(sampler.rng.choice((-4, -3, 3, 4)))
    under, over = sampler.either_side(CASH_REPORT_CENTS + 1, 250_00)
    added = [sampler.cents(1_100, 2_400) for _ in range(adding)]
    own = _own_cash(sampler, enquiry, way, day, over - sum(added), parts=2)
    reported = _own_cash(sampler, enquiry, way, reported_day, sampler.cents(9_000, 12_000), parts=2)
    report = CashReport(id=sampler.id("R"), business_day=reported_day)
    enquiry.shown.append(Facts(cash_reports=(sampler.show(enquiry, report, "business_day", day, 0.5),)))
    enquiry.decoys.append(_decoy(reported, f"{report.id}, as corrected, reports {reported_day}."))

    counted, others = _holders(customer, stakes)
    group, last = list(own), own[0]
    for cents in [*added, *[0] * idle]:
        account = _account(sampler, enquiry, way, (cents or added[0]) + sampler.cents(100, 900), counted, others)
        found = [
            _cash(sampler, way, sampler.business_day(sampler.rng.choice((-6, 6))), sampler.cents(300, 1_100), account)
        ]
        if cents:
            group.append(last := _cash(sampler, way, day, cents, account))
            found.append(last)
        else:
            found.append(_cash(sampler, way, reported_day, added[0], account))
        enquiry.lookup_results[account] = history(account, found, ())
    _dispute_deciding_value(sampler, enquiry, last, offset, under, over)
    fact = f"as corrected, {dollars(over)} of {way} counts on {day}, with that of {last.account}, and has no report."
    enquiry.answer = Answer("FLAG", CASH_REPORT.citation, ids_of(group), fact=fact)

    account = _account(sampler, enquiry, way, sum(added) + sampler.cents(400, 900), others, counted)
    unrelated = _cash(sampler, way, day, sum(added) + sampler.cents(0, 400), account)
    enquiry.lookup_results[account] = history(account, [unrelated], ())
    fact = f"the holder of {account}, as corrected, is not the customer and has under {RELATED_HOLDER_PERCENT}% of it."
    enquiry.decoys.append(_decoy([unrelated], fact))

    limit, other_day = sampler.cents(1_500, 3_500), sampler.business_day(sampler.rng.choice((offset, offset, 2)))
    short = sampler.either_side(CASH_REPORT_CENTS + 1, 250_00)[0]
    apart = _own_cash(sampler, enquiry, other_way, other_day, short - limit, parts=1)
    account = _account(sampler, enquiry, other_way, limit, counted, others)
    apart.append(_cash(sampler, other_way, other_day, limit - sampler.cents(0, 400), account))
    enquiry.lookup_results[account] = history(account, apart[-1:], ())
    enquiry.decoys.append(_decoy(apart, f"{other_way} on {other_day} can reach only {dollars(short)}."))
    return enquiry, [*own, *reported]


def _dispute_deciding_value(
    sampler: ExpertSampler, enquiry: Enquiry, last: Transaction, offset: int, under: int, over: int
) -> None:
    """Add conflicting corrections to the amount or date of the transaction that takes the total over the limit."""
    day = sampler.business_day(offset)
    if sampler.chance(0.5):
        guilty, clean = sampler.dispute(last, "amount", (last.cents - (over - under)) / 100)
        enquiry.clearing_fact = f"as corrected, the cash on {day} is {dollars(under)}, which is not more than $10,000."
    else:
        next_day = sampler.business_day(offset + sampler.rng.choice((-1, 1)))
        guilty, clean = sampler.dispute(last, "date", sampler.dated_for(next_day))
        left = dollars(over - last.cents)
        enquiry.clearing_fact = f"as corrected, {last.id} counts on {next_day}, which leaves {left} on {day}."
    store_dispute(enquiry, clean, guilty)


def _holders(customer: str, stakes: Sequence[Stake]) -> tuple[list[str], list[str]]:
    """Return the parties whose accounts count as the customer's, and the owners whose accounts do not."""
    counted = [each.owner for each in stakes if each.company == customer and each.percent >= RELATED_HOLDER_PERCENT]
    others = [each for each in stakes if each.owner not in counted]
    small = [each.owner for each in others if each.company == customer]
    return [customer, *counted], [*small * 4, *(each.owner for each in others)]


def _account(
    sampler: ExpertSampler, enquiry: Enquiry, way: Kind, limit: int, holders: list[str], false_holders: list[str]
) -> str:
    account = RelatedAccount(id=sampler.id("A"), holder=sampler.rng.choice(holders), kind=way, daily_limit=limit / 100)
    enquiry.related_accounts.append(sampler.show(enquiry, account, "holder", sampler.rng.choice(false_holders), 0.3))
    return account.id


def _own_cash(
    sampler: ExpertSampler, enquiry: Enquiry, way: Kind, day: date, cents: int, parts: int
) -> list[Transaction]:
    true = [_cash(sampler, way, day, part, sampler.account) for part in sampler.split(cents, parts)]
    entered = [sampler.show(enquiry, each, "amount", sampler.misstated(each.amount), 0.2) for each in true]
    enquiry.shown.append(Facts(tuple(entered)))
    return true


def _cash(sampler: ExpertSampler, way: Kind, day: date, cents: int, account: str) -> Transaction:
    return sampler.transaction(way, sampler.dated_for(day), cents, account=account)


def _decoy(transactions: list[Transaction], fact: str) -> NearMiss:
    return NearMiss(CASH_REPORT.citation, ids_of(transactions), fact)
