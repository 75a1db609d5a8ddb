"""Combines pairs of records into a case.

A case has two versions, called twins. One pair of records decides between them, and all other pairs appear in their
clean versions, as near misses. Everything is sampled before a twin is chosen, so the twins differ only in the deciding
fact.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from envhost_aegis.cases.case import Case
from envhost_aegis.cases.facts import Facts, FactsPair, merge, sorted_facts
from envhost_aegis.cases.sampler import Sampler
from envhost_aegis.cases.standard import cash, ownership, parties, transfers
from envhost_aegis.cases.vocabulary import words
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world import bank_policy as policy
from envhost_aegis.world import regulations as regs
from envhost_aegis.world.records import Account, Regulation
from envhost_aegis.world.screening import Watchlist

APPROVE = Answer("APPROVE")


@dataclass(frozen=True)
class _Composition:
    """The parts of a case.

    Attributes:
        deciding: The pair whose version decides the case.
        cleared: The pairs that appear in their clean versions.
        around: All other records.
        otherwise: The correct answer if the deciding pair is clean.
    """

    deciding: FactsPair
    cleared: list[FactsPair]
    around: list[Facts]
    otherwise: Answer = APPROVE


@dataclass(frozen=True)
class TaskSpec:
    """How a task's cases are generated and presented. If `lookups` is 0, all records are shown at the start."""

    compose: Callable[[Sampler], _Composition]
    lookups: int
    policy: tuple[str, ...]
    rules: tuple[Regulation, ...]
    rules_shown: int


def _choose(sampler: Sampler, pairs: Sequence[FactsPair], *background: Facts) -> _Composition:
    deciding = sampler.rng.choice(pairs)
    return _Composition(deciding, [each for each in pairs if each is not deciding], list(background))


def _everyday(sampler: Sampler) -> Facts:
    """Return ordinary transactions that are never evidence, although some are of kinds that can be."""
    monday = sampler.fortnight()
    days = [monday + timedelta(each) for each in sampler.rng.sample((2, 3, 4, 7, 8), 5)]
    transactions = [
        sampler.transaction("card", days[0], sampler.cents(5, 900), counterparty=sampler.word()),
        sampler.transaction(sampler.rng.choice(("cash_in", "cash_out")), days[1], sampler.cents(100, 10_000)),
        sampler.transaction("check_in", days[2], sampler.cents(500, 30_000), counterparty=sampler.company_name()),
        sampler.transaction("transfer_in", days[3], sampler.cents(100, 5_000), counterparty=sampler.id("A")),
        sampler.transaction("cash_in", days[4], sampler.cents(100, 10_000), account=sampler.second_account),
    ]
    return Facts(tuple(transactions[: sampler.rng.randint(2, 5)]))


def _counterparty(sampler: Sampler) -> FactsPair:
    """Return a screened party together with a wire from that party."""
    pair = parties.screened_party(sampler, "counterparty")
    wire = sampler.wire(sampler.fortnight() + timedelta(sampler.rng.randrange(5)), sampler.cents(500, 40_000), "")

    def with_wire(facts: Facts) -> Facts:
        name = facts.parties[0].name
        return replace(facts, transactions=(wire.model_copy(update={"counterparty": name, "sender_name": name}),))

    answer = replace(pair.answer, related_ids=pair.answer.related_ids | {wire.id})
    return replace(pair, clean=with_wire(pair.clean), guilty=with_wire(pair.guilty), answer=answer)


def _easy(sampler: Sampler) -> _Composition:
    counterparties = [_counterparty(sampler) for _ in range(sampler.rng.randint(1, 2))]
    return _choose(sampler, [parties.screened_party(sampler, "customer"), *counterparties], _everyday(sampler))


def _medium(sampler: Sampler) -> _Composition:
    customer = parties.unlisted_party(sampler, "customer", person=sampler.chance(0.5))
    pairs = [cash.split_cash(sampler), cash.limited_cash(sampler)]
    if sampler.chance(0.7):
        pairs.append(sampler.rng.choice((cash.explained_checks, cash.split_cash))(sampler))
    return _choose(sampler, pairs, Facts(parties=(customer,)), _everyday(sampler))


