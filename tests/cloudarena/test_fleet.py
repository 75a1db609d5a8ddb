"""A user's own account: real traces, gaps, and fleets that must be refused."""

import csv
import json
import re
from datetime import datetime, timedelta

import pytest
from pydantic import ValidationError

from envhost import InvalidOptions, play
from envhost.discovery import module_folder
from harness.tools import outside_data
from tests.cloudarena.accounts import ENV, act, fleet, host, result, run, scenario


def trace(name):
    with next(outside_data("cloudwatch").glob(f"*{name}.csv")).open() as file:
        return list(csv.reader(file))[1:]


@pytest.fixture(scope="module")
def real():
    hosts = {"idle1": "24ae8d", "idle2": "c6585a", "saturated": "825cc2", "spiky": "77c1ca", "steady": "5f5533"}
    resources = [
        {"id": id, "kind": "instance", "type": "m5.xlarge", "usage": {"cpu": trace(t)}} for id, t in hosts.items()
    ]
    resources[4]["usage"]["activity"] = trace("257a54")
    database = {"type": "db.m5.xlarge", "engine": "mysql", "size_gb": 100, "usage": {"cpu": trace("cc0c53")}}
    balancer = {"id": "lb", "kind": "load_balancer", "usage": {"activity": trace("8c0756")}}
    return fleet(*resources, {"id": "db", "kind": "database", **database}, balancer, dependencies=[["lb", "steady"]])


def test_real_idle_hosts_can_be_cut(real):
    rollout = run(real, act("DELETE", "idle1"), act("STOP", "idle2"))
    assert not result(rollout).incidents and result(rollout).saving_usd == 829.44  # 2 * 0.192 * 2,160 hours
    spiky = rollout.first_observation.resources[3]
    assert (round(spiky.cpu_median, 1), round(spiky.cpu_p995, 1)) == (0.1, 99.6)


@pytest.mark.parametrize("id", ["saturated", "spiky"])
def test_shrinking_a_real_busy_host_is_an_outage(real, id):
    assert result(run(real, act("RESIZE", id))).incidents[id].harm == "outage"


def test_the_oracle_plays_real_traces(real):
    assert play(ENV, ENV.oracle(), options=real).score == 1


def test_generated_usage_resembles_the_real_traces(real):
    idle, _, saturated, spiky, steady, *_ = scenario(options=real).listings
    generated = [each for seed in range(15) for each in scenario("hard", seed).listings if each.kind == "instance"]
    for model in (idle, saturated, spiky):
        assert any(
            all(
                0.7 < getattr(each, name) / getattr(model, name) < 1.4
                for name in ("cpu_median", "cpu_p995", "cpu_peak")
            )
            for each in generated
        ), model.id
    assert any(0.9 < each.cpu_mean / each.cpu_peak / (steady.cpu_mean / steady.cpu_p995) < 1.1 for each in generated)


def test_the_readme_example_plays():
    example = json.loads(
        re.search(r"```json\n(\{\s*\"fleet\".*?)```", (module_folder(ENV).parent / "README.md").read_text(), re.S)[1]
    )
    rollout = play(ENV, ENV.oracle(), options=example)
    assert rollout.score == 1 and result(rollout).saving_usd > 0


def usage_of(**usage):
    return scenario(options=fleet(host("a", usage=usage))).account.resources["a"].usage


def test_a_gap_is_not_idleness():
    usage = usage_of(
        interval_minutes=720, cpu=[None, 80, 60, None, None, None, None, 40], activity=[2**20, None, 2**20]
    )
    assert (usage.cpu_peak, usage.cpu_mean) == ([80, 60, 60, 40], [80, 60, 60, 40])
    assert usage.activity == [2, 2]


def test_timestamps_may_be_missing_unordered_or_in_any_zone():
    cpu = [["2026-01-04T01:00:00+01:00", 10], ["2026-01-01 00:00:00", 70], [1767312000, 30], ["2026-01-03", None]]
    assert usage_of(cpu=cpu).cpu_peak == [70, 30, 30, 10]


