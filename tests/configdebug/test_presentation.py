"""What a person and a model are told about each attempt, and about the files of the episode."""

from envhost import play
from envhost_configdebug.generation.description import schema_in
from envhost_configdebug.models import Observation
from tests.support.configdebug import ENV


def unchanged(observation):
    return {"fixed_config": observation.broken_config}


def results(observation):
    return [(each.text, each.tone) for each in ENV.view(observation) if getattr(each, "result", False)]


def titled(observation):
    return {each.title: each for each in ENV.view(observation)}


def test_a_new_file_comes_with_the_verdict_on_the_last_and_its_error_is_no_verdict():
    rollout = play(ENV, lambda seen: (unchanged if seen.file_type == "yaml" else ENV.oracle())(seen))
    solved, *_, failed = (each.observation for each in rollout.outcomes[:6])
    good = "Solved: the JSON file is repaired. A new file follows: the YAML file, file 2 of 7, with 5 attempts."
    bad = "Not solved: the YAML file was not repaired in 5 attempts. A new file follows: the Dockerfile, file 3 of 7"
    assert results(rollout.first_observation) == []
    assert results(solved) == [(good, "good")]
    assert results(failed) == [(f"{bad}, with 5 attempts.", "bad")]
    assert ENV.text(solved).startswith(good) and ENV.text_since(solved, failed).startswith(bad)
    error = titled(solved)["Error to repair"]
    assert (error.text, error.tone, error.result) == (solved.error_message, "plain", False)
    files = titled(failed)["This episode's files"]
    assert [row[2] for row in files.rows] == ["solved", "failed", "open", *["waiting"] * 4]
    assert files.highlight == 2 and "File 3 of 7" in titled(failed)
    progress = ENV.progress(rollout.scenario, rollout.states[6])
    assert (progress.tasks_completed, progress.tasks_failed) == (["task1_json"], ["task2_yaml"])
    assert (progress.tasks_remaining[0], progress.attempts_left) == ("task3_dockerfile", 5)


def test_one_file_counts_its_attempts_down_and_is_not_completed_by_failing():
    rollout = play(ENV, unchanged, "task4_compose")
    seen = [each.observation for each in rollout.outcomes]
    assert [each.attempts_left for each in seen] == [4, 3, 2, 1, 0]
    assert results(seen[0]) == [("Not solved yet. 4 attempts are left.", "warning"), (seen[0].error_message, "bad")]
    assert results(seen[3])[0][0] == "Not solved yet. 1 attempt is left."
    assert results(seen[4])[0][0].endswith("was not repaired in 5 attempts.")
    assert "\nAttempts left at this file: 3.\n" in ENV.text_since(seen[0], seen[1])
    assert not any("of 7" in str(ENV.view(each)) + ENV.text(each) for each in (rollout.first_observation, *seen))
    progress = ENV.progress(rollout.scenario, rollout.states[-1])
    assert (progress.tasks_completed, progress.tasks_failed, progress.tasks_remaining) == ([], ["task4_compose"], [])


def test_an_earlier_versions_observation_is_shown_without_what_it_did_not_record():
    rollout = play(ENV, ENV.oracle(), "task4_compose")
    first, last = (
        Observation.model_validate(each.model_dump(exclude={"attempts_left", "task_status"}))
        for each in (rollout.first_observation, rollout.outcomes[0].observation)
    )
    assert titled(first)["The task"].rows[0][-1] is None
    assert titled(first)["Error"].text == first.error_message
    assert results(first) == [] and [tone for _, tone in results(last)] == ["good"]
    assert ENV.text(first) == ENV.text(rollout.first_observation)


def test_a_schema_is_a_document_apart_from_the_description():
    seen = play(ENV, ENV.oracle(), "task1_json").first_observation
    widgets = titled(seen)
    assert widgets["The JSON Schema that it must fit"].value == schema_in(seen.task_description)
    assert "{" not in widgets["Description"].text and "Repair this JSON file." in widgets["Description"].text
