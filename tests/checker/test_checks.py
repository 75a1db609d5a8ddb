import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from envhost import EnvhostError
from envhost.checker import check_environment
from envhost.checker.suite import CHECKS
from tests.checker import broken
from tests.checker.sums import Observation, Sums

ROOT = Path(__file__).parents[2]
TESTED_ELSEWHERE = {"untouched_fails", "manifest", "isolated_episodes", "every_tool", "answers_hidden"}


def finding(env, check):
    (found,) = check_environment(env, only=[check], episodes=4).findings
    return found


def command(*arguments):
    line = [sys.executable, "-m", "envhost_cli", "check", *arguments]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_sound_environment_passes_and_its_policies_are_compared():
    report = check_environment(Sums())
    assert {each.check: each.status for each in report.findings if each.status != "passed"} == {
        "task_graders": "skipped",
        "manifest": "skipped",
    }
    rows = {row.policy: (row.kind, row.mean_score, row.mean_reward) for row in report.baselines if row.task == "add"}
    assert rows["oracle"] == ("oracle", 1.0, 3.0)
    assert rows["always_0"] == ("cheat", 0.0, 0.0)
    assert rows["first_number"] == ("baseline", 0.0, 0.0)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(("check", "kind", "words"), broken.BROKEN, ids=[kind.__name__ for _, kind, _ in broken.BROKEN])
def test_a_check_fails_on_an_environment_broken_for_it(check, kind, words):
    found = finding(kind(), check)
    assert found.status == "failed"
    assert words in found.message


def test_learned_cheats_are_fitted_on_train_and_play_test():
    class OnlyTrainLeaks(broken.FirstNumberTells):
        def scenario(self, setup):
            return super().scenario(setup) if setup.split == "train" else Sums.scenario(self, setup)

    report = check_environment(OnlyTrainLeaks(), tasks=["add"], only=["cheats_lose", "learned_cheats_lose"], episodes=4)
    assert report.findings[-1].message == "they stay within cheat_limit on add"
    [row] = [each for each in report.baselines if each.kind == "learned cheat"]
    assert (row.policy, row.episodes, row.mean_score) == ("first_number_reader", 4, 0)


def test_a_task_that_does_not_claim_to_resist_learned_cheats_passes_and_is_told_their_scores():
    class Admits(broken.FirstNumberTells):
        def resists_learned_cheats(self, task, options):
            return False

    found = finding(Admits(), "learned_cheats_lose")
    assert found.status == "passed"
    assert found.message.endswith("first_number_reader scores 1.00 on add")


def test_every_check_has_an_environment_broken_for_it():
    assert {check for check, _, _ in broken.BROKEN} | TESTED_ELSEWHERE == set(CHECKS)


@pytest.mark.parametrize("kind", [broken.NeverBegins, broken.NanReward, broken.NoOracle, broken.NoCheats])
def test_every_check_reports_on_an_environment_that_barely_runs(kind):
    report = check_environment(kind(), episodes=2, only=[name for name in CHECKS if name != "second_process"])
    assert len(report.findings) == len(CHECKS) - 1
    assert report.failures


def test_an_environment_that_does_not_price_giving_up_is_warned_and_the_remedy_works():
    class Priced(broken.ChargesForMistakes):
        def abandonment_reward(self, scenario, state):
            return -2 * (len(scenario) - state.round)

    found = finding(broken.ChargesForMistakes(), "giving_up_loses")
    assert found.status == "skipped"
    assert "earns 4 more" in found.message and found.message.endswith("write abandonment_reward()")
    assert finding(Priced(), "giving_up_loses").status == "passed"


def test_an_environment_may_use_the_contracts_later_names_for_its_own_data():
    class Older(Sums):
        abandonment_reward, text_since = -0.5, "yesterday"

    report = check_environment(Older(), episodes=2, only=["ready_for_a_model", "same_again", "giving_up_loses"])
    assert [each.status for each in report.findings] == ["passed"] * 3


def test_references_stand_in_for_a_missing_oracle_and_the_finding_says_so():
    class Referenced(broken.NoOracle):
        def reference(self, scenario):
            return [{"answer": broken.solve(each)} for each in scenario]

    found = finding(Referenced(), "oracle_solves")
    assert found.status == "passed"
    assert (
        found.message
        == "the reference answer passes in 44 episodes; without an oracle, the task is not proven solvable"
    )


def test_scenarios_that_differ_only_in_what_is_hidden_are_not_repeats():
    class Hidden(Sums):
        tasks = Sums.tasks[:1]

        def reset(self, scenario):
            return super().reset(scenario)[0], Observation(task="add", numbers=[])

    assert finding(Hidden(), "disjoint_splits").status == "passed"


def test_an_observation_may_be_empty():
    class EndsInSilence(broken.Altered):
        def alter(self, outcome):
            if outcome.done:
                outcome.observation = Observation(task="", numbers=[])

        def text(self, observation):
            return " ".join(map(str, observation.numbers))

    class NeverShowsAnything(EndsInSilence):
        def scenario(self, setup):
            return [Observation(task="", numbers=[])]

    assert finding(EndsInSilence(), "ready_for_a_model").status == "passed"
    assert finding(NeverShowsAnything(), "ready_for_a_model").status == "passed"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"name": "other"}, "has the name 'other'"),
        ({"version": "2"}, "has the version '2'"),
        ({"validation": {}}, "no validation.reward"),
        ({"validation": {"reward": {"range": [-1, 1]}}}, "reward range [-1, 1]"),
        ({"tasks": [{"id": "add"}]}, "lists the tasks ['add']"),
        ({"tasks": [{"id": "add", "grader": "math:nothing"}, {"id": "parity"}]}, "cannot import math:nothing"),
        ({"tasks": [{"id": "add", "grader": "math:sqrt"}, {"id": "parity"}]}, "is not that task's grader"),
    ],
)
def test_the_manifest_must_tell_the_truth(change, words, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    module = tmp_path.name
    (tmp_path / f"{module}.py").write_text("from tests.checker.sums import Sums\nclass Here(Sums): pass\n")
    manifest = {
        "name": "sums",
        "runtime": "envhost",
        "app": f"{module}:Here",
        "validation": {"reward": {"range": [-2, 1]}},
    }
    (tmp_path / "openenv.yaml").write_text(yaml.safe_dump(manifest | change))
    found = finding(str(tmp_path), "manifest")
    assert found.status == ("failed" if words else "passed")
    assert (words or "") in found.message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"only": ["speed"]}, "no check 'speed'"),
        ({"tasks": ["x"]}, "no task 'x'"),
        ({"options": {"rouns": 1}}, "rouns"),
    ],
)
def test_a_mistaken_request_is_refused(arguments, words):
    with pytest.raises(EnvhostError, match=words):
        check_environment(Sums(), **arguments)


def test_the_command_names_the_failed_check_and_exits_with_1():
    done = command("tests.checker.broken:Overlong", "--only", "episodes_end", "--only", "same_again")
    assert done.returncode == 1
    assert "failed  episodes_end" in done.stdout
    assert "1 passed, 1 failed" in done.stdout


def test_the_command_takes_options_and_prints_json():
    done = command("tests.checker.broken:Overlong", "--only", "episodes_end", "--option", "rounds=2", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["findings"][0]["message"] == "the longest took 2 of 2 steps"
