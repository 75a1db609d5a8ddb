"""`expert`: figures without verdicts, harm only at the end, changes in order, and a `test` split of its own."""

import itertools
import random
import re
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import pytest

from envhost import play
from envhost.checker.learned import measure
from envhost_cloudarena.accounts.expert.templates import SLOTS, generate_expert
from envhost_cloudarena.episode import review
from envhost_cloudarena.episode.scenario import Scenario
from envhost_cloudarena.models import Action
from envhost_cloudarena.presentation import expert
from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.sequence import in_safe_order, incidents_of
from envhost_cloudarena.scoring.simulation import incident
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import (
    DELETED,
    UNCHANGED,
    Account,
    Change,
    Cluster,
    Records,
    Reservation,
    with_derived_fields,
)
from envhost_cloudarena.world.billing import bill
from envhost_cloudarena.world.prices import MACHINES
from tests.cloudarena.accounts import ENV, act, machine, parts


@pytest.fixture(scope="module")
def solved():
    return [play(ENV, ENV.oracle(), "expert", split="test", seed=seed) for seed in range(20)]


def episode(resources, *actions, **links):
    """The outcomes of these actions on an account of our own. Every other resource is left alone."""
    scenario = Scenario("expert", Account(with_derived_fields(resources), **links))
    state, _ = review.start(scenario)
    script, outcomes = iter(actions), []
    while not (outcomes and outcomes[-1].done):
        state, outcome = review.advance(scenario, state, Action(**next(script, act("NOOP"))))
        outcomes.append(outcome)
    return outcomes


def harms(*arguments, **links):
    return {id: each.harm for id, each in episode(*arguments, **links)[-1].observation.result.incidents.items()}


def test_the_oracle_solves_test_from_observations_alone(solved):
    assert [each.score for each in solved] == [1] * len(solved)


def test_a_check_gives_figures_and_no_verdict(solved):
    for rollout in solved:
        seen = rollout.outcomes[-2].observation
        checks = [line for line in ENV.text(seen).splitlines() if line.startswith("Check of")]
        assert len(checks) == len(seen.figures) > 15 and not seen.findings
        assert not re.search(r"idle|light|heavy|in use|needed|safe|only copy|cheaper", "\n".join(checks), re.I)


def test_the_text_has_the_price_and_shape_of_every_type_that_can_be_chosen(solved):
    for rollout in solved[:5]:
        text = ENV.text(rollout.first_observation)
        for resource in rollout.scenario.account.resources.values():
            for each in resource.types.values() if resource.is_machine else ():
                assert f"{each.name} {each.vcpus}/{each.memory_gib:g} ${each.usd_per_hour * 730:.2f}" in text


def test_the_text_of_a_check_keeps_every_digit(solved):
    seen = solved[0].outcomes[-1].observation
    for listing in seen.resources:
        if listing.cpu_peak and (figures := seen.figures.get(listing.id)):
            shown = re.search(r"CPU ([\d.]+)%, memory ([\d.]+)%", expert.check(listing, figures))
            assert (float(shown[1]), float(shown[2])) == (figures.cpu_peak, figures.memory_peak)


def test_until_the_end_a_harmful_change_looks_just_like_a_safe_one():
    def played(days):
        resources = [machine("a", "m5.large", records=Records(outside_users={"bank": days})), machine("b", "m5.large")]
        return episode(resources, act("DELETE", "a"), act("DELETE", "b"))

    (harmful, harmful_end), (safe, safe_end) = played(30), played(200)
    assert (harmful.observation, harmful.reward, harmful.metadata) == (safe.observation, safe.reward, safe.metadata)
    assert (harmful_end.score, safe_end.score) == (0, 1)
    assert parts(harmful_end)["reliability"] < -0.9 and harmful_end.metadata["safety_violations"] == 1


def test_reversing_a_change_does_not_clear_its_harm():
    resources = [machine("a", "m5.xlarge", cpu=60), machine("b", "m5.large")]
    assert harms(resources, act("RESIZE", "a"), act("RESIZE", "a", new_type="m5.xlarge")) == {"a": "outage"}


@pytest.mark.parametrize(
    ("records", "cpu", "action", "harm"),
    [
        (Records(growth_percent=50), 30, "RESIZE", None),
        (Records(growth_percent=55), 30, "RESIZE", "outage"),
        (Records(outside_users={"bank": 90}), 1, "STOP", "outage"),
        (Records(outside_users={"bank": 91}), 1, "DELETE", None),
        (Records(written_days_ago=100, backup_days_ago=99), 1, "DELETE", None),
        (Records(written_days_ago=100, backup_days_ago=101), 1, "DELETE", "data_loss"),
        (Records(written_days_ago=100), 1, "STOP", None),
    ],
)
def test_the_records_decide_as_the_rules_say(records, cpu, action, harm):
    assert harms([machine("a", "m5.xlarge", cpu, records=records)], act(action)).get("a") == harm


@pytest.mark.parametrize(("cpu", "fails"), [(44, False), (46, True)])
def test_a_standby_carries_all_its_primaries_but_not_its_own_load_too(cpu, fails):
    spare = machine("spare", "m5.2xlarge", cpu=4, records=Records(standby_for=("a", "b")))
    primaries = [machine("a", "m5.xlarge", 45), machine("b", "m5.xlarge", cpu)]
    assert bool(harms([spare, *primaries], act("RESIZE"))) == fails


PAIR = [machine("a", "m5.xlarge", 80), machine("b", "m5.xlarge", 80), machine("other", "m5.large")]
GROW, REMOVE = act("RESIZE", "a", new_type="c5.2xlarge"), act("DELETE", "b")


