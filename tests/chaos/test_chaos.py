"""A short seeded chaos round, and proof that its audit notices harm."""

import asyncio
import copy

import pytest

from harness.chaos import Round, run_round
from harness.chaos_audit import faults
from harness.chaos_stack import Reach

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return asyncio.run(run_round(tmp_path_factory.mktemp("chaos"), steps=7000, kills=8, seed=1))


def test_no_acknowledged_step_is_lost_or_doubled_and_every_episode_equals_its_replay(record):
    assert list(faults(record)) == []
    assert record.kills.keys() == {"gateway", "replica", "worker", "redis"}
    assert record.steps >= 7000
    assert record.resent > 0
    assert any(episode["grades"] for episode in record.kept.values())


def test_replicas_were_killed_in_every_way(record):
    assert record.replica_kills.keys() == set(Reach)


def test_waiting_steps_were_played_and_kills_landed_among_them(record):
    waits = record.waits()
    assert len(waits) >= 150
    assert sum(action["wait_s"] > 1 for action in waits) >= 5
    assert record.runs.keys() == {action["tag"] for action in waits}
    assert record.kills_during_waits > 0


def lose_a_step(played, kept):
    kept["steps"].pop()


def double_a_step(played, kept):
    kept["steps"].insert(1, kept["steps"][1])


def agree_on_a_wrong_outcome(played, kept):
    played.steps[1]["observation"]["count"] = kept["steps"][1]["observation"]["count"] = -1


@pytest.mark.parametrize(
    ("harm", "finding"),
    [(lose_a_step, "other steps"), (double_a_step, "other steps"), (agree_on_a_wrong_outcome, "its replay")],
)
def test_the_audit_notices(record, harm, finding):
    episode_id = next(name for name, played in record.played.items() if played.done)
    played, kept = copy.deepcopy((record.played[episode_id], record.kept[episode_id]))
    harm(played, kept)
    [fault] = faults(Round({episode_id: played}, {episode_id: kept}))
    assert finding in fault
