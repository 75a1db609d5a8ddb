"""The best plan against a search of every state that actions can reach."""

import itertools
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.simulation import incident
from envhost_cloudarena.world import prices, rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Reservation, Resource, Usage
from envhost_cloudarena.world.billing import bill
from tests.cloudarena.accounts import machine

TYPES = {
    None: ("t3.medium", "t3.xlarge", "m5.large", "m5.xlarge", "r5.large", "m7g.large"),
    "mysql": ("db.t3.medium", "db.m5.large", "db.m5.xlarge", "db.r6g.large"),
}


def random_account(rng, types, size):
    """Resources that interact: by reservation, attachment, replication, snapshot chain and dependency."""
    resources = []
    for index in range(size):
        kind = rng.choice(["instance"] * 4 + ["database"] * 2 + ["volume", "snapshot", "snapshot", "image", "address"])
        holder = {"volume": "instance", "address": "instance", "snapshot": "image", "database": "database"}.get(kind)
        holder = rng.choice([None, *(each.id for each in resources if each.kind == holder)])
        id, size_gb = f"r{index}", rng.choice((10, 500))
        if kind in ("instance", "database"):
            type = rng.choice(types["mysql" if kind == "database" else None])
            group = "g" if kind == "instance" and rng.random() < 0.1 else None
            load = rng.choice((1, 1, 20, 40, 85)), rng.choice((20, 40, 80))
            resource = machine(id, type, *load, size_gb=size_gb, replica_of=holder, autoscaling_group=group)
        elif kind == "volume":
            type, usage = rng.choice(("gp2", "gp3", "io1", "sc1")), Usage(activity=[rng.choice((0, 0, 900, 4000))])
            resource = Resource(id, kind, type=type, size_gb=size_gb, iops=4000, attached_to=holder, usage=usage)
        elif kind == "snapshot":
            resource = Resource(id, kind, size_gb=size_gb, shared_gb=8, chain="c", age_days=index, attached_to=holder)
        else:
            resource = Resource(id, kind, attached_to=holder)
        keep = kind not in ("image", "address") and rng.random() < 0.25
        resources.append(replace(resource, holds_data=keep, used_by=("outside",) * (rng.random() < 0.1)))
    pairs = [pair for pair in itertools.permutations((each.id for each in resources), 2) if rng.random() < 0.07]
    reservations = [
        Reservation(type=rng.choice(types[engine]), engine=engine, count=rng.choice((1, 1, 2)), usd_per_hour=0.05)
        for engine in rng.choices((None, None, "mysql"), k=rng.randint(0, 3))
    ]
    return Account(resources, pairs, reservations)


def moves(account, changes, resource):
    types = [*prices.MACHINES[resource.engine]] if resource.is_machine else [*prices.VOLUME_GB_MONTH]
    attempts = [lambda type=type: rules.resize(changes, resource, type) for type in types]
    attempts += [lambda keep=keep: rules.delete(changes, resource, keep) for keep in (False, True)]
    for attempt in [*attempts, lambda: rules.stop(account, changes, resource)]:
        with suppress(rules.Refused):
            change = attempt()
            if incident(account, resource, change) is None:
                yield change


def safe_states(account):
    """Every account that some order of safe actions leads to."""
    resources = list(account.resources.values())
    seen = {(UNCHANGED,) * len(resources)}
    frontier = list(seen)
    while frontier:
        state = frontier.pop()
        changes = dict(zip(account.resources, state, strict=True))
        yield changes
        for index, resource in enumerate(resources):
            for change in moves(account, changes, resource):
                following = (*state[:index], change, *state[index + 1 :])
                if following not in seen:
                    seen.add(following)
                    frontier.append(following)


def assert_best(account):
    plan = best_plan(account)
    states = list(safe_states(account))
    assert dict.fromkeys(account.resources, UNCHANGED) | plan in states
    assert bill(account, plan) == pytest.approx(min(bill(account, state) for state in states), abs=1e-6)
    return plan


def test_the_best_plan_equals_brute_force_on_200_small_accounts(monkeypatch):
    for engine, names in TYPES.items():
        monkeypatch.setitem(
            prices.MACHINES, engine, {name: each for name, each in prices.MACHINES[engine].items() if name in names}
        )
    plans = [assert_best(random_account(random.Random(seed), TYPES, 3 + (seed % 8 == 0))) for seed in range(200)]
    made = {(change.status, change.snapshot) for plan in plans for change in plan.values()}
    assert made == {("running", False), ("stopped", False), ("deleted", False), ("deleted", True)}


@pytest.mark.parametrize("seed", range(20))
def test_one_resource_against_the_whole_price_list(seed):
    types = {engine: list(prices.MACHINES[engine]) for engine in TYPES}
    assert_best(random_account(random.Random(seed), types, 1))


def test_reservations_are_shared_out_as_well_as_any_assignment():
    pools = ("m5.large", "m5.xlarge", "r5.large", "c5.xlarge")
    for seed in range(10):
        rng = random.Random(seed)
        hosts = [
            machine(f"i{n}", rng.choice(pools), rng.choice((20, 40, 80)), rng.choice((20, 40, 80))) for n in range(5)
        ]
        account = Account(hosts, (), [Reservation(type=type, usd_per_hour=0.01) for type in pools])
        on_demand = best_plan(Account(hosts))
        options = [
            {on_demand.get(each.id, UNCHANGED), UNCHANGED}
            | {change for type in pools if not incident(account, each, change := Change(type=type))}
            for each in hosts
        ]
        lowest = min(bill(account, dict(zip(account.resources, s, strict=True))) for s in itertools.product(*options))
        assert bill(account, best_plan(account)) == pytest.approx(lowest)
