import json

import pytest

from harness.calls import new_id, ok
from harness.service import eventually
from tests.archive.playing import archived, play, read
from tests.worker.grading_service import GRADED


@pytest.fixture(scope="module")
def label(graded):
    """Marks a win in one step, a win in two, a counter's win, an abandoned episode, a live one and a fork."""
    labels = {"run": new_id()}
    first = graded.play(labels=labels)
    graded.play({"add": 2}, {"extra": {"note": "é\n\u2028"}}, task="more", labels=labels)
    play(graded, {}, env="counter", labels=labels)
    graded.play(goal=9, labels=labels).close()
    graded.play(goal=9, labels=labels)
    first.forks()
    archived(graded, first.episode_id)
    return f"run={labels['run']}"


def export(graded, *flags):
    done = graded.command("export", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def regrade(graded, grader, label):
    done = graded.command("regrade", "--grader", grader, "--label", label, "--json")
    return done, json.loads(done.stdout)


def test_trajectories_are_the_scored_episodes_without_forks(graded, label):
    counter, two, one = export(graded, "--label", label)
    assert [(each["env"], each["reward"]) for each in (counter, two, one)] == [
        ("counter", 1),
        ("graded", 3),
        ("graded", 1),
    ]
    stored = read(graded, two["episode_id"])["steps"]
    for name in ("action", "observation", "metadata"):
        assert [json.loads(step[name]) for step in two["steps"]] == [step[name] for step in stored]


@pytest.mark.slow
def test_a_chat_pairs_each_observation_with_the_action_that_followed(graded, label):
    [line] = export(graded, "--format", "chat", "--label", label, "--env", "graded", "--task", "more", "--min-score", 1)
    system, *turns = line["messages"]
    steps = read(graded, line["episode_id"])["steps"]
    assert system["content"].startswith("Reach the goal.")
    assert [each["role"] for each in turns] == ["user", "assistant"] * 2
    expected = [steps[0]["observation"], steps[1]["action"], steps[1]["observation"], steps[2]["action"]]
    assert [json.loads(each["content"]) for each in turns] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("form", "column"), [("trajectories", "steps"), ("chat", "messages")])
def test_an_export_of_mixed_environments_loads_as_a_data_set(graded, label, tmp_path, monkeypatch, form, column):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # Its variable is read once, for good.
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    path = tmp_path / "episodes.jsonl"
    export(graded, "--format", form, "--label", label, "--out", path, "--forks")
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    # Small chunks make the loader guess its schema from the first line alone, as it does from a large file's start.
    loaded = datasets.load_dataset("json", data_files=str(path), cache_dir=tmp_path, chunksize=100, split="train")
    assert loaded.to_list() == lines
    assert (len(lines), set(loaded["env"])) == (4, {"counter", "graded"})
    assert all(loaded[column])


@pytest.mark.slow
def test_a_failed_export_leaves_the_earlier_file(graded, tmp_path):
    (path := tmp_path / "episodes.jsonl").write_text("earlier")
    done = graded.command("export", "--label", "no-value", "--out", path)
    assert (done.returncode, done.stderr) == (1, "envhost: invalid: label: 'no-value' must have the form NAME=VALUE\n")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.slow
def test_regrade_counts_failures_apart_from_wrong_answers(graded):
    labels = {"run": new_id()}
    for verdict in ("", "", "refuse"):
        _, gate = graded.play_gated(labels=labels)
        gate.write_text(verdict)
    done, figures = regrade(graded, "gated", f"run={labels['run']}")
    assert figures == {
        "episodes": 3,
        "done": 2,
        "failed": 1,
        "skipped": 0,
        "mean": 0.5,
        "reasons": {"the gate says no": 1},
    }
    assert done.returncode == 1
    assert "3/3" in done.stderr


@pytest.mark.slow
def test_a_new_version_adds_a_grade_and_keeps_the_old_one(graded, label):
    def version():
        env = next(each for each in ok(graded.http.get("/v1/envs"))["envs"] if each["name"] == "graded")
        return next(each["version"] for each in env["graders"] if each["name"] == "tally")

    done, figures = regrade(graded, "tally", label)
    assert (done.returncode, figures["done"], figures["failed"], figures["skipped"], figures["mean"]) == (
        0,
        2,
        0,
        1,
        0.5,
    )
    (graded.folder / "version").write_text("2")
    graded.kill(GRADED)
    eventually(lambda: version() == "2")
    assert regrade(graded, "tally", label)[1] == regrade(graded, "tally", label)[1] == figures
    for line in export(graded, "--label", label, "--env", "graded"):
        assert [(each["version"], each["status"]) for each in json.loads(line["grades"])] == [
            ("1", "done"),
            ("2", "done"),
        ]