def _hard(sampler: Sampler) -> _Composition:
    customer = parties.unlisted_party(sampler, "customer", person=False)
    background = [Facts(parties=(customer,)), _everyday(sampler)]
    owners = ownership.owner_graph(sampler, customer)
    payments = [
        transfers.incomplete_wire(sampler, by_amount=0.5),
        sampler.rng.choice((transfers.fan, transfers.fan, transfers.round_trip))(sampler),
        sampler.rng.choice((cash.split_cash, cash.limited_cash, cash.explained_checks))(sampler),
    ]
    payment_decides = sampler.chance(0.6)
    rest = _choose(sampler, payments, *background)
    if payment_decides:
        return _Composition(rest.deciding, [owners, *rest.cleared], background)
    if sampler.chance(0.25):
        return _Composition(owners, rest.cleared, [*background, rest.deciding.guilty], rest.deciding.answer)
    return _Composition(owners, [*rest.cleared, rest.deciding], background)


def _triage(sampler: Sampler) -> _Composition:
    """Give every case a list hit, cash and a wire, so that its layout does not reveal which rule to cite."""
    if sampler.chance(0.75):
        party = parties.screened_party(sampler, "customer", "birth date")
    else:
        customer = parties.unlisted_party(sampler, "customer", person=False)
        party = ownership.direct_owner(sampler, customer).plus(Facts(parties=(customer,)))
    return _choose(
        sampler, [party, cash.single_cash(sampler, by_amount=0.15), transfers.incomplete_wire(sampler, by_amount=0.15)]
    )


TASK_SPECS = {
    "easy": TaskSpec(
        _easy,
        lookups=5,
        policy=(policy.SCREEN_PARTIES, policy.MATCHING, policy.MEMOS),
        rules=(regs.LISTED_PARTY, regs.WEAK_ALIAS, regs.FIFTY_PERCENT),
        rules_shown=3,
    ),
    "medium": TaskSpec(
        _medium,
        lookups=3,
        policy=(policy.CASH, policy.STATEMENTS, policy.MEMOS),
        rules=(regs.CASH_REPORT, regs.STRUCTURING, regs.SUSPICIOUS_ACTIVITY),
        rules_shown=3,
    ),
    "hard": TaskSpec(
        _hard,
        lookups=8,
        policy=(
            policy.OWNERSHIP,
            policy.MATCHING,
            policy.WIRES,
            policy.FLOWS,
            policy.CASH,
            policy.STATEMENTS,
            policy.MEMOS,
        ),
        rules=regs.DECIDING,
        rules_shown=4,
    ),
    "triage": TaskSpec(
        _triage,
        lookups=0,
        policy=(policy.TRIAGE, policy.MATCHING, policy.MEMOS),
        rules=(regs.LISTED_PARTY, regs.FIFTY_PERCENT, regs.CASH_REPORT, regs.FUNDS_TRANSFER),
        rules_shown=4,
    ),
}


def make_case(spec: TaskSpec, rng: random.Random, *, guilty: bool, user_list: Watchlist | None = None) -> Case:
    """Generate a case. The same state of `rng` with the opposite value of `guilty` generates its twin."""
    sampler = Sampler(rng, user_list)
    parts = spec.compose(sampler)
    regulations = [*rng.sample(spec.rules, spec.rules_shown), rng.choice(regs.NEVER_DECIDING)]
    rng.shuffle(regulations)
    cleared = parts.cleared if guilty else [parts.deciding, *parts.cleared]
    findings = [parts.deciding.guilty] if guilty else []
    facts = sorted_facts(merge([*findings, *(each.clean for each in cleared), *parts.around]))
    customer = next(each for each in facts.parties if each.role == "customer")
    account = Account(
        target_id=sampler.account,
        holder=customer.name,
        age_days=rng.randint(120, 6000),
        tier=rng.choice(words.PRODUCTS),
    )
    answer = parts.deciding.answer if guilty else parts.otherwise
    return Case(
        account=account,
        customer=customer,
        facts=facts,
        holidays=tuple(sorted(sampler.holidays)),
        regulations=tuple(regulations),
        policy=spec.policy,
        lookups=spec.lookups,
        watchlist=user_list or Watchlist(dict(facts.entries)),
        answer=replace(answer, related_ids=answer.related_ids | {account.target_id, customer.id}),
        pivot=parts.deciding.pivot,
        near_misses=tuple(each.near_miss for each in cleared),
    )
