"""The instance types that a fleet can have, its own prices, and null for an optional field."""

import csv
import json

import pytest
from pydantic import ValidationError

from envhost import InvalidOptions, play
from envhost_cli.options import read_options
from envhost_cloudarena.accounts.fleet.format import Fleet, FleetReservation, FleetResource, FleetUsage, Price
from envhost_cloudarena.world.families import family, family_name, known_types
from envhost_cloudarena.world.prices import MACHINES
from harness.tools import outside_data
from tests.cloudarena.accounts import ENV, act, fleet, host, result, run, scenario

NOVEL = {"type": "z9.large", "usd_per_hour": 1.0, "vcpus": 2, "memory_gib": 8, "architecture": "x86_64"}


def known(engine, type):
    return next(each for each in family(engine, family_name(type)) if each.name == type)


@pytest.mark.parametrize("case", ["fleet-common-type", "fleet-option-from-file"])
def test_a_fleet_that_was_refused_plays(case):
    flag = f"fleet=@{outside_data('failing') / case / 'fleet.json'}"
    options = read_options([flag], schema=ENV.options_type.model_json_schema)
    assert play(ENV, ENV.oracle(), options=options).score == 1


@pytest.mark.parametrize(
    ("type", "monthly_usd", "smaller"),
    [
        ("t3a.large", 54.9, "t3a.medium"),
        ("m7i.xlarge", 147.17, "m7i.large"),
        ("c7i.12xlarge", 1563.66, "c7i.8xlarge"),
        ("c6a.xlarge", 111.69, "c6a.large"),
        ("r7g.large", 78.18, "r7g.medium"),
        ("m5.12xlarge", 1681.92, "m5.8xlarge"),
        ("g5.16xlarge", 2990.08, "g5.8xlarge"),
        ("db.r7g.xlarge", 360.44, "db.r7g.large"),
    ],
)
def test_a_current_type_is_priced_and_can_go_one_size_down(type, monthly_usd, smaller):
    rollout = run(fleet(host("a", type, cpu=10)), act("RESIZE"))
    assert rollout.first_observation.resources[0].monthly_usd == monthly_usd
    assert rollout.states[-1].changes["a"].type == smaller and result(rollout).saving_usd > 0


@pytest.mark.parametrize("engine", [None, "mysql", "postgres", "mariadb"])
def test_every_known_family_can_be_played(engine):
    largest = {family_name(type): type for type in known_types(engine)}
    for type in largest.values():
        options = fleet(host("a", type, cpu=20, engine=engine, usage={"memory": [30]}))
        assert play(ENV, ENV.oracle(), options=options).score == 1, type


def test_the_families_agree_with_the_standard_list():
    for engine, machines in MACHINES.items():
        for old in machines.values():
            new = known(engine, old.name)
            assert (new.vcpus, new.memory_gib, new.usd_per_hour) == (old.vcpus, old.memory_gib, old.usd_per_hour)
            assert new.architecture.partition("+")[0] == old.architecture and new.sustained == old.sustained


def test_the_families_agree_with_the_published_prices():
    for name in ("ec2.csv", "rds.csv"):
        for row in csv.DictReader((outside_data("prices") / name).read_text().splitlines()):
            if row.get("deployment", "single-az") == "single-az":
                machine = known(row.get("engine"), row.get("instance_type") or row["instance_class"])
                assert (machine.vcpus, machine.usd_per_hour) == (int(row["vcpu"]), float(row["usd_per_hour"]))


def test_a_resize_keeps_the_gpus():
    rollout = run(fleet(host("a", "g6.4xlarge", cpu=10)), act("RESIZE", new_type="m5.large"))
    assert "keeps the architecture" in rollout.outcomes[0].observation.feedback


@pytest.mark.parametrize("task", ["easy", "triage", "expert"])
def test_any_other_type_takes_the_users_price(task):
    rollout = play(ENV, ENV.oracle(), task, options=fleet(host("a", "z9.large", cpu=80), prices=[NOVEL]))
    assert rollout.first_observation.monthly_bill_usd == 730 and rollout.score == 1
    assert bool(rollout.states[-1].changes) == (task != "triage")
    assert all(ENV.text(each.observation) and ENV.view(each.observation) for each in rollout.outcomes)


def test_a_users_price_replaces_the_list_price():
    prices = [{"type": "m5.xlarge", "usd_per_hour": 0.5}, {"type": "m5.large", "usd_per_hour": 0.25}]
    assert result(run(fleet(host("a", "m5.xlarge", cpu=10), prices=prices), act("RESIZE"))).saving_usd == 540


@pytest.mark.parametrize(
    ("resource", "prices", "problem"),
    [
        (host("a", "z9.large"), [], "unknown instance type 'z9.large'.*give its price in fleet.prices"),
        (host("a", "db.m5.large", engine="oracle-ee"), [], "no prices are known for the engine 'oracle-ee'"),
        (host("a", "z9.large"), [NOVEL | {"vcpus": None}], "so it needs vcpus"),
        (host("a"), [NOVEL | {"type": "db.r6g.large"}], "needs its engine"),
        (host("a"), [{"type": "db.m5.large", "engine": "postgresql", "usd_per_hour": 1}], "the engine 'postgresql'"),
        (host("a", "z9.large"), [NOVEL, NOVEL | {"usd_per_hour": 2}], "two different prices"),
        (host("a"), [NOVEL | {"type": "Z9.large"}], "lower case"),
        (host("a"), [NOVEL | {"usd_per_hour": 0}], "greater than 0"),
        (host("a", kind=None), [], "kind: Input should be"),
        (host("a", colour=None), [], "colour: Extra inputs"),
    ],
)
def test_what_cannot_be_priced_is_refused_with_the_remedy(resource, prices, problem):
    with pytest.raises((InvalidOptions, ValidationError), match=problem):
        scenario(options=fleet(resource, prices=prices))


def test_null_for_any_optional_field_is_the_same_as_leaving_it_out():
    def padded(model, given):
        return dict.fromkeys(model.model_fields) | given

    web, address = host("a"), {"id": "ip", "kind": "address"}
    reserved, price = {"type": "m5.large", "usd_per_hour": 0.05}, {"type": "m5.large", "usd_per_hour": 0.1}
    plain = {"resources": [web, address], "reservations": [reserved], "prices": [price]}
    nulls = {
        "resources": [
            padded(FleetResource, web) | {"usage": padded(FleetUsage, web["usage"])},
            padded(FleetResource, address),
        ],
        "reservations": [padded(FleetReservation, reserved)],
        "prices": [padded(Price, price)],
    }
    first, second = (run({"fleet": json.loads(json.dumps(each))}) for each in (plain, padded(Fleet, nulls)))
    assert first.first_observation == second.first_observation
