"""Generates pairs of records about the 50 Percent Rule, which differ in one stake or in one owner's identity."""

from collections import Counter
from collections.abc import Sequence

from envhost_aegis.cases.facts import Facts, FactsPair, merge
from envhost_aegis.cases.sampler import Sampler
from envhost_aegis.cases.standard.parties import screened_party, unlisted_party
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import FileNote, Party, Stake
from envhost_aegis.world.regulations import FIFTY_PERCENT, LISTED_PARTY
from envhost_aegis.world.rules import BLOCKING_BASIS_POINTS, Holding, blocked_parties

_STEP = 10
"""Stakes are drawn in tenths of a percent."""


def direct_owner(sampler: Sampler, customer: Party) -> FactsPair:
    """One listed owner. The versions differ in whether the owner's stake reaches 50%."""
    owner = screened_party(sampler, "owner", "birth date")
    stake_id, owner_id = sampler.id("S"), owner.guilty.parties[0].id
    clean, guilty = (
        Facts(stakes=(Stake(id=stake_id, owner=owner_id, company=customer.id, percent=percent),))
        for percent in sampler.either_side(50, 40)
    )
    clearing_fact, fact = (ownership_fact([owner_id], each.stakes, customer.id) for each in (clean, guilty))
    answer = _answer(frozenset({stake_id}), owner.answer.evidence | {owner_id, customer.id}, fact)
    return FactsPair("stake", clean, guilty, answer, clearing_fact).plus(owner.guilty)


def owner_graph(sampler: Sampler, customer: Party) -> FactsPair:
    """Three ultimate owners and up to three holding companies. One or two owners are listed, and one is a namesake."""
    main, second, namesake = (screened_party(sampler, "owner") for _ in range(3))
    second_listed = sampler.chance(0.4)
    others = merge([second.guilty if second_listed else second.clean, namesake.clean])
    owners = [each.id for each in (*main.guilty.parties, *others.parties)]
    listed = owners[: 1 + second_listed]
    companies = tuple(unlisted_party(sampler, "owner", person=False) for _ in range(sampler.rng.randint(1, 3)))
    by_identity = sampler.chance(0.25)
    while True:
        graphs = _near_threshold(
            sampler,
            _random_graph(sampler, [customer.id, *(each.id for each in companies)], owners),
            listed,
            customer.id,
        )
        if graphs and not (by_identity and customer.id in blocked_parties(listed[1:], graphs[1])):
            break
    ids = [sampler.id("S") for _ in graphs[1]]
    under, over = (Facts(stakes=_stakes(ids, graph)) for graph in graphs)
    blocked = blocked_parties(listed, graphs[1])
    held = [stake for stake in over.stakes if stake.owner in blocked]
    direct = frozenset(stake.id for stake in held if stake.company == customer.id)
    entries = main.answer.evidence | (second.answer.evidence if second_listed else frozenset())
    fact = ownership_fact(listed, over.stakes, customer.id)
    answer = _answer(direct, (entries | blocked | {stake.id for stake in held}) - direct, fact)
    if by_identity:
        clearing_fact = f"{main.clearing_fact} So {ownership_fact(listed[1:], over.stakes, customer.id)}"
    else:
        clearing_fact = ownership_fact(listed, under.stakes, customer.id)
    clean = merge([main.clean, over] if by_identity else [main.guilty, under])
    pivot = f"owner's {main.pivot}" if by_identity else "stake"
    pair = FactsPair(pivot, clean, merge([main.guilty, over]), answer, clearing_fact)
    control = FileNote(
        id=sampler.id("N"), text=f"Onboarding: {sampler.rng.choice(owners)} directs the company's affairs."
    )
    return pair.plus(merge([others, Facts(parties=companies, notes=(control,))]))


def ownership_fact(listed: Sequence[str], stakes: Sequence[Stake], customer: str) -> str:
    """Return the feedback that says who is listed, and how much of each company the blocked parties hold."""
    if not listed:
        return "no owner is listed."
    blocked = blocked_parties(listed, [each.holding for each in stakes])
    held = Counter({customer: 0})
    for stake in stakes:
        if stake.owner in blocked and stake.owner != customer and stake.percent:
            held[stake.company] += stake.basis_points
    shares = [
        f"{points / 100:g}% of {'the customer' if company == customer else company}"
        f" ({'blocked' if company in blocked else 'under 50%'})"
        for company, points in reversed(held.items())
    ]
    who = f"{', '.join(sorted(listed))} {'are' if listed[1:] else 'is'} listed"
    return f"{who}, and blocked parties hold {', '.join(shares)}."


def _answer(evidence: frozenset[str], related_ids: frozenset[str], fact: str) -> Answer:
    return Answer("BLOCK", FIFTY_PERCENT.citation, evidence, frozenset({LISTED_PARTY.citation}), related_ids, fact)


def _stakes(ids: Sequence[str], graph: Sequence[Holding]) -> tuple[Stake, ...]:
    return tuple(
        Stake(id=stake_id, owner=each.owner, company=each.company, percent=each.basis_points / 100)
        for stake_id, each in zip(ids, graph, strict=True)
    )


def _random_graph(sampler: Sampler, companies: Sequence[str], owners: Sequence[str]) -> list[Holding]:
    """Generate stakes that connect every party to the first company. The last owner holds a direct stake in it."""
    pick = sampler.rng.choice
    links = [(company, pick(companies[:index])) for index, company in enumerate(companies) if index]
    links += [(pick(owners[:2]), company) for company in companies[1:]]
    links += [(owner, pick(companies)) for owner in owners]
    links.append((owners[-1], companies[0]))
    if sampler.chance(0.4):
        above, below = links[0]
        links.append((below, above))
    graph = []
    for company in companies:
        holders = list(dict.fromkeys(owner for owner, owned in links if owned == company))
        cuts = [0, *sorted(sampler.rng.sample(range(2, 100), len(holders) - 1)), 100]
        for index, owner in enumerate(holders):
            share = (cuts[index + 1] - cuts[index]) * sampler.rng.randint(7, 10)
            graph.append(Holding(owner, company, share * _STEP))
    return graph


def _near_threshold(
    sampler: Sampler, graph: list[Holding], listed: Sequence[str], customer: str
) -> list[list[Holding]]:
    """Return two copies of the graph, in which one stake is just too small and just large enough to block.

    The result is empty if the randomly chosen stake cannot decide whether the customer is blocked.
    """
    index = sampler.rng.randrange(len(graph))
    stake, rest = graph[index], graph[:index] + graph[index + 1 :]
    blocked = blocked_parties(listed, rest)
    beside = [each for each in rest if each.company == stake.company]
    needed = BLOCKING_BASIS_POINTS - sum(each.basis_points for each in beside if each.owner in blocked)
    room = 100_00 - sum(each.basis_points for each in beside) - needed
    reach = min(needed - _STEP, room, 15_00) // _STEP
    if customer in blocked or reach < 1:
        return []
    graphs = [
        [*graph[:index], stake._replace(basis_points=size * _STEP), *graph[index + 1 :]]
        for size in sampler.either_side(needed // _STEP, reach)
    ]
    return graphs if customer in blocked_parties(listed, graphs[1]) else []
