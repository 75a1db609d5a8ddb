"""The task `expert`: it is fair, its shape says nothing, and its test split is new."""

import dataclasses
import itertools
import random
import re
from collections import Counter
from datetime import date

import pytest

from envhost import play
from envhost.local import make_setup
from envhost_aegis.cases.expert import cash, generator, notes, owners, sampler, trips, wires
from envhost_aegis.cases.vocabulary.held_out import HELD_OUT
from envhost_aegis.cases.vocabulary.words import STANDARD
from envhost_aegis.episode.lookups import answer, make_request
from envhost_aegis.models import Action
from envhost_aegis.ofac import read_sdn
from envhost_aegis.policies.expert import Review
from envhost_aegis.policies.oracle import decide, lookups_needed
from envhost_aegis.presentation.text import amount, statement
from envhost_aegis.world.corrections import Precedence
from envhost_aegis.world.records import Correction, Stake
from envhost_aegis.world.rules import Holding, blocked_parties, business_day, owners_that_matter
from harness.tools import outside_data
from tests.aegis.desk import ENV, Desk, expert_case
from tests.aegis.test_released import OWN_LIST

TEMPLATES = [
    generator.COMBINATIONS,
    cash.ACCOUNTS,
    sampler.CALENDARS,
    sampler.CONFLICTS,
    notes.NOTES,
    owners.GRAPHS,
    trips.TRIPS,
    wires.WIRES,
]


def cases(count=60, held_out=True):
    return [expert_case(seed, held_out) for seed in range(count)]


def opened(case):
    return Desk.with_case("expert", case)


def with_every_lookup(case):
    """The case as an analyst with no budget would see it."""
    asked = (make_request(case, Action(action_type="REQUEST_INFO", target_id=each)) for each in case.lookup_results)
    return opened(case).seen.model_copy(update={"lookups": tuple(answer(case, each) for each in asked)})


@pytest.mark.parametrize(
    ("statements", "percent"),
    [
        ([], 10),
        (["branch 20"], 20),
        (["rumour 20"], 10),
        (["court 20", "branch 30"], 20),
        (["branch 20", "court 30"], 30),
        (["branch 20", "branch 30", "rumour 40"], 30),
        (["court 20", "court C-0"], 10),
        (["branch 20", "court C-0"], 20),
        (["branch 20", "court 30", "court C-1"], 20),
        (["court 20", "court 30", "court C-1"], 20),
    ],
)
def test_trust_prevails_over_date_and_only_its_source_withdraws_a_correction(statements, percent):
    corrections = []
    for number, (source, says) in enumerate(map(str.split, statements)):
        content = {"subject": says} if says.startswith("C-") else {"subject": "S-A", "field": "percent", "value": says}
        corrections.append(Correction(id=f"C-{number}", date=date(2024, 1, 1 + number), source=source, **content))
    stakes = [Stake(id=each, owner="X", company="Y", percent=10) for each in ("S-A", "S-B")]
    for order in itertools.permutations(corrections):
        assert [each.percent for each in Precedence(order, ["court", "branch"]).apply(stakes)] == [percent, 10]


def test_an_owner_that_does_not_matter_never_changes_the_outcome():
    rng, skipped = random.Random(0), 0
    for _ in range(200):
        holdings = [Holding(a, b, rng.randrange(0, 50_00, 5_00)) for b in "abc" for a in rng.sample("abcWXYZ", 3)]
        matter = set(owners_that_matter("a", holdings))
        skipped += bool(matter) and matter != {each.owner for each in holdings if each.owner.isupper()}
        for way in itertools.product((False, True), repeat=4):
            listed = set(itertools.compress("WXYZ", way))
            assert ("a" in blocked_parties(listed, holdings)) == ("a" in blocked_parties(listed & matter, holdings))
    assert skipped > 20


