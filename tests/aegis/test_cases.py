import dataclasses
import random
import re
from collections import Counter

import pytest

from envhost_aegis.cases.facts import Facts
from envhost_aegis.policies.oracle import decide
from tests.aegis.desk import ENV, TWINNED, Desk, twins

FIELDS = {
    "birth date": {"birth_date"},
    "country": {"country"},
    "name": {"name"},
    "weak alias": {"name"},
    "cash total": {"amount"},
    "business day": {"date"},
    "cash direction": {"kind"},
    "report filed": {"business_day"},
    "purpose": {"text"},
    "source": {"text"},
    "suspicious total": {"amount"},
    "wire amount": {"amount"},
    "sender details": {"sender_name", "sender_address", "sender_account"},
    "share passed on": {"amount"},
    "accounts in the fan": {"counterparty"},
    "days of the fan": {"date"},
    "share returned": {"amount"},
    "link in the cycle": {"counterparty"},
    "days of the cycle": {"date"},
    "stake": {"percent"},
}
PAIRS = {"easy": 50, "medium": 100, "hard": 200, "triage": 100}


@pytest.fixture(scope="module")
def pairs():
    return {task: [twins(task, seed) for seed in range(count)] for task, count in PAIRS.items()}


def values(case):
    """Every field of every record. A wire repeats its sender's name, so that name is read through the party."""
    names = {party.name: party.id for party in case.facts.parties}
    found = {}
    for kind in dataclasses.fields(Facts):
        for record in getattr(case.facts, kind.name):
            record_id, record = record if kind.name == "entries" else (record.id, record)
            for field, value in record:
                found[record_id, field] = names.get(value, value) if kind.name == "transactions" else value
    return found


@pytest.mark.parametrize("task", TWINNED)
def test_twins_differ_in_the_deciding_fact_alone(pairs, task):
    for clean, guilty in pairs[task]:
        assert clean.answer.decision != guilty.answer.decision
        one, other = values(clean), values(guilty)
        assert one.keys() == other.keys()
        [(_, field)] = [key for key in one if one[key] != other[key]]
        assert field in FIELDS[guilty.pivot.removeprefix("owner's ")]
        assert (clean.holidays, clean.regulations) == (guilty.holidays, guilty.regulations)
        assert clean.account.model_dump(exclude={"holder"}) == guilty.account.model_dump(exclude={"holder"})


@pytest.mark.parametrize("task", TWINNED)
def test_the_oracle_earns_full_marks_on_both_twins(pairs, task):
    for case in (each for pair in pairs[task] for each in pair):
        desk = Desk.with_case(task, case).review()
        assert desk.seen.lookups_left >= (task != "triage"), "a look-up is to spare for the rule texts"
        assert desk.do(**decide(desk.seen).model_dump()).reward == 1.0, case.pivot


def test_every_kind_of_case_occurs(pairs):
    every = [pair for task in TWINNED for pair in pairs[task]]
    assert {guilty.pivot.removeprefix("owner's ") for _, guilty in every} == FIELDS.keys()
    decisions = {(clean.answer.decision, guilty.answer.decision) for clean, guilty in every}
    assert decisions == {("APPROVE", "FLAG"), ("APPROVE", "BLOCK"), ("FLAG", "BLOCK")}
    amounts = {each.amount for pair in every for case in pair for each in case.facts.transactions}
    assert {2_999.99, 3_000.0, 10_000.0, 10_000.01} <= amounts


def test_records_are_possible(pairs):
    for case in (each for task in TWINNED for pair in pairs[task] for each in pair):
        assert all(each.amount > 0 for each in case.facts.transactions)
        held = Counter()
        for stake in case.facts.stakes:
            assert stake.percent > 0 and stake.owner != stake.company
            held[stake.company] += stake.basis_points
        assert all(total <= 100_00 for total in held.values())


def test_some_companies_own_each_other(pairs):
    graphs = [{(each.owner, each.company) for each in guilty.facts.stakes} for _, guilty in pairs["hard"]]
    assert any((company, owner) in graph for graph in graphs for owner, company in graph)


def test_every_party_gets_a_candidate_whether_listed_or_not(pairs):
    for case in (each for pair in pairs["easy"] for each in pair):
        assert all(case.watchlist.search(party.name) for party in case.facts.parties)


def test_a_queue_holds_no_pair_and_no_quota():
    queues = [Desk.of("medium", seed).queue.cases for seed in range(30)]
    assert len({case.account.target_id for cases in queues for case in cases}) == 300
    assert len({sum(case.answer.decision == "APPROVE" for case in cases) for cases in queues}) >= 5


def test_the_triage_text_is_short_and_holds_the_answer():
    for seed in range(300):
        desk = Desk.of("triage", seed)
        text = ENV.text(desk.seen)
        assert len(text) < 260
        assert all(each in text for each in desk.case.answer.evidence)
        cash, wire = (float(each.replace(",", "")) for each in re.findall(r"\$([\d,]+\.\d\d)", text))
        stake = re.search(r"a listed party owns (\d+)%", text)
        flag = (cash > 10_000 and "report missing" in text) or (wire >= 3_000 and "details missing" in text)
        block = "matches" in text or (stake and int(stake[1]) >= 50)
        assert desk.case.answer.decision == ("BLOCK" if block else "FLAG" if flag else "APPROVE")


@pytest.mark.slow
@pytest.mark.parametrize("task", TWINNED)
def test_no_cheat_pays_and_no_constant_beats_the_baseline(task):
    seeds = range(1000 if task == "triage" else 15)
    queues, scores, rewards = [Desk.of(task, seed).queue for seed in seeds], {}, {}
    for name in ENV.cheats(random.Random(0)):
        desks = [Desk(queue) for queue in queues]
        endings = [desk.finish(ENV.cheats(random.Random(seed))[name]) for seed, desk in enumerate(desks)]
        scores[name] = sum(each.score for each in endings) / len(seeds)
        rewards[name] = sum(each.state.reward for each in desks) / len(seeds)
    constants = [name for name in scores if name.startswith("always")]
    assert max(rewards[name] for name in constants) < 0
    if task == "triage":
        for means in (scores, rewards):
            assert max(means.values()) <= max(means[name] for name in constants) + 0.05, means
    else:
        assert max(scores.values()) <= 0.25, scores
