"""An import that is repeated, interrupted or refused, and what it tells its operator."""

import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from envhost.config import SandboxConfig, load_config
from envhost.harbor import read_tasks
from envhost_cli.errors import CommandError
from envhost_cli.harbor import importing
from envhost_cli.harbor.folder import Folder
from envhost_cli.harbor.hosting import Host
from envhost_cli.harbor.reporting import describe
from envhost_store.blobs import open_blobs
from tests.harbor.making import OURS, PAY, WithoutDocker, import_tasks, write_task
from tests.manual.blocks import find


def images(data_dir):
    return {each.name: each.image for each in Folder(data_dir, "ours").tasks()}


def test_only_what_changed_is_built_again_and_what_was_replaced_is_unpinned(tmp_path):
    source, blobs = shutil.copytree(OURS, tmp_path / "tasks"), open_blobs(str(tmp_path / "blobs"))
    assert import_tasks(source, tmp_path).built == 2
    first, written = images(tmp_path), (tmp_path / "harbor/ours/tasks.jsonl").stat()
    assert import_tasks(source, tmp_path).built == 0
    assert (tmp_path / "harbor/ours/tasks.jsonl").stat().st_ino == written.st_ino

    (source / "sum-column/tests/expected.txt").write_text("101\n")
    assert import_tasks(source, tmp_path).built == 0
    assert [name for name, image in images(tmp_path).items() if image != first[name]] == ["sum-column"]
    assert set(images(tmp_path).values()) <= blobs.pinned() and first["sum-column"] not in blobs.pinned()

    (source / "sum-column/environment/orders.csv").write_text("item,amount\n")
    assert import_tasks(source, tmp_path).built == 1
    assert import_tasks(source, tmp_path, bases={"python:3.12-slim": "other"}).built == 2
    shutil.rmtree(source / "fix-greeting")
    assert import_tasks(source, tmp_path).removed == ["fix-greeting"]
    assert len(blobs.pinned()) == 2  # The task, and its bare image.
    assert [each.name for each in (tmp_path / "harbor/ours/solutions").iterdir()] == ["sum-column.json"]


def test_images_are_built_again_for_a_blob_store_that_lacks_them(tmp_path):
    import_tasks(OURS, tmp_path)
    shutil.rmtree(tmp_path / "blobs")
    assert import_tasks(OURS, tmp_path).built == 2


def test_an_interrupted_import_changes_no_task_and_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_IMAGES", 2)
    import_tasks(OURS, tmp_path)
    served = images(tmp_path)
    for name in "abcd":
        write_task(tmp_path / "tasks" / name, environment__Dockerfile=f"FROM {name}\n")
    write_task(tmp_path / "tasks" / "d", environment__Dockerfile="FROM d\nRUN interrupt\n")
    with pytest.raises(KeyboardInterrupt):
        import_tasks(tmp_path / "tasks", tmp_path)
    assert images(tmp_path) == served and set(served.values()) <= open_blobs(str(tmp_path / "blobs")).pinned()
    write_task(tmp_path / "tasks" / "d", environment__Dockerfile="FROM d\n")
    assert import_tasks(tmp_path / "tasks", tmp_path, engine=(engine := WithoutDocker())).imported == [*"abcd"]
    assert engine.built == ["FROM c\n", "FROM d\n"]


def test_an_import_in_which_every_task_fails_leaves_the_environment_as_it_was(tmp_path):
    import_tasks(OURS, tmp_path)
    served = images(tmp_path)
    assert import_tasks(write_task(tmp_path / "bad", "[agent"), tmp_path).imported == []
    assert images(tmp_path) == served and set(served.values()) <= open_blobs(str(tmp_path / "blobs")).pinned()


def test_a_task_has_a_name_and_a_seed_in_all(tmp_path):
    import_tasks(OURS, tmp_path)
    found = {
        task.id: [row["name"] for row in task.dataset.rows("test")] for task in read_tasks(tmp_path / "harbor/ours")
    }
    assert found == {"all": ["fix-greeting", "sum-column"]} | {name: [name] for name in ("fix-greeting", "sum-column")}


def test_the_operator_is_told_what_may_not_work(tmp_path):
    write_task(tmp_path / "tasks" / "online", '[environment]\nmemory = "4G"', tests__test_sh=f"{PAY}pip install a\n")
    closed = {"solution__solve_sh": "", "tests__test_sh": f"{PAY}# pip install a\n"}
    write_task(tmp_path / "tasks" / "closed", '[environment]\nnetwork_mode = "no-network"', **closed)
    report = import_tasks(tmp_path / "tasks", tmp_path, bases={"ubunto": "other"})
    assert list(describe(report, "ours", SandboxConfig())) == [
        "--base ubunto had no effect, because no task names that image.",
        "Without a solution/solve.sh of up to 16 MiB, so with no oracle: online.",
        "Asking for the network, and running offline until you set `network = true` under [envs.ours.sandbox] in "
        "envhost.toml: online.",
        "With a test.sh that seems to download something, so that offline even a right answer may score 0: online.",
        "A task asks for 4,096 MB of memory, and gets 2,048 until you set `memory_mb` under [envs.ours.sandbox] in "
        "envhost.toml.",
    ]
    (tmp_path / "envhost.toml").write_text(find("docs/guides/hosting/harbor.md", "toml")[0].text + "memory_mb = 4096\n")
    assert list(describe(report, "ours", load_config(tmp_path / "envhost.toml").envs["ours"].sandbox))[2:] == [
        "Asking for no network, and getting it because of [envs.ours.sandbox] in envhost.toml: closed."
    ]


def test_what_is_refused_before_anything_is_built(tmp_path, monkeypatch):
    engine = WithoutDocker()
    for name, cause in {"../up": "cannot be a name", "aegis": "already an environment 'aegis'"}.items():
        with pytest.raises(CommandError, match=cause):
            Host(tmp_path, None).add(name, OURS, {}, engine)
    (tmp_path / "harbor/ours").mkdir(parents=True)
    with FileLock(tmp_path / "harbor/ours/.lock"), pytest.raises(CommandError, match="another command is importing"):
        Host(tmp_path, None).add("ours", OURS, {}, engine)
    monkeypatch.setenv("ENVHOST_BLOBS_URL", str(OURS / "sum-column/task.toml"))
    with pytest.raises(CommandError, match=r"cannot use the blob store: .*task\.toml"):
        Host(tmp_path, None).add("ours", OURS, {}, engine)
    assert engine.built == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "importing a task needs Docker, and there is no command `docker`"),
        (["--base", "python="], "'' is not an image's name"),
        (["--port", "80"], "--port does not go with --harbor"),
    ],
)
def test_the_command_says_what_is_wrong(tmp_path, flags, cause):
    command = [sys.executable, "-m", "envhost_cli", "envs", "add", "ours", "--harbor", OURS, "--data-dir", tmp_path]
    done = subprocess.run([*command, *flags], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
