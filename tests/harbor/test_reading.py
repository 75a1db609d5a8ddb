"""What is made of a task's folder, and why one is skipped."""

import io
import shutil
import tarfile

import pytest

from envhost.grading import GradingFailed
from envhost.harbor.verifier import read_reward
from envhost_cli.errors import CommandError
from envhost_cli.harbor import layers, rows, tasks
from envhost_cli.harbor.engine import Build
from envhost_cli.harbor.folder import Folder
from envhost_cli.harbor.tasks import find_tasks, read_task
from envhost_store.blobs import open_blobs
from envhost_store.blobs.snapshots import load_snapshot
from tests.harbor.making import OURS, PAY, import_tasks, write_task

SEPARATE = '[verifier]\nenvironment_mode = "separate"\n'
STEP = {"steps__one__instruction_md": "Go."}
SKIPPED = [
    ("Docker Compose", "", {"environment__docker-compose_yaml": "services: {}"}),
    ("a GPU", "[environment]\ngpus = 1", {}),
    ("a TPU", '[environment.tpu]\ntype = "v4"', {}),
    ("the system 'Windows'", '[environment]\nos = "Windows"', {}),
    ("an MCP server", '[[environment.mcp_servers]]\nname = "search"', {}),
    ("outlives its command, since it has a healthcheck", '[environment.healthcheck]\ncommand = "true"', {}),
    ("has an ENTRYPOINT", "", {"environment__Dockerfile": "FROM a\nENTRYPOINT ./serve\n"}),
    ("[[verifier.collect]]", '[[verifier.collect]]\ncommand = "dump"', {}),
    ("the user agent", '[agent]\nuser = "agent"', {}),
    ("the user 1000", "[verifier]\nuser = 1000", {}),
    ("the user app", "", {"environment__Dockerfile": "FROM a\nUSER app:app\n"}),
    ("this machine's variable JUDGE_KEY", '[verifier.env]\nKEY = "${JUDGE_KEY}"', {}),
    ("verifier.env.a;b", '[verifier.env]\n"a;b" = "1"', {}),
    ("have `exclude`", f'artifacts = [{{source = "/app", exclude = ["*.o"]}}]\n{SEPARATE}', {}),
    ("a key other than `reward`", '[[steps]]\nname = "one"\nmin_reward = {style = 1}', STEP),
    ("steps.0.name", '[[steps]]\nname = ".."', {}),
    ("no steps/one/instruction.md", '[[steps]]\nname = "one"', {}),
    ("agent.timeout_sec", "[agent]\ntimeout_sec = nan", {}),
    ("environment.docker_image", '[environment]\ndocker_image = "a\\nRUN b"', {}),
    ("task.toml is not TOML", "[agent", {}),
    ("no task.toml", None, {}),
    ("no instruction.md", "", {"instruction_md": None}),
    ("instruction.md is empty", "", {"instruction_md": "# canary\n\n"}),
    ("no tests/test.sh", "", {"tests__test_sh": None}),
    ("leaves out its test.sh", "", {"tests___harborignore": "*.sh"}),
    ("neither environment/Dockerfile nor a docker_image", "", {"environment__Dockerfile": None}),
    ("failed to build", "", {"environment__Dockerfile": "FROM a\nRUN false\n"}),
]


def imported(source, data_dir):
    report = import_tasks(source, data_dir)
    assert report.skipped == {}
    return Folder(data_dir, "ours").tasks()


def last_layer(data_dir, snapshot):
    blobs = open_blobs(str(data_dir / "blobs"))
    with tarfile.open(fileobj=io.BytesIO(blobs.get(load_snapshot(blobs, snapshot).image[-1]))) as layer:
        return {each.name: layer.extractfile(each).read() for each in layer if each.isfile()}