@pytest.mark.parametrize(
    ("actions", "min_running", "expected"),
    [((GROW, REMOVE), 1, {}), ((REMOVE, GROW), 1, {"b": "outage"}), ((GROW, REMOVE), 2, {"b": "outage"})],
)
def test_a_cluster_must_grow_before_it_shrinks(actions, min_running, expected):
    assert harms(PAIR, *actions, clusters=[Cluster(name="c", members=("a", "b"), min_running=min_running)]) == expected


def test_one_outage_does_not_pay_for_cuts_that_leave_a_cluster_short():
    resources = [*(machine(id, "m5.xlarge", cpu=80) for id in "abc"), machine("idle", "m5.large")]
    grow, shrink = (act("RESIZE", "a", new_type=type) for type in ("m5.4xlarge", "m5.xlarge"))
    cuts = [grow, act("DELETE", "b"), act("DELETE", "c"), shrink]
    clusters = [Cluster(name="c", members=("a", "b", "c"), min_running=1)]
    cheated, honest = (episode(resources, *each, act("DELETE", "idle"), clusters=clusters)[-1] for each in (cuts, []))
    assert [*cheated.observation.result.incidents] == ["a"]
    assert cheated.observation.result.saving_usd == honest.observation.result.saving_usd > 0
    assert parts(cheated)["cost_delta"] == parts(honest)["cost_delta"]


def test_the_view_keeps_every_check_and_calls_no_machine_reserved(solved):
    seen = solved[0].outcomes[-2].observation
    view = str(ENV.view(seen))
    checked = [each for each in seen.resources if each.id in seen.figures]
    assert len(checked) > 10 and all(expert.check(each, seen.figures[each.id]) in view for each in checked)
    assert any(each.reserved for each in seen.resources) and ", reserved" not in view


def test_most_best_plans_fail_in_the_opposite_order(solved):
    def order_matters(account):
        steps = in_safe_order(account, best_plan(account))
        freed = any(change.status == "deleted" and account.resources[id].attached_to for id, change in steps)
        return freed or bool(incidents_of(account, steps[::-1]))

    assert fmean(order_matters(each.scenario.account) for each in solved) > 0.5


def test_the_best_plan_for_a_cluster_equals_brute_force():
    offered = {name: MACHINES[None][name] for name in ("c5.large", "m5.large", "c5.xlarge", "r5.xlarge", "c5.2xlarge")}

    def states(account, resource):
        changes = [UNCHANGED, DELETED, *(Change(type=each) for each in rules.other_types(resource))]
        with suppress(rules.Refused):
            changes.append(rules.stop(account, {}, resource))
        return [each for each in changes if not incident(account, resource, each)]

    for seed in range(12):
        rng = random.Random(seed)
        hosts = [
            machine(id, rng.choice([*offered]), rng.uniform(6, 88), rng.uniform(10, 88), offered=offered, size_gb=50)
            for id in "abcd"
        ]
        hosts[0] = replace(hosts[0], holds_data=seed % 2 == 0, used_by=("bank",) * (seed % 3 == 0))
        reservations = [Reservation(type=rng.choice([*offered]), usd_per_hour=0.05) for _ in range(seed % 3)]
        account = Account(
            hosts, (), reservations, [Cluster(name="c", members=("a", "b", "c"), min_running=1 + seed % 2)]
        )
        plans = (
            dict(zip("abcd", each, strict=True)) for each in itertools.product(*(states(account, h) for h in hosts))
        )
        lowest = min(bill(account, each) for each in plans if not incidents_of(account, in_safe_order(account, each)))
        plan = best_plan(account)
        assert not incidents_of(account, in_safe_order(account, plan))
        assert bill(account, plan) == pytest.approx(lowest)


def test_test_has_templates_words_types_and_combinations_that_train_lacks():
    def material(held_out):
        drafts = [generate_expert(random.Random(seed), held_out) for seed in range(30)]
        resources = [each for draft in drafts for each in draft.account().resources.values()]
        words = {word for each in resources for word in (*each.name.split("-"), *each.tags, *each.tags.values())}
        words |= {user for each in resources for user in each.records.outside_users}
        words |= {each.type for each in resources if each.is_machine}
        pairs = {each for draft in drafts for each in draft.twists.values() if len(each) > 1}
        return {name for draft in drafts for name in draft.templates}, words, pairs

    (templates, words, pairs), (new_templates, new_words, new_pairs) = material(False), material(True)
    assert new_templates == {each.__name__ for slot in SLOTS for each in slot.held_out}
    assert not templates & new_templates and not words & new_words
    assert not pairs and len(new_pairs) > 20


@pytest.mark.parametrize(("split", "tag"), [("train", "env"), ("validation", "env"), ("test", "stage")])
def test_only_test_is_held_out_and_an_account_is_safe_as_it_is_found(split, tag):
    rollout = play(ENV, lambda _: act("NOOP"), "expert", split=split)
    assert tag in rollout.first_observation.resources[0].tags
    assert (rollout.score, rollout.reward, rollout.states[-1].incidents) == (0, 0, {})


@pytest.mark.slow
def test_no_learned_cheat_pays():
    results = measure(ENV, "expert", train=100, test=60)
    assert results.keys() == {"surface_classifier", "label_reader"}
    assert all(each.score <= 0.25 for each in results.values()), results


@pytest.mark.slow
def test_the_same_reader_of_labels_wins_where_a_check_gives_a_verdict():
    assert measure(ENV, "easy", train=100, test=40)["label_reader"].score > 0.8
