"""Generates pairs of records about cash reports, and about what a customer told the staff."""

from datetime import date, timedelta

from envhost_aegis.cases.facts import Facts, FactsPair
from envhost_aegis.cases.sampler import Sampler, dollars, ids_of, with_amount
from envhost_aegis.cases.vocabulary import words
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import CASH_KINDS, CashReport, FileNote, Transaction
from envhost_aegis.world.regulations import CASH_REPORT, STRUCTURING, SUSPICIOUS_ACTIVITY
from envhost_aegis.world.rules import CASH_REPORT_CENTS, SUSPICIOUS_CENTS, business_day


def single_cash(sampler: Sampler, by_amount: float) -> FactsPair:
    """One large cash transaction.

    The versions differ in its amount with probability `by_amount`, else in its report.
    """
    day = sampler.fortnight() + timedelta(7 + sampler.rng.randrange(5))
    under, over = sampler.either_side(CASH_REPORT_CENTS + 1, 6_000_00)
    cash = sampler.transaction(sampler.rng.choice(CASH_KINDS), day, over)
    if sampler.chance(by_amount):
        return _unreported(sampler, "cash total", [cash], day, with_amount(cash, under))
    return _unreported(sampler, "report filed", [cash], day, None)


def split_cash(sampler: Sampler) -> FactsPair:
    """Cash split over branches and accounts, often across a weekend or holiday, that totals about $10,000."""
    pivot = sampler.rng.choice(("cash total", "business day", "cash direction", "report filed"))
    monday = sampler.fortnight() + timedelta(7)
    if sampler.chance(0.3):
        sampler.holidays.append(monday)
    way, other_way = sampler.rng.sample(CASH_KINDS, 2)
    if way == "cash_in" and sampler.chance(0.8):
        day = business_day(monday, sampler.holidays)
        dates = [monday - timedelta(sampler.rng.choice((1, 2))), day, sampler.rng.choice((monday, day))]
    else:
        day = monday + timedelta(sampler.rng.choice((1, 2, 3)))
        dates = [day] * 3
    under, over = sampler.either_side(CASH_REPORT_CENTS + 1, 900_00)
    accounts = [sampler.account, *sampler.rng.choices((sampler.account, sampler.second_account), k=2)]
    cash = [
        sampler.transaction(way, dates[index], cents, account=accounts[index])
        for index, cents in enumerate(sampler.split(over, sampler.rng.choice((2, 3))))
    ]
    innocent = {
        "cash total": with_amount(cash[-1], cash[-1].cents - (over - under)),
        "business day": cash[-1].model_copy(update={"date": day + timedelta(1)}),
        "cash direction": cash[-1].model_copy(update={"kind": other_way}),
        "report filed": None,
    }
    return _unreported(sampler, pivot, cash, day, innocent[pivot])


def _unreported(
    sampler: Sampler, pivot: str, cash: list[Transaction], day: date, innocent: Transaction | None
) -> FactsPair:
    """Build a pair whose guilty version has unreported cash on `day`.

    The clean version replaces the last transaction with `innocent` or, if that is None, has a report for `day`. The
    guilty version has a report for a week earlier. `day` must be in the second of the pair's two weeks, so that this
    earlier report cannot cover another pair's cash.
    """
    stale = CashReport(id=sampler.id("R"), business_day=day - timedelta(7))
    guilty = Facts(transactions=tuple(cash), cash_reports=(stale,))
    if innocent:
        clean = Facts(transactions=(*cash[:-1], innocent), cash_reports=(stale,))
    else:
        clean = Facts(transactions=tuple(cash), cash_reports=(CashReport(id=stale.id, business_day=day),))
    total, last = sum(each.cents for each in cash), clean.transactions[-1]
    rest = total - cash[-1].cents
    fact = f"{dollars(total)} of {cash[0].kind} counts on {day}, which is more than $10,000, and has no report."
    clearing_facts = {
        "cash total": f"the cash on {day} comes to {dollars(rest + last.cents)}, which is not more than $10,000.",
        "business day": f"{last.id} counts on {last.date}, which leaves {dollars(rest)} on {day}.",
        "cash direction": f"{last.id} is {last.kind} and is totalled apart, which leaves {dollars(rest)} on {day}.",
        "report filed": f"{stale.id} reports the {dollars(total)} that counts on {day}.",
    }
    answer = Answer("FLAG", CASH_REPORT.citation, ids_of(cash), related_ids=frozenset({stale.id}), fact=fact)
    return FactsPair(pivot, clean, guilty, answer, clearing_facts[pivot])


