"""Several environments in one run, comparisons by run id, and options from files."""

import json

import pytest
from typer.testing import CliRunner

from envhost import Client, EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.main import build_app
from tests.evaluation.conftest import CASINO, SUMS, TAGGED

pytestmark = pytest.mark.slow


@pytest.fixture
def envhost(arcade, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(build_app(), line.split(), env={"ENVHOST_URL": arcade.url})


def test_several_environments_are_played_resumed_and_compared(envhost, tmp_path):
    both = "eval sums tagged --task sums:add --option sums:rounds=2"
    oracle = f"{both} --policy oracle --source {TAGGED} --source {SUMS} --out oracle --json"
    first = json.loads(envhost(f"{oracle} --episodes 2").stdout)
    done = envhost(f"{oracle} --episodes 3")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["run_id"], report["episodes"]) == (0, first["run_id"], 6)
    assert (report["mean_score"], report["by_env"]["sums"]["mean_reward"]) == ((1 + 0.875) / 2, 2)
    assert report["by_env"]["tagged"]["results"][:2] == first["by_env"]["tagged"]["results"]
    assert "| sums        | 3 " in envhost(f"{both} casino --policy random --episodes 3 --out random").stdout

    by_folder = json.loads(envhost("compare random oracle --json").stdout)
    assert (by_folder["by_env"]["sums"]["score_difference"], by_folder["by_env"]["tagged"]["pairs"]) == (1, 3)
    assert by_folder["left_out"] == {"casino": "only one of the runs played it"}
    random_id = json.loads((tmp_path / "random" / "report.json").read_text())["run_id"]
    assert json.loads(envhost(f"compare {random_id} {report['run_id']} --json").stdout) == by_folder
    one = envhost(f"compare random/tagged {report['by_env']['tagged']['run_id']} --json")
    assert json.loads(one.stdout) == by_folder["by_env"]["tagged"]


def test_one_environment_that_is_not_done_fails_the_whole_run(envhost):
    done = envhost("eval casino sums --policy random --episodes 2 --option casino:unlucky_seed=1")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "**Not done: casino (degraded).**")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eval sums sums --policy random", "named twice"),
        ("eval sums tagged --policy random --task add", "tagged has no task 'add'"),
        ("eval sums absent --policy random", "hosts no 'absent'"),
        (f"eval sums tagged --policy oracle --source {SUMS}", "tagged is not installed"),
        ("compare absent absent", "no folder or file 'absent', and the gateway has no run of that id"),
        ("compare runs/absent absent", "cannot read a report at runs/absent"),
        ("compare training training", "of the kind grpo, not an evaluation"),
        ("compare unended unended", "is running, and has no report"),
    ],
)
def test_a_mistake_is_named_before_anything_is_played(arcade, envhost, tmp_path, line, words):
    with Client(arcade.url) as client:
        client.save_run("training", kind="grpo", env="sums")
        client.save_run("unended", kind="eval", env="sums")
    error = envhost(line).exception
    assert isinstance(error, CommandError | EnvhostError)
    assert words in str(error)
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_json_for_an_option_that_wants_an_object_and_text_for_one_that_wants_text(envhost, tmp_path):
    (tmp_path / "odds.json").write_bytes(b'{"red": 2}\r\n')
    done = envhost("eval casino --policy random --episodes 1 --option odds=@odds.json --option rules=@odds.json --json")
    assert json.loads(done.stdout)["settings"]["options"] == {"odds": {"red": 2}, "rules": '{"red": 2}\r\n'}
    (tmp_path / "odds.json").write_text('{"red": 2,}')
    for line in ("eval casino --policy random", "train grpo casino", f"check {CASINO}"):
        assert "--option odds: cannot read odds.json as JSON" in str(
            envhost(f"{line} --option odds=@odds.json").exception
        )
