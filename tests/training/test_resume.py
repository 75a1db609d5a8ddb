import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from envhost_agents.training import Settings, TrainingError, train
from harness.service import eventually

pytestmark = pytest.mark.slow
CHECKPOINT = "checkpoint.safetensors"
WHOLE = {"trainer": "grpo", "whole_episodes": True, "group": 2, "options": {"lamps": 2}, "bfloat16": True}


def weights(folder):
    return (folder / "adapter/adapter_model.safetensors").read_bytes()


@pytest.mark.parametrize("fields", [{"trainer": "grpo", "options": {"lamps": 2}}, {"adapt": "head"}, WHOLE])
def test_a_stopped_run_resumes_to_the_same_weights(client, settings, tmp_path, fields):
    whole = train(client, settings(updates=4, **fields), tmp_path / "whole")
    seen, asks = [], iter([False, True])
    half = train(
        client,
        settings(updates=4, **fields),
        tmp_path / "parts",
        on_update=seen.append,
        should_stop=lambda: len(seen) >= 2 and next(asks),
    )
    assert half.status == client.run(half.run_id).status == "stopped" and 2 <= half.updates < 4
    rest = train(client, settings(updates=4, **fields), tmp_path / "parts")
    assert (rest.run_id, rest.points) == (half.run_id, whole.points)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


@pytest.mark.parametrize("trainer", ["reinforce", "grpo"])
def test_a_run_goes_on_through_kill_9_with_no_reward_made_up(lamps, client, settings, tmp_path, trainer):
    """The service dies in the middle of an episode, and the run ends as if it had not."""
    asked = settings(trainer, options={"lamps": 3}, group=3)
    calm = train(client, asked, tmp_path / "calm")
    restart, rounds = threading.Thread(target=lamps.start), iter(range(100))

    def kill_once():
        if next(rounds) == 4:
            lamps.kill_everything()
            restart.start()
        return False

    rough = train(client, asked, tmp_path / "rough", should_stop=kill_once)
    restart.join()
    assert rough.points == calm.points == client.run(rough.run_id).points
    assert weights(tmp_path / "rough") == weights(tmp_path / "calm")


def test_sigterm_stops_the_command_with_a_checkpoint(lamps, client, settings, tiny, tmp_path):
    flags = f"--layers 2 --rank 4 --learning-rate 0.02 --batch 4 --max-tokens 6 --updates 99999 --json --out {tmp_path}"
    command = [sys.executable, "-m", "envhost_cli", "train", "reinforce", "lamps", *flags.split()]
    variables = lamps.variables | {"MODEL_NAME": tiny, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        try:
            eventually((tmp_path / CHECKPOINT).exists, 300)
            with pytest.raises(TrainingError, match="another run"):
                train(client, settings(), tmp_path)
        finally:
            process.send_signal(signal.SIGTERM)
        stopped = json.loads(process.stdout.read())
    assert (stopped["status"], process.returncode) == ("stopped", 1)
    resumed = train(client, settings(updates=stopped["updates"] + 1), tmp_path)
    assert [point.model_dump() for point in resumed.points[:-1]] == stopped["points"]


def test_a_run_goes_on_with_a_version_that_names_its_own(client, settings, tmp_path):
    train(client, settings(updates=1), tmp_path)
    path = tmp_path / CHECKPOINT
    path.write_bytes(path.read_bytes().replace(rb"env_version\":\"1", rb"env_version\":\"9"))
    summary = train(client, settings(updates=2), tmp_path)
    assert (summary.status, summary.updates, summary.env_version) == ("done", 2, "9")


def test_a_checkpoint_that_does_not_fit_is_refused_and_left_alone(client, settings, tmp_path):
    train(client, settings(updates=1), tmp_path)
    path = tmp_path / CHECKPOINT
    good = path.read_bytes()
    for content, fields, message in [
        (good, {"rank": 8}, "rank 4, not 8"),
        (good.replace(b'"format":"1"', b'"format":"2"'), {}, "format '2'"),
        (good.replace(rb"env_version\":\"1", rb"env_version\":\"0"), {}, "is on lamps 0"),
        (good[:-100], {}, "not a whole checkpoint"),
    ]:
        path.write_bytes(content)
        with pytest.raises(TrainingError, match=message):
            train(client, settings(**fields), tmp_path)
        assert path.read_bytes() == content
    path.unlink()
    with pytest.raises(TrainingError, match="holds other files"):
        train(client, settings(), tmp_path)


@pytest.mark.parametrize(
    ("saved", "run_id", "more"),
    [
        ("format-1.safetensors", "format-1", {}),
        (f"../stored/release-0.2.0/{CHECKPOINT}", "release-0.2.0", {"whole_episodes": True}),
    ],
)
def test_a_checkpoint_of_format_1_still_opens(client, settings, tiny, tmp_path, monkeypatch, saved, run_id, more):
    """The file is of a run that had learnt the task, so only its weights can give the full score."""
    monkeypatch.chdir(tmp_path)
    Path("tiny").symlink_to(tiny)
    Path("run").mkdir()
    shutil.copy(Path(__file__).parent / saved, Path("run", CHECKPOINT))
    asked = settings("grpo", model="tiny", layers=1, rank=1, updates=21, eval_episodes=8, **more)
    summary = train(client, asked, Path("run"))
    assert (summary.run_id, summary.updates, summary.assessment.mean_score) == (run_id, 21, 1)


def test_a_released_checkpoint_keeps_its_settings_whatever_would_be_chosen_now(client, tiny, tmp_path):
    """The first release stored no learning rate if none was given, and knew nothing of the later settings."""
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    released = {"adapt": "layers", "rank": 16, "layers": 4, "batch": 8, "entropy": 0.1}
    plain = {"trainer": "grpo", "env": "lamps", "model": tiny, "group": 2}
    for folder, updates in (("whole", 2), ("parts", 1)):
        run = Settings(**plain, **released, updates=updates, learning_rate=1e-4, bfloat16=False, eval_episodes=0)
        train(client, run, tmp_path / folder)
    path = tmp_path / "parts" / CHECKPOINT
    with safe_open(path, "pt") as file:
        progress = json.loads(file.metadata()["progress"])
    del progress["settings"]["bfloat16"], progress["settings"]["whole_episodes"]
    progress["settings"]["learning_rate"] = None
    save_file(load_file(path), path, {"format": "1", "progress": json.dumps(progress)})

    with pytest.raises(TrainingError, match="whole_episodes False, not True"):
        train(client, Settings(**plain, whole_episodes=True), path.parent)
    summary = train(client, Settings(**plain, updates=2, eval_episodes=0), path.parent)
    assert summary.chosen == released | {"learning_rate": None, "bfloat16": False}
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_a_run_that_is_made_longer_keeps_what_was_chosen_for_it(client, tiny, tmp_path):
    plain = {"trainer": "reinforce", "env": "lamps", "model": tiny, "eval_episodes": 0}
    first, seen = train(client, Settings(**plain, updates=1), tmp_path), []
    more = train(client, Settings(**plain, updates=1000), tmp_path, on_update=seen.append, should_stop=seen.__len__)
    assert more.updates == 2 and first.chosen.items() <= more.chosen.items()
    assert (first.chosen["adapt"], client.run(more.run_id).settings["rank"]) == ("head", 16)