def limited_cash(sampler: Sampler) -> FactsPair:
    """Cash just under the limit on separate days. The versions differ in whether the stated reason is evasive."""
    monday, way = sampler.fortnight(), sampler.rng.choice(CASH_KINDS)
    days = sampler.rng.sample((0, 1, 2, 3, 4, 7, 8, 9), sampler.rng.randint(2, 4))
    cash = tuple(sampler.transaction(way, monday + timedelta(day), sampler.cents(8_000, 10_000)) for day in days)
    opening = f"{sampler.rng.choice(words.SPEAKERS)} {sampler.rng.choice(words.LIMITING_CASH)}"
    purposes = sampler.rng.choice(words.PURPOSES)
    innocent, evasive = _notes(sampler, opening, purposes, cash)
    clearing_fact, fact = purpose_facts(evasive.id, purposes)
    related_rules = frozenset({SUSPICIOUS_ACTIVITY.citation})
    answer = Answer("FLAG", STRUCTURING.citation, ids_of(cash), related_rules, frozenset({evasive.id}), fact)
    return FactsPair("purpose", Facts(cash, notes=(innocent,)), Facts(cash, notes=(evasive,)), answer, clearing_fact)


def explained_checks(sampler: Sampler) -> FactsPair:
    """Checks whose source the customer explains. The versions differ in that source, or in reaching $5,000."""
    monday = sampler.fortnight()
    under, over = sampler.either_side(SUSPICIOUS_CENTS, 900_00)
    checks = tuple(
        sampler.transaction(
            "check_in", monday + timedelta(sampler.rng.randrange(5)), cents, counterparty=sampler.person_name()
        )
        for cents in sampler.split(over, sampler.rng.randint(1, 3))
    )
    opening = f"{sampler.rng.choice(words.SPEAKERS)} {sampler.rng.choice(words.NAMING_SOURCE)}"
    sources = sampler.rng.choice(words.SOURCES)
    lawful, criminal = _notes(sampler, opening, sources, checks)
    clearing_fact, fact = source_facts(criminal.id, sources, over)
    guilty = Facts(checks, notes=(criminal,))
    answer = Answer(
        "FLAG", SUSPICIOUS_ACTIVITY.citation, ids_of(checks), related_ids=frozenset({criminal.id}), fact=fact
    )
    if sampler.chance(0.5):
        return FactsPair("source", Facts(checks, notes=(lawful,)), guilty, answer, clearing_fact)
    smaller = with_amount(checks[0], checks[0].cents - (over - under))
    clean = Facts((smaller, *checks[1:]), notes=(criminal,))
    return FactsPair(
        "suspicious total", clean, guilty, answer, f"the total is {dollars(under)}, which is under $5,000."
    )


def purpose_facts(note_id: str, purposes: tuple[str, str]) -> tuple[str, str]:
    """Return the feedback for an innocent purpose and for an evasive one."""
    innocent, evasive = (f'{note_id} says that the cash is limited "{each}"' for each in purposes)
    return f"{innocent}, which is no purpose to evade the report.", f"{evasive}, a purpose to evade the report."


def source_facts(note_id: str, sources: tuple[str, str], cents: int) -> tuple[str, str]:
    """Return the feedback for a lawful source and for a criminal one."""
    lawful, criminal = (f'{note_id} says that the money is "{each}"' for each in sources)
    return f"{lawful}, which is lawful.", f"{criminal}, a criminal source, and {dollars(cents)} is at least $5,000."


def _notes(sampler: Sampler, opening: str, endings: tuple[str, str], about: tuple[Transaction, ...]) -> list[FileNote]:
    note_id = sampler.id("N")
    return [FileNote(id=note_id, text=f"{opening} {ending}.", about=tuple(sorted(ids_of(about)))) for ending in endings]