def test_only_the_last_90_days_count():
    stamps = [(datetime(2026, 1, 1) + timedelta(days=day)).isoformat() for day in range(100)]
    assert usage_of(cpu=[[stamp, day] for day, stamp in enumerate(stamps)]).cpu_peak == list(range(10, 100))


def test_one_request_in_a_fortnight_is_use():
    balancer = {"id": "lb", "kind": "load_balancer", "usage": {"activity": [1] + [0] * 4031}}
    assert result(run(fleet(balancer), act("DELETE"))).incidents


def test_a_cycle_of_dependencies_is_needed_only_if_something_uses_it():
    cycle = [["a", "b"], ["b", "a"]]
    assert run(fleet(host("a"), host("b"), dependencies=cycle), act(4), act(4)).score == 1
    assert run(fleet(host("a"), host("b", used_by=["dns"]), dependencies=cycle), act(4)).states[-1].incidents


def test_with_nothing_to_save_the_right_answer_is_to_do_nothing():
    options = fleet(host("a", "r6g.large", cpu=80, usage={"memory": [80]}))
    assert [run(options, each).score for each in (act(0), act(2, new_type="r6g.xlarge"), act(4))] == [1, 0, 0]


def test_triage_takes_a_fleet_of_one():
    assert run(fleet(host("db", "db.m5.large", holds_data=True)), act(4, snapshot=True), task="triage").score == 1
    with pytest.raises(InvalidOptions, match="triage takes one resource"):
        scenario("triage", options=fleet(host("a"), host("b")))


@pytest.mark.parametrize(
    ("resource", "problem"),
    [
        (host("x", "m5.xlrage"), "unknown instance type 'm5.xlrage'; known types include m5.xlarge"),
        (host("x", cpu=[]), "usage.cpu is empty"),
        (host("x", cpu=[None, None]), "usage.cpu is empty"),
        (host("x", cpu=[101]), "101, which is not between 0 and 100"),
        (host("x", cpu=[-1]), "not between"),
        (host("x", cpu=[float("nan")]), "finite"),
        (host("x", cpu=["high"]), "valid number"),
        (host("x", cpu=[["yesterday", 1]]), "valid datetime"),
        (host("x", usage={"cpu": None}), "usage.cpu is missing"),
        (host("x", size="large"), "size: Extra inputs"),
        (host("x", kind="bucket"), "kind: Input should be"),
        (host("x", replica_of="ok"), "replica_of does not apply"),
        (host("x", standby_for="x"), "no other instance"),
        (host("x", "db.m5.large", engine=None), "needs its engine"),
        ({"id": "x", "kind": "instance"}, "type is missing"),
        ({"id": "x", "kind": "nat_gateway"}, "would pass for idle"),
        ({"id": "x", "kind": "address", "usage": {"cpu": [1]}}, "does not apply"),
        ({"id": "x", "kind": "address", "attached_to": "gone"}, "attached_to is 'gone'"),
        ({"id": "x", "kind": "volume", "type": "gp3"}, "needs size_gb"),
        ({"id": "x", "kind": "volume", "type": "io1", "size_gb": 5}, "needs iops"),
        ({"id": "x", "kind": "snapshot", "size_gb": 5, "shared_gb": 6}, "more than size_gb"),
    ],
)
def test_a_bad_resource_is_refused_by_name(resource, problem):
    with pytest.raises((InvalidOptions, ValidationError), match=f"resource 'x': .*{re.escape(problem)}"):
        scenario(options=fleet(host("ok"), resource))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (fleet(host("a"), dependencies=[["a", "ghost"]]), "'a' depends on 'ghost', but there is no resource 'ghost'"),
        (fleet(host("a"), dependencies=[["a", "a"]]), "'a' depends on itself"),
        (fleet(host("a"), host("a")), "'a': another resource has the same id"),
        (fleet(host("a"), reservations=[{"type": "db.m5.large", "usd_per_hour": 1}]), "needs its engine"),
        (fleet(*({"id": id, "kind": "snapshot", "size_gb": 1, "chain": "v"} for id in "ab")), "its own age_days"),
    ],
)
def test_a_fleet_that_does_not_hang_together_is_refused(options, problem):
    with pytest.raises(InvalidOptions, match=problem):
        scenario(options=options)
