"""The learned cheats find the shortcut that `hard` has, and no cheat gets anywhere on `expert`."""

import random
import statistics

import pytest

from envhost.checker.learned import measure
from envhost.local import make_setup
from envhost_aegis.models import Options
from tests.aegis.desk import ENV, TASKS, Desk


def test_only_expert_claims_to_resist_them_and_not_in_a_short_queue():
    assert [task for task in TASKS if ENV.resists_learned_cheats(task, Options())] == ["expert"]
    assert not ENV.resists_learned_cheats("expert", Options(cases=3))


@pytest.mark.slow
def test_the_shape_of_the_owners_pays_on_hard():
    assert measure(ENV, "hard", train=30, test=15)["shape_reader"].score > 0.45


@pytest.mark.slow
def test_no_learned_cheat_pays_on_expert():
    results = measure(ENV, "expert", train=20, test=20)
    assert results.keys() == {"shape_reader", "surface_classifier"}
    assert max(each.score for each in results.values()) <= 0.25, results


@pytest.mark.slow
def test_only_the_oracle_scores_on_the_test_split_of_expert():
    queues = [ENV.scenario(make_setup(ENV, "expert", split="test", seed=seed)) for seed in range(12)]
    assert [Desk(queue).finish(ENV.oracle()).score for queue in queues] == [1.0] * len(queues)
    for name, cheat in ENV.cheats(random.Random(0)).items():
        assert statistics.fmean(Desk(queue).finish(cheat).score for queue in queues) <= 0.25, name