def assert_fair(case, rng):
    """Following every lead, in any order, fits the budget and earns full marks. The rest would add nothing."""
    desk = opened(case)
    while leads := list(Review(desk.seen, case.file).leads()):
        assert desk.seen.lookups_left
        assert desk.do("REQUEST_INFO", target_id=rng.choice(leads)).observation.feedback == ""
    assert case.lookups <= min(generator.MAX_LOOKUPS, len(case.lookup_results) - 4), (
        "the budget does not buy everything"
    )
    found = list(Review(desk.seen, case.file).findings())
    assert found == list(Review(with_every_lookup(case), case.file).findings())
    assert [each.action_type for each in found].count("FLAG") <= 1
    assert desk.do(**decide(desk.seen).model_dump()).reward == 1.0


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 180), marks=pytest.mark.slow)], ids=["first", "more"]
)
@pytest.mark.parametrize("held_out", [False, True])
def test_no_point_is_lost_by_bad_luck(seeds, held_out):
    for seed in seeds:
        assert_fair(expert_case(seed, held_out), random.Random(seed))


def test_every_rule_decides_some_cases():
    rules = {case.answer.rule.split()[-1] for case in cases() + cases(held_out=False) if case.answer.rule}
    assert rules == {"Rule", "1010.311", "1010.314", "1010.410", "1020.320"}


def test_what_is_first_shown_is_the_same_whatever_the_answer():
    decisions = Counter()
    for seed in range(6):
        versions = [expert_case(seed, coins=coins) for coins in range(6)]
        assert len({opened(case).seen.model_dump_json() for case in versions}) == 1
        decisions[len({case.answer.decision for case in versions})] += 1
    assert decisions[3] >= 3


def test_every_web_of_owners_is_about_as_likely_to_be_blocked():
    for case in cases(30):
        holdings = [each.holding for each in Review(opened(case).seen, case.file).stakes]
        ultimate = sorted({each.owner for each in holdings} - {each.company for each in holdings})
        ways = [itertools.compress(ultimate, way) for way in itertools.product((False, True), repeat=len(ultimate))]
        assert 0.3 < sum(case.customer.id in blocked_parties(way, holdings) for way in ways) / len(ways) < 0.38


def test_the_records_keep_the_promises_of_the_policy():
    for case in cases():
        seen = with_every_lookup(case)
        corrections = [*case.file.corrections, *(each for found in seen.lookups for each in found.corrections)]
        corrected = Precedence(corrections, case.file.trusted_sources).apply
        for found in seen.lookups:
            assert not any(
                each.subject in ENV.text(opened(case).seen) for each in found.corrections if found.transactions
            )
        for account in case.file.related_accounts:
            totals = Counter()
            for each in corrected(case.lookup_results[account.id].transactions):
                assert each.kind == account.kind
                totals[business_day(each.date, case.holidays)] += each.cents
            assert max(totals.values()) <= round(account.daily_limit * 100)
        held = Counter()
        for stake in corrected(case.file.stakes):
            held[stake.company] += stake.basis_points
        assert max(held.values()) <= 100_00


def test_the_text_and_the_view_hold_all_that_the_oracle_reads():
    for case in cases(15):
        seen, file = opened(case).review().seen, case.file
        found = {
            name: [each for lookup in seen.lookups for each in getattr(lookup, name)]
            for name in ("transactions", "corrections", "parties", "candidates", "notes", "wire_messages")
        }
        rows = [
            *(
                (each.id, each.date, amount(each), each.counterparty or "")
                for each in (*seen.transactions, *found["transactions"])
            ),
            *(
                (each.id, each.date, each.source, statement(each), each.value)
                for each in (*file.corrections, *found["corrections"])
            ),
            *((each.id, each.owner, f"{each.percent:g}%", each.company) for each in file.stakes),
            *((each.id, each.holder, f"{each.daily_limit:,.2f}") for each in file.related_accounts),
            *((each.id, each.business_day) for each in file.cash_reports),
            *((each.id, each.text, *each.about) for each in (*file.notes, *found["notes"])),
            *((each.id, each.country, each.birth_date or "") for each in found["parties"]),
            *((each.id, each.score, *each.birth_dates, *each.countries) for each in found["candidates"]),
            *((each.id, each.sender_address, each.sender_account) for each in found["wire_messages"]),
            *((currency, f"{rate:.2f}") for currency, rate in file.exchange_rates.items()),
            *((each,) for each in (*seen.bank_policy, *seen.bank_holidays, ", ".join(file.trusted_sources))),
        ]
        lines = ENV.text(seen).splitlines()
        view = [str(row) for each in ENV.view(seen) for row in getattr(each, "rows", [getattr(each, "text", "")])]
        for row in rows:
            assert any(all(str(cell) in line for cell in row) for line in lines), row
            assert any(all(str(cell) in line for cell in row) for line in view), row


