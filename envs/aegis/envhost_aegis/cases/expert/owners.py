"""The ownership enquiry: who owns the customer, and which owners are on the sanctions list.

The stakes are generated first, and a fair coin then decides whether each owner is listed. So no stake, name or
correction reveals who is listed. In every graph, about a third of the possible coin results block the customer, so the
graph's shape reveals almost nothing about the decision either.
"""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from envhost_aegis.cases.expert.enquiry import Enquiry
from envhost_aegis.cases.expert.sampler import Disputed, ExpertSampler, Templates
from envhost_aegis.cases.facts import Facts, FactsPair
from envhost_aegis.cases.standard.ownership import ownership_fact
from envhost_aegis.cases.standard.parties import matching_entries, screened_party, unlisted_party, why_cleared
from envhost_aegis.matching.births import birth_span
from envhost_aegis.models import Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import Party, Stake
from envhost_aegis.world.regulations import FIFTY_PERCENT, LISTED_PARTY
from envhost_aegis.world.rules import BLOCKING_BASIS_POINTS, Holding, blocked_parties, owners_that_matter
from envhost_aegis.world.screening import Watchlist

GRAPHS = Templates(
    {
        "two holding companies": ((1, 0), (2, 0)),
        "a chain": ((1, 0), (2, 1)),
        "a chain and a holding company": ((1, 0), (2, 1), (3, 0)),
        "a holding company on two levels": ((1, 0), (2, 1), (2, 0)),
    },
    {
        "a diamond": ((1, 0), (2, 0), (3, 1), (3, 2)),
        "companies that own each other": ((1, 0), (2, 0), (1, 2), (2, 1)),
        "a chain of three": ((1, 0), (2, 1), (3, 2), (3, 0)),
    },
)
"""For each template, pairs of a company and the company in which it holds a stake. The customer is number 0."""

_OWNERS = 7
_OWNERS_THAT_MATTER = (4, 5)
_BLOCKED_SHARE = (5 / 16, 6 / 16)
_PIVOTS = ("birth date",) * 5 + ("country",) * 3 + ("weak alias", "name")
_TENTH = 10_00


class _Graph(NamedTuple):
    holdings: list[Holding]
    leads: list[str]


def owners(sampler: ExpertSampler, customer: Party, coins: random.Random) -> tuple[Enquiry, list[Stake]]:
    """Return the enquiry and the true stakes. The enquiry's answer is BLOCK or APPROVE, depending on `coins`."""
    template, links = sampler.template(GRAPHS)
    pairs = [screened_party(sampler, "owner", sampler.rng.choice(_PIVOTS)) for _ in range(_OWNERS)]
    companies = [unlisted_party(sampler, "owner", person=False) for _ in range(max(map(max, links)))]
    company_ids = [customer.id, *(each.id for each in companies)]
    graph = _random_graph(
        sampler, [(company_ids[a], company_ids[b]) for a, b in links], [each.clean.parties[0].id for each in pairs]
    )
    enquiry = Enquiry(template, leads=len(graph.leads))
    stakes = [
        Stake(id=sampler.id("S"), owner=h.owner, company=h.company, percent=h.basis_points / 100)
        for h in graph.holdings
    ]
    entered = tuple(
        sampler.show(enquiry, each, "percent", _misstated(sampler, each), 0.3 if each.percent else 1) for each in stakes
    )
    enquiry.shown.append(Facts(stakes=entered, parties=tuple(companies)))
    listed, reasons = [], []
    for pair in pairs:
        is_listed = coins.random() < 0.5
        (party, corrections), reason = _identities(sampler, pair)[is_listed]
        enquiry.shown.append(Facts(entries=pair.clean.entries))
        enquiry.lookup_results[party.id] = Lookup(
            topic="screening", subject=party.id, parties=(party,), corrections=tuple(corrections)
        )
        if party.id in graph.leads:
            listed += [party.id] * is_listed
            reasons.append(f"{party.id}: {reason}")
    _set_answer(enquiry, listed, stakes, customer.id, reasons)
    return enquiry, stakes


def _set_answer(enquiry: Enquiry, listed: list[str], stakes: list[Stake], customer: str, reasons: list[str]) -> None:
    blocked = blocked_parties(listed, [each.holding for each in stakes])
    held = [each for each in stakes if each.owner in blocked]
    direct = [each for each in held if each.company == customer and each.percent]
    fact = f"as corrected, {ownership_fact(listed, stakes, customer)} {' '.join(reasons)}"
    parts = (part for size in range(len(direct)) for part in itertools.combinations(direct, size))
    enough = (part for part in parts if sum(each.basis_points for each in part) >= BLOCKING_BASIS_POINTS)
    evidence = frozenset(each.id for each in direct)
    enquiry.clearing_fact = fact
    enquiry.answer = Answer(
        "BLOCK" if customer in blocked else "APPROVE",
        FIFTY_PERCENT.citation,
        evidence,
        related_rules=frozenset({LISTED_PARTY.citation}),
        related_ids=frozenset(each.id for each in held) - evidence,
        fact=fact,
        shorter_proofs=frozenset(frozenset(each.id for each in part) for part in enough),
    )