def test_each_task_that_cannot_run_is_skipped_with_its_reason_and_the_rest_go_on(tmp_path):
    for number, (_, config, files) in enumerate(SKIPPED):
        write_task(tmp_path / "tasks" / str(number), config, **files)
    write_task(tmp_path / "tasks" / "all")
    root = '[agent]\nuser = "root"\n[verifier]\nuser = 0'
    write_task(tmp_path / "tasks" / "sound", root, environment__Dockerfile="FROM a\nUSER app\n")
    (tmp_path / "tasks" / "notes").mkdir()
    report = import_tasks(tmp_path / "tasks", tmp_path / "data")
    assert report.imported == ["sound"]
    assert "rename its folder" in report.skipped.pop("all")
    assert len(report.skipped) == len(SKIPPED)
    assert {name: reason for name, reason in report.skipped.items() if SKIPPED[int(name)][0] not in reason} == {}


@pytest.mark.parametrize(
    ("link", "target", "reason"),
    [
        ("tests/secret", "../../outside", "leads out of the task's folder"),
        ("instruction.md", "../outside", "leads out of the task's folder"),
        ("tests/loop", ".", "a link to a folder that holds it"),
        ("tests/dangling", "nowhere", "not a file or folder"),
    ],
)
def test_a_link_stays_in_its_task(tmp_path, link, target, reason):
    (tmp_path / "outside").write_text("Not the task's.")
    (write_task(tmp_path / "task") / link).unlink(missing_ok=True)
    (tmp_path / "task" / link).symlink_to(target)
    assert reason in import_tasks(tmp_path / "task", tmp_path / "data").skipped["task"]


def test_a_row_has_what_the_task_says_and_harbors_defaults(tmp_path):
    greeting, column = imported(OURS, tmp_path)
    assert (column.name, column.difficulty) == ("sum-column", "easy")
    assert [(each.agent_timeout_s, each.verifier_timeout_s) for each in (*column.stages, *greeting.stages)] == [
        (300, 60),
        (None, 600),
    ]
    assert greeting.stages[0].instruction.startswith("`bash greet.sh")
    start = load_snapshot(open_blobs(str(tmp_path / "blobs")), greeting.image)
    assert (start.directory, start.variables) == ("/app", {"PATH": "/bin", "OF_IMAGE": "yes", "GREETING": "Hello"})
    assert start.keeps == (greeting.stages[0].tests,)


