"""The episode: its tasks, attempts, rewards, options and what it shows."""

import json
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from envhost import InvalidOptions, play
from envhost.checker import check_environment
from envhost.discovery import manifest_of, module_folder, resolve
from envhost.local import make_setup
from harness.tools import openenv_command
from tests.support.configdebug import ENV, FORMATS, grade, puzzle, with_faults
from tests.support.golden import assert_golden, digest

TASKS = {
    "task1_json": "json",
    "task2_yaml": "yaml",
    "task3_dockerfile": "dockerfile",
    "task4_compose": "compose",
    "task5_k8s": "kubernetes",
    "task6_github_actions": "github-actions",
    "task7_nginx": "nginx",
}
STACK = """\
services:
  web:
    image: nginx:1.27  # pinned
    ports: ["8080:80"]
    restart: always
    depends_on: [db]
  db:
    image: postgres:16
    mem_limit: 512m
    volumes:
      - files:/var/lib/postgresql/data
volumes:
  files:
"""


def unchanged(observation):
    return {"fixed_config": observation.broken_config}


def test_the_tasks_have_the_names_that_clients_rely_on():
    assert [(task.id, task.details["file_type"]) for task in ENV.tasks] == list(TASKS.items())


def test_with_no_task_an_episode_goes_through_all_seven():
    rollout = play(ENV, ENV.oracle())
    assert [outcome.metadata["task_id"] for outcome in rollout.outcomes] == list(TASKS)
    assert (rollout.score, rollout.outcomes[-1].success, rollout.outcomes[-1].truncated) == (0.99, True, False)
    midway, last = (ENV.progress(rollout.scenario, rollout.states[step]) for step in (2, 7))
    assert (midway.tasks_completed, midway.tasks_remaining) == (list(TASKS)[:2], list(TASKS)[2:])
    assert (midway.current_task_id, midway.total_reward, midway.is_done) == ("task3_dockerfile", 1.98, False)
    assert (last.progress_ratio, last.tasks_remaining, last.is_done) == (1, [], True)
    assert max(len(state.model_dump_json()) for state in rollout.states) < 500


def test_the_score_is_the_mean_of_the_tasks_best_grades():
    rollout = play(ENV, lambda seen: (ENV.oracle() if seen.file_type == "yaml" else unchanged)(seen))
    assert len(rollout.outcomes) == 6 * 5 + 1
    assert rollout.score == pytest.approx((0.99 + 6 * 0.01) / 7)
    assert not rollout.outcomes[-1].success


def test_a_step_pays_only_the_gain_over_the_best_grade():
    options = {"file_type": "compose", "config": STACK, "difficulty": "medium"}
    half = with_faults(STACK, puzzle(**options).key.injected_faults[:1])
    attempts = iter([half, half, "", STACK + "x-note: added\n", STACK])
    rollout = play(ENV, lambda seen: {"fixed_config": next(attempts)}, options=options)
    assert [outcome.metadata["grade"] for outcome in rollout.outcomes] == [0.5, 0.5, 0.01, 0.696, 0.99]
    assert [outcome.reward for outcome in rollout.outcomes] == [0.5, 0, 0, 0.196, 0.294]
    assert [outcome.observation.bugs_found_so_far for outcome in rollout.outcomes] == [1, 1, 1, 2, 2]
    assert rollout.outcomes[3].metadata["reward_components"] == {"repairs": 0.49, "damage": -0.294}
    assert "x-note" in rollout.outcomes[3].observation.error_message


def test_deleting_a_faulty_part_is_worse_than_leaving_it():
    valid, schema = "a: 1\nb: 2\nc: 3\nd: 4\ne: 5\n", {"additionalProperties": {"type": "integer"}}
    task = puzzle("yaml", config=valid, schema=schema, difficulty="medium")
    left = with_faults(valid, task.key.injected_faults[:1])
    faulty_key = next(iter(task.key.injected_faults[0].repairs[0]))[0]
    deleted = "".join(line for line in valid.splitlines(keepends=True) if not line.startswith(faulty_key))
    assert (grade(task, left), grade(task, deleted)) == (0.5, 0.353)


def test_five_failed_attempts_end_a_task():
    rollout = play(ENV, unchanged, "task2_yaml")
    assert [outcome.reward for outcome in rollout.outcomes] == [0.01, 0, 0, 0, 0]
    assert (rollout.score, rollout.outcomes[-1].truncated, rollout.outcomes[-1].success) == (0.01, True, False)