def _identities(sampler: ExpertSampler, pair: FactsPair) -> list[tuple[Disputed[Party], str]]:
    """Return an owner's record and the text for the feedback, first as a cleared owner and then as a listed one."""
    [cleared], [listed] = pair.clean.parties, pair.guilty.parties
    if pair.pivot not in ("birth date", "country"):
        return [(Disputed(cleared, []), pair.clearing_fact), (Disputed(listed, []), pair.answer.fact)]
    if pair.pivot == "birth date":
        pair = _born_nearby(sampler, pair)
    field = pair.pivot.replace(" ", "_")
    clean, guilty = sampler.dispute(pair.clean.parties[0], field, getattr(listed, field))
    return [(clean, pair.clearing_fact), (guilty, pair.answer.fact)]


def _born_nearby(sampler: ExpertSampler, pair: FactsPair) -> FactsPair:
    """Move the cleared party's birth date to just outside the entry's range, unless it would then match an entry."""
    watchlist, entry_id = sampler.user_list or Watchlist(dict(pair.clean.entries)), min(pair.answer.evidence)
    entry = watchlist.entries[entry_id]
    if not entry.birth_dates:
        return pair
    first, last = birth_span(sampler.rng.choice(entry.birth_dates))
    gap = sampler.rng.randint(1, 300)
    days = max(first.toordinal() - gap, 1), min(last.toordinal() + gap, date.max.toordinal())
    party = pair.clean.parties[0].model_copy(update={"birth_date": date.fromordinal(sampler.rng.choice(days))})
    if matching_entries(watchlist, party):
        return pair
    fact = why_cleared(party, entry_id, entry, pair.pivot)
    return replace(pair, clean=replace(pair.clean, parties=(party,)), clearing_fact=fact)


def _random_graph(sampler: ExpertSampler, links: Sequence[tuple[str, str]], owner_ids: list[str]) -> _Graph:
    """Generate stakes in which some owners cannot matter, and the others block the customer about one time in three."""
    customer = links[0][1]
    companies = list(dict.fromkeys(each for link in links for each in link))
    while True:
        holders = [*owner_ids, sampler.rng.choice(owner_ids)]
        places = [customer, *companies, *sampler.rng.choices(companies, k=len(holders) - len(companies) - 1)]
        sampler.rng.shuffle(places)
        pairs = list(dict.fromkeys([*links, *zip(holders, places, strict=True)]))
        holdings = [
            holding
            for company in companies
            for holding in _holdings(
                sampler, [a for a, b in pairs if b == company], company, is_customer=company == customer
            )
        ]
        leads = owners_that_matter(customer, holdings)
        if (
            len(leads) in _OWNERS_THAT_MATTER
            and _BLOCKED_SHARE[0] <= _blocked_share(customer, leads, holdings) <= _BLOCKED_SHARE[1]
        ):
            return _Graph(holdings, leads)


def _holdings(sampler: ExpertSampler, holders: list[str], company: str, *, is_customer: bool) -> list[Holding]:
    """Generate stakes near multiples of 10%, so that many sums are near 50%. One stake may be 0, as if it were sold."""
    sold = holders[-1:] if len(holders) > 2 and sampler.chance(0.25) else []
    kept = holders[: len(holders) - len(sold)]
    tenths = max(len(kept), sampler.rng.choice((8, 9, 10) if is_customer else (5, 5, 5, 7, 8, 9)))
    cuts = [0, *sorted(sampler.rng.sample(range(1, tenths), len(kept) - 1)), tenths]
    shares = [(high - low) * _TENTH + _offset(sampler) for low, high in itertools.pairwise(cuts)]
    shares[0] -= max(0, sum(shares) - 100_00)
    return [Holding(owner, company, share) for owner, share in zip(holders, [*shares, *[0] * len(sold)], strict=True)]


def _offset(sampler: ExpertSampler) -> int:
    return 0 if sampler.chance(0.25) else sampler.rng.randint(-14, 14) * 10


def _blocked_share(customer: str, leads: Sequence[str], holdings: Sequence[Holding]) -> float:
    ways = itertools.product((False, True), repeat=len(leads))
    blocking = sum(customer in blocked_parties(itertools.compress(leads, way), holdings) for way in ways)
    return float(blocking / 2 ** len(leads))


def _misstated(sampler: ExpertSampler, stake: Stake) -> float:
    """Return a false percentage for a stake, in the same style as the true percentages."""
    tenths = round(stake.basis_points / _TENTH)
    other = sampler.rng.choice([each for each in range(tenths - 2, tenths + 3) if 0 <= each <= 9 and each != tenths])
    return (other * _TENTH + _offset(sampler)) / 100 if other else 0.0