def test_a_template_takes_its_default_and_never_this_machines_value(tmp_path, monkeypatch):
    monkeypatch.setenv("MODE", "secret")
    [task] = imported(write_task(tmp_path / "task", '[verifier.env]\nA = "${MODE:-quick}"\nB = "$MODE"'), tmp_path)
    assert task.stages[0].verifier_variables == {"A": "quick", "B": "$MODE"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_that_were_saved_on_windows_give_the_same_task(tmp_path, encoding):
    task = shutil.copytree(OURS / "fix-greeting", tmp_path / "task")
    with (task / "instruction.md").open("a") as file:
        file.write("The café’s guests are waiting.\n")
    clean, solution = imported(task, tmp_path / "clean"), "harbor/ours/solutions/task.json"
    for name in ("task.toml", "instruction.md", "tests/test.sh", "solution/solve.sh"):
        saved_as = "utf-8-sig" if name.endswith(".sh") else encoding
        (task / name).write_text((task / name).read_text(), saved_as, newline="\r\n")
    assert imported(task, tmp_path / "saved") == clean
    assert (tmp_path / "saved" / solution).read_text() == (tmp_path / "clean" / solution).read_text()


def test_tests_are_packed_without_what_is_ignored_and_with_their_data_as_it_is(tmp_path):
    files = {"tests___harborignore": "*.log\ncache/\n", "tests__data___harborignore": "!kept.log\n"}
    files |= dict.fromkeys(["tests__a_log", "tests__cache__b", "tests__data__kept_log", "tests__data__c_log"], "x\r\n")
    (write_task(tmp_path / "task", **files) / "tests/told").symlink_to("../instruction.md")
    [task] = imported(tmp_path / "task", tmp_path)
    assert last_layer(tmp_path, task.stages[0].tests) == {
        "tests/data/kept.log": b"x\r\n",
        "tests/test.sh": PAY.encode(),
        "tests/told": b"Make the file done.\n",
    }


def test_the_limits_of_a_task(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "MAX_SOLUTION_BYTES", 10)
    monkeypatch.setattr(rows, "MAX_PATHS", 1)
    write_task(tmp_path / "tasks" / "longest", instruction_md="x" * tasks.MAX_TEXT_BYTES, solution__solve_sh="x" * 10)
    write_task(tmp_path / "tasks" / "longer", instruction_md="x" * (tasks.MAX_TEXT_BYTES + 1))
    write_task(tmp_path / "tasks" / ("n" * 128), solution__solve_sh="x" * 11)
    write_task(tmp_path / "tasks" / ("n" * 129))
    two = {"steps__one__workdir__a": "", "steps__one__workdir__b": ""}
    write_task(tmp_path / "tasks" / "wide", '[[steps]]\nname = "one"', **STEP, **two)
    report = import_tasks(tmp_path / "tasks", tmp_path / "data")
    assert (report.imported, report.without_solution) == (["longest", "n" * 128], ["n" * 128])
    assert "over the limit of 1,048,576 bytes" in report.skipped["longer"]
    assert "up to 128" in report.skipped["n" * 129]
    assert "more than 1 files" in report.skipped["wide"]


def test_a_folder_with_no_task_says_where_they_may_be(tmp_path):
    write_task(tmp_path / "repository" / "tasks" / "one")
    with pytest.raises(CommandError, match=r"did you mean .*/repository/tasks\?"):
        find_tasks(tmp_path / "repository")
    with pytest.raises(CommandError, match=r"cannot read the folder .*No such file"):
        find_tasks(tmp_path / "missing")


@pytest.mark.parametrize(
    ("written", "built"),
    [
        ("FROM ubuntu\n", "FROM ours:1\n"),
        ("\ufefffrom docker.io/library/ubuntu:latest AS a\r\n", "\ufefffrom ours:1 AS a\r\n"),
        (
            "FROM --platform=x ubuntu\nCOPY --from=ubuntu /a /a\n",
            "FROM --platform=x ours:1\nCOPY --from=ours:1 /a /a\n",
        ),
        ("# FROM ubuntu\nFROM ubuntu:24.04\nRUN echo FROM ubuntu\n", None),
    ],
)
def test_a_base_is_substituted_only_where_it_is_named_as_an_image(tmp_path, written, built):
    task = read_task(write_task(tmp_path, environment__Dockerfile=written))
    assert Build(task.image, {"ubuntu": "ours:1"}).dockerfile.decode() == (built or written)


@pytest.mark.parametrize(
    ("name", "content", "reward"),
    [
        ("reward.txt", b" 0.25\r\n", 0.25),
        ("reward.json", b'{"accuracy": 0.5}', 0.5),
        ("reward.json", b'{"seconds": 31, "reward": 1}', 1),
        ("reward.json", b'{"passed": true}', 1),
    ],
)
def test_a_reward(name, content, reward):
    assert read_reward(name, content) == reward


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("reward.txt", [b"", b"passed", b"1\n1\n", b"\xff"], "is not a number:"),
        ("reward.txt", [b"nan", b"inf", b"-1", b"85"], "not a number from 0 to 1"),
        ("reward.json", [b"", b"1", b"{}", b"[" * 100_000], "not an object of numbers"),
        ("reward.json", [b'{"reward": NaN}', b'{"a": 1e309}', b'{"a": "1"}', b'{"a": null}'], "from 0 to 1"),
        ("reward.json", [b'{"style": 1, "tests": 0}'], "several keys, and none is `reward`: style, tests"),
    ],
    ids=range(5),
)
def test_what_is_no_reward_is_an_error_and_never_0(name, contents, cause):
    for content in contents:
        with pytest.raises(GradingFailed, match=cause):
            read_reward(name, content)