@pytest.mark.parametrize(
    ("task", "options", "option", "cause"),
    [
        (None, {"file_type": "toml"}, "file_type", "'toml' is not one of json"),
        ("task1_json", {"file_type": "compose"}, "file_type", "task1_json is a task on json"),
        (None, {"config": STACK}, "file_type", "what kind of file"),
        ("task4_compose", {"config": STACK, "broken_config": STACK}, "broken_config", "either"),
        ("task4_compose", {"config": STACK.replace("[db]", "[data]")}, "config", 'line 6: .* undefined service "data"'),
        ("task4_compose", {"broken_config": STACK}, "broken_config", "nothing is wrong"),
        ("task4_compose", {"config": STACK, "schema": {}}, "schema", "takes no schema"),
        ("task1_json", {"schema": "codecov"}, "schema", "needs a file of your own"),
        ("task7_nginx", {"config": "${LATER}", "tolerate": True}, "config", "no place for a fault"),
        ("task1_json", {"config": "[1]", "schema": "../codecov"}, "schema", "no schema named .* dependabot"),
        ("task1_json", {"config": "[1]", "schema": {"type": "whole"}}, "schema", "cannot be used"),
        ("task2_yaml", {"config": "a: 1", "schema": {"required": ["b"]}}, "config", "'b' is a required property"),
    ],
)
def test_bad_options_are_refused_with_the_cause(task, options, option, cause):
    with pytest.raises(InvalidOptions, match=cause) as refusal:
        ENV.scenario(make_setup(ENV, task, options=options))
    assert refusal.value.option == option


def test_an_unknown_difficulty_is_refused():
    with pytest.raises(ValidationError, match="difficulty"):
        make_setup(ENV, options={"difficulty": "brutal"})


def test_a_model_and_the_dashboard_see_the_file_and_its_error():
    seen = play(ENV, ENV.oracle(), "task4_compose").first_observation
    assert all(part in ENV.text(seen) for part in (seen.task_description, seen.broken_config, seen.error_message))
    widgets = {widget.kind: widget for widget in ENV.view(seen)}
    assert (widgets["editor"].text, widgets["editor"].field) == (seen.broken_config, "fixed_config")
    assert widgets["diff"].before == seen.broken_config


def test_the_manifest_names_a_grader_of_each_tasks_seed_0_scenario():
    manifest = manifest_of(ENV)
    assert resolve(manifest["app"]) is type(ENV)
    assert [entry["id"] for entry in manifest["tasks"]] == list(TASKS)
    for entry, task in zip(manifest["tasks"], ENV.tasks, strict=True):
        grader, rollout = resolve(entry["grader"]), play(ENV, ENV.oracle(), task.id)
        assert grader is task.grader
        assert (grader(), grader(""), grader(rollout.actions[0].fixed_config)) == (0.01, 0.01, 0.99)
        assert rollout.first_observation.num_bugs == task.details["num_bugs"]


def test_the_readme_lists_every_silent_fault_with_its_harm():
    readme = (module_folder(ENV).parent / "README.md").read_text()
    silent = [kind for format in FORMATS.values() for kind in format.fault_kinds if kind.harm]
    assert [kind.name for kind in silent if f"`{kind.name}` | {kind.harm} |" not in readme] == []


def test_behaviour_is_that_of_its_version():
    assert_golden(ENV, Path(__file__).with_name("golden_current.json"), seeds=range(1))


def test_behaviour_is_as_released_but_for_the_observations_new_fields():
    """`golden.json` holds the episodes of versions 1 and 2, and is never recorded again."""
    for name, released in json.loads(Path(__file__).with_name("golden.json").read_text())["episodes"].items():
        task, policy, seed = name.split()
        assert digest(ENV, task, policy, int(seed), without={"attempts_left", "task_status"}) == released, name


@pytest.mark.slow
def test_envhost_check_passes():
    """The task None is the episode that goes through every format."""
    assert check_environment(ENV, tasks=["task1_json", None], episodes=1).failures == []


@pytest.mark.slow
def test_openenv_accepts_the_manifest():
    command = openenv_command("validate", module_folder(ENV), "--level", "static")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
