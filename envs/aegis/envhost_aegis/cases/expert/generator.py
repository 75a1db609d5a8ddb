"""Combines enquiries into an `expert` case. The records shown at the start do not depend on the answer."""

import random
from dataclasses import replace

from envhost_aegis.cases.case import Case
from envhost_aegis.cases.expert.cash import cash
from envhost_aegis.cases.expert.enquiry import Enquiry, by_date
from envhost_aegis.cases.expert.notes import notes
from envhost_aegis.cases.expert.owners import owners
from envhost_aegis.cases.expert.sampler import ExpertSampler, Templates
from envhost_aegis.cases.expert.trips import trips
from envhost_aegis.cases.expert.wires import wires
from envhost_aegis.cases.facts import merge, sorted_facts
from envhost_aegis.cases.standard.parties import unlisted_party
from envhost_aegis.cases.vocabulary import words
from envhost_aegis.models import CaseFile
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world import regulations as regs
from envhost_aegis.world.expert_policy import POLICY
from envhost_aegis.world.records import Account, Stake, Transaction
from envhost_aegis.world.screening import Watchlist

COMBINATIONS = Templates(
    {
        "cash, wires and trips": ("cash", "wires", "trips"),
        "cash, wires and notes": ("cash", "wires", "notes"),
        "wires, trips and notes": ("wires", "trips", "notes"),
    },
    {
        "cash, trips and notes": ("cash", "trips", "notes"),
        "cash, wires, trips and notes": ("cash", "wires", "trips", "notes"),
    },
)
"""The payment enquiries that a case can contain. Every case also contains the ownership enquiry."""

MAX_LOOKUPS = 16
FLAG_CHANCE = 0.4
"""The chance that a case meets a FLAG clause.

About a third of the cases are also blocked. At these rates, neither a constant policy nor one that skips a kind of
look-up earns a positive mean reward.
"""

_RULES_SHOWN = 3


def make_expert_case(
    rng: random.Random, coins: random.Random, *, held_out: bool, user_list: Watchlist | None = None
) -> Case:
    """Generate one `expert` case.

    `rng` generates the records. `coins` decides which owners are listed and whether a FLAG clause is met, and so
    affects only the results of look-ups.
    """
    sampler = ExpertSampler(rng, user_list, held_out=held_out)
    customer = unlisted_party(sampler, "customer", person=False)
    ownership, stakes = owners(sampler, customer, coins)
    payments = _payments(sampler, customer.id, stakes)
    rng.shuffle(payments)
    enquiries, deciding = [ownership, *payments], payments[0]
    is_flagged, is_blocked = coins.random() < FLAG_CHANCE, ownership.answer.decision == "BLOCK"
    answer = ownership.answer if is_blocked else deciding.answer if is_flagged else Answer("APPROVE")
    cleared = [each for each in enquiries if not (is_blocked if each is ownership else is_flagged and each is deciding)]

    facts = sorted_facts(merge(part for each in enquiries for part in each.shown))
    lookup_results = {subject: lookup for each in enquiries for subject, lookup in each.lookup_results.items()}
    file = CaseFile(
        customer_id=customer.id,
        trusted_sources=tuple(sampler.trusted_sources),
        exchange_rates=sampler.rates,
        stakes=facts.stakes,
        related_accounts=tuple(sorted((a for each in enquiries for a in each.related_accounts), key=lambda a: a.id)),
        cash_reports=facts.cash_reports,
        notes=facts.notes,
        corrections=by_date(correction for each in enquiries for correction in each.corrections),
    )
    regulations = [*rng.sample(regs.DECIDING, _RULES_SHOWN), rng.choice(regs.NEVER_DECIDING)]
    rng.shuffle(regulations)
    age_days, product = rng.randint(120, 6000), rng.choice(words.PRODUCTS)
    # A spare look-up in half of the cases keeps the budget from giving away how many are needed.
    lookups = sum(each.leads for each in enquiries) + rng.randint(0, 1)
    return Case(
        account=Account(target_id=sampler.account, holder=customer.name, age_days=age_days, tier=product),
        customer=customer,
        facts=replace(facts, parties=(customer, *facts.parties)),
        holidays=tuple(sampler.holidays),
        regulations=tuple(regulations),
        policy=POLICY,
        lookups=lookups,
        watchlist=user_list or Watchlist(dict(facts.entries)),
        answer=replace(answer, scored_prefixes=("T-", "S-")),
        pivot=(ownership if is_blocked else deciding).template,
        near_misses=(*(each.near_miss for each in cleared), *(decoy for each in enquiries for decoy in each.decoys)),
        file=file,
        lookup_results={**lookup_results, **deciding.if_guilty} if is_flagged else lookup_results,
        templates=frozenset(sampler.templates),
    )


def _payments(sampler: ExpertSampler, customer: str, stakes: list[Stake]) -> list[Enquiry]:
    _, names = sampler.template(COMBINATIONS)
    enquiries = [make(sampler) for name, make in (("wires", wires), ("trips", trips)) if name in names]
    own_cash: list[Transaction] = []
    if "cash" in names:
        enquiry, own_cash = cash(sampler, customer, stakes)
        enquiries.append(enquiry)
    if "notes" in names:
        enquiries.append(notes(sampler, own_cash))
    return enquiries
