"""How episodes are divided over time, without a service."""

import random

from msgspec.structs import astuple

from envhost_store.queries.statistics import Ended, Tally


def tally(episodes, lasting_s=0.5):
    """Each episode is a seed and a verdict, or a seed, a verdict and an ending. One begins each second."""
    counting = Tally(len(episodes))
    for at, (seed, success, *ending) in enumerate(episodes):
        score, ending = None if success is None else float(success), ending[0] if ending else "finished"
        scenario = str(seed), "env", "task", "train", seed
        counting.add(Ended(f"{at:032x}", *scenario, ending, score, success, score or 0.0, 3, at, at + lasting_s, {}))
    return counting.finish("scenario", "hardest", 1000)


def test_a_scenario_that_comes_again_counts_once_for_each_visit():
    found = tally([(seed, epoch == 1) for epoch in range(2) for seed in range(20) for _ in range(4)])
    assert astuple(found.groups) == (0, 20, 0, 0)
    assert [astuple(period.groups) for period in found.timeline] == [(4, 0, 0, 4)] * 5 + [(0, 0, 4, 4)] * 5


def test_a_group_is_not_cut_where_a_period_ends():
    found = tally([(seed, turn == 0) for seed in range(30) for turn in range(7)])
    assert len(found.timeline) == 14
    assert (
        sum(period.groups.mixed for period in found.timeline) == sum(each.group_count for each in found.timeline) == 30
    )


def test_episodes_that_are_played_side_by_side_stay_one_visit():
    episodes = [(seed, turn == 0) for seed in range(32) for turn in range(8)]
    random.Random(0).shuffle(episodes)
    found = tally(episodes, lasting_s=300)
    assert (
        sum(period.groups.mixed for period in found.timeline) == sum(each.group_count for each in found.timeline) == 32
    )


def test_an_environment_without_verdicts_has_no_pass_rate_even_with_a_forfeit():
    found = tally([(1, None), (1, None), (2, None), (2, None, "forfeited")])
    assert (found.success_rate, found.mean_score, found.group_count) == (None, None, 2)
    assert astuple(found.groups) == (0, 0, 0, 1)