def test_blocking_stakes_that_reach_half_are_proof_enough():
    case = next(case for case in cases() if case.answer.decision == "BLOCK" and case.answer.shorter_proofs)
    stakes = [each for each in Review(opened(case).seen, case.file).stakes if each.id in case.answer.evidence]
    for size in range(1, len(stakes) + 1):
        for part in itertools.combinations(stakes, size):
            outcome = opened(case).do(
                "BLOCK", regulation_citation="50% rule", evidence=[*(s.id for s in part), "C-ANY"]
            )
            assert (outcome.reward == 1.0) == (sum(each.basis_points for each in part) >= 50_00)


def test_a_lookup_is_named_by_its_id_alone():
    case = expert_case(0)
    target = next(lookups_needed(opened(case).seen)).target_id
    ways = [{"target_id": target}, {"target_id": f" {target.lower()}", "topic": "ownership"}, {"query": target}]
    [found] = {opened(case).do("REQUEST_INFO", **way).observation.lookups for way in ways}
    assert [each.id for each in found[0].parties] == [target]


@pytest.mark.parametrize("fields", [{}, {"topic": "ownership"}, {"target_id": "P-NONE"}])
def test_a_lookup_of_nothing_says_what_can_be_looked_up(fields):
    case = expert_case(0)
    seen = opened(case).do("REQUEST_INFO", **fields).observation
    assert "give an ultimate owner, another account, a wire or a staff note" in seen.feedback
    assert (seen.lookups, seen.lookups_left) == ((), case.lookups - 1)


def test_only_the_test_split_has_the_held_out_templates():
    standard, held_out = (
        {name for each in TEMPLATES for name in getattr(each, kind)} for kind in ("standard", "held_out")
    )
    assert {name for case in cases(held_out=False) for name in case.templates} == standard
    assert {name for case in cases() for name in case.templates} == standard | held_out
    assert all(case.templates & held_out for case in cases())


def test_the_splits_share_no_vocabulary():
    for field in dataclasses.fields(STANDARD):
        assert not set(getattr(STANDARD, field.name)) & set(getattr(HELD_OUT, field.name)), field.name
    for split, own, other in (
        ("train", STANDARD, HELD_OUT),
        ("validation", STANDARD, HELD_OUT),
        ("test", HELD_OUT, STANDARD),
    ):
        for case in ENV.scenario(make_setup(ENV, "expert", split=split, options={"cases": 3})).cases:
            assert set(case.file.trusted_sources) < set(own.record_sources)
            text = ENV.text(with_every_lookup(case))
            phrases = [*other.countries, *other.given_names, *itertools.chain(*other.purposes, *other.sources)]
            assert re.findall(rf"\b(?:{'|'.join(map(re.escape, phrases))})\b", text) == []


@pytest.mark.parametrize("published", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_owners_can_come_from_a_users_list(published):
    entries = read_sdn(outside_data("ofac")) if published else OWN_LIST
    options = {"sanctions_list": entries, "cases": 40 if published else 5}
    rollout = play(ENV, ENV.oracle(), "expert", split="test", options=options)
    assert rollout.score == 1.0
    names = {each.name for step in rollout.outcomes for found in step.observation.lookups for each in found.candidates}
    assert names and names <= {each["name"] for each in entries}
