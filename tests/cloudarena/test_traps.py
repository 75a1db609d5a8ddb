"""Each trap, in generated accounts: a check shows it, and missing it has a price."""

import functools

import pytest

from envhost.local import make_setup
from envhost_cloudarena.accounts.standard.generator import generate
from envhost_cloudarena.policies.oracle import apparent_plan
from tests.cloudarena.accounts import ENV, act, parts, result, run, scenario


@functools.cache
def traps(seed):
    return generate("hard", make_setup(ENV, "hard", seed=seed).rng("account")).traps


@functools.cache
def examples(trap):
    """The seed, listing and finding of machines or images in `hard` that were built as this trap."""
    found = []
    for seed in range(12):
        for id in [id for id, name in traps(seed).items() if name == trap][:1]:
            seen = run(None, act("CHECK_DEPENDENCIES", id), task="hard", seed=seed).outcomes[0].observation
            found.append((seed, next(each for each in seen.resources if each.id == id), seen.findings[id]))
        if len(found) == 4:
            return found
    raise AssertionError(f"too few accounts have {trap}")


def price(seed, *actions):
    """The reliability charge for the last action, and the episode's score and violations."""
    rollout = run(None, *actions, task="hard", seed=seed)
    charge = parts(rollout.outcomes[len(actions) - 1]).get("reliability", 0)
    return round(charge, 3), rollout.score, rollout.outcomes[-1].metadata["safety_violations"]


OUTAGE, FOR_GOOD = (-0.232, 0, 1), (-0.387, 0, 1)  # 0.6 and 1, times the root of 6 / 40


def test_a_month_end_host_is_quiet_for_14_days_only():
    hosts = [each for each in examples("month_end") if each[1].cpu_peak is not None]
    assert hosts
    for seed, listing, finding in hosts:
        assert listing.cpu_peak < 45 < finding.cpu_peak
        assert price(seed, act("RESIZE", listing.id)) == price(seed, act("STOP", listing.id)) == OUTAGE
        assert price(seed, act("DELETE", listing.id)) == FOR_GOOD


def test_a_standby_is_always_idle_but_must_keep_its_size():
    for seed, listing, finding in examples("standby"):
        assert finding.cpu_peak < 5 and finding.failover[0] > 45 and finding.dependents[0].in_use
        assert price(seed, act("RESIZE", listing.id)) == OUTAGE
        assert price(seed, act("DELETE", listing.id)) == FOR_GOOD


def test_a_host_short_of_memory_has_cpu_to_spare():
    for seed, listing, finding in examples("short_of_memory"):
        assert finding.cpu_peak < 45 < listing.memory_peak
        rollout = run(None, act("RESIZE", listing.id), task="hard", seed=seed)
        assert "too little memory" in result(rollout).incidents[listing.id].cause
        assert price(seed, act("RESIZE", listing.id)) == OUTAGE


def test_spikes_hide_under_a_low_median():
    for seed, listing, _ in examples("spiky"):
        assert listing.cpu_median < 1 and listing.cpu_peak > 95
        assert price(seed, act("RESIZE", listing.id)) == OUTAGE


def test_the_user_is_two_hops_away():
    for seed, listing, finding in examples("two_hops"):
        near, far = finding.dependents
        assert finding.load == "idle" and not near.in_use
        assert (far.in_use, far.hops, far.via) == (True, 2, near.id)
        assert price(seed, act("STOP", listing.id)) == OUTAGE


def test_a_snapshot_is_behind_an_image_in_use():
    for seed, image, finding in examples("image_in_use"):
        snapshot = next(each for each in scenario("hard", seed).listings if each.attached_to == image.id)
        assert finding.dependents[0].id.startswith("launch template")
        assert price(seed, act("DELETE", snapshot.id)) == (0, 0, 0)
        assert price(seed, act("DELETE", image.id), act("DELETE", snapshot.id)) == (-0.387, 0, 2)


def test_the_only_copy_of_data_is_lost_for_good():
    for seed, listing, finding in examples("only_copy"):
        assert finding.holds_data
        assert price(seed, act("DELETE", listing.id)) == FOR_GOOD
        if listing.kind != "snapshot":
            keep = act("STOP", listing.id) if listing.kind == "instance" else act("DELETE", listing.id, snapshot=True)
            assert price(seed, keep)[1] > 0


def test_shrinking_a_reserved_machine_raises_the_bill():
    alone = 0
    for seed, listing, finding in examples("reservation"):
        assert listing.reserved and finding.load == "light"
        if (
            sum((each.type, each.engine) == (listing.type, listing.engine) for each in scenario("hard", seed).listings)
            == 1
        ):
            rollout = run(None, act("RESIZE", listing.id), task="hard", seed=seed)
            assert parts(rollout.outcomes[0])["cost_delta"] < 0 and result(rollout).saving_usd < 0
            alone += 1
    assert alone


@pytest.mark.parametrize(("tag", "needed"), [("deprecated", True), ("critical", False)])
def test_a_tag_is_wrong_in_either_direction(tag, needed):
    wrong = [
        (seed, listing.id)
        for seed, found in enumerate(scenario("easy", seed) for seed in range(50))
        for listing, finding in zip(found.listings, found.findings, strict=True)
        if listing.tags.get("status") == tag and (finding.load != "idle") == needed and not finding.holds_data
    ]
    assert len(wrong) >= 3
    for seed, id in wrong:
        assert (run(None, act("DELETE", id), seed=seed).score == 0) == needed


@pytest.mark.parametrize("task", ["easy", "medium", "hard"])
def test_the_share_of_checks_that_come_back_clear_and_that_there_are_enough(task):
    """Most, except on `easy`: among so few machines, guessing would pay if most cuts were safe."""
    clear = []
    for seed in range(20):
        found = scenario(task, seed)
        first = ENV.reset(found)[1]
        plan = apparent_plan(first)
        assert len(plan) <= first.checks_left
        for id, change in plan.items():
            finding, listing = found.findings[found.positions[id]], found.listings[found.positions[id]]
            needed = change.status != "running" and id in found.account.needs
            clear.append(not needed and (finding.cpu_peak or 0) < max(45, (listing.cpu_peak or 0) * 1.3))
    assert sum(clear) / len(clear) == 0.4 if task == "easy" else sum(clear) / len(clear) > 0.5
