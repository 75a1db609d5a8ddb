"""`envhost doctor` on machines and settings, and `envhost --version`. Damaged folders are in test_damage.py."""

import resource
import shutil
import sys
from importlib import metadata

import psycopg
import pytest

from envhost_cli.local import machine_checks
from envhost_store.health.findings import Level
from harness.service import free_port
from tests.manual.blocks import find, shell
from tests.support.postgres import Postgres
from tests.support.stores import envhost


def test_the_version():
    assert envhost("--version").stdout == f"envhost {metadata.version('envhost')}\n"


def test_the_manuals_example_finds_nothing_wrong_in_an_empty_folder_and_leaves_it_empty(tmp_path):
    [example] = find("docs/guides/operating/troubleshooting.md", "sh", "envhost doctor")
    assert shell(example.text, tmp_path).endswith("Nothing is wrong.\n")
    assert list(tmp_path.iterdir()) == []


def test_a_running_service_is_checked_through_its_redis(service):
    checked = service.command("doctor")
    assert checked.returncode == 0, checked.stdout
    assert all(words in checked.stdout for words in ("in use by `envhost up`", "redis.sock) can be used", "is whole"))


def test_every_problem_is_listed_with_what_to_do(tmp_path):
    (tmp_path / "file").touch()
    variables = {
        "ENVHOST_DATA_DIR": str(tmp_path / "file" / "data"),
        "ENVHOST_JOURNAL_URL": f"redis://127.0.0.1:{free_port()}",
        "ENVHOST_ACCESS": "open",
        "ENVHOST_GRADE_RUNNERS": "many",
    }
    checked = envhost(
        "doctor", variables=variables, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    lines = checked.stdout.splitlines()
    assert (checked.returncode, lines[-1]) == (1, "Found 5 problems.")
    for words in ("ENVHOST_ACCESS", "ENVHOST_GRADE_RUNNERS", "does not answer", "256 open files", "is not a folder"):
        [place] = [number for number, line in enumerate(lines) if words in line]
        assert (lines[place].startswith("ok"), lines[place + 1].startswith(" ")) == (False, True)


def test_a_misspelt_folder_is_not_called_sound(tmp_path):
    checked = envhost("doctor", "--data-dir", tmp_path / "nowhere")
    assert (checked.returncode, "there is no folder" in checked.stderr) == (1, True)


def test_a_missing_redis_program_is_mentioned_and_not_fetched(tmp_path):
    checked = envhost("doctor", variables={"PATH": str(tmp_path), "ENVHOST_CACHE_DIR": str(tmp_path)}, cwd=tmp_path)
    assert "`envhost up` fetches conda-forge's" in checked.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_python_without_sqlite_is_named(tmp_path):
    (tmp_path / "_sqlite3.py").write_text("raise ImportError('it was not built')")
    if "_sqlite3" in sys.builtin_module_names:
        pytest.skip("this Python's sqlite3 cannot be hidden")
    checked = envhost("doctor", variables={"PYTHONPATH": str(tmp_path)})
    assert (checked.returncode, "cannot import sqlite3" in checked.stdout, checked.stderr) == (1, True, "")


def test_a_disk_with_too_little_room(tmp_path, monkeypatch):
    monkeypatch.setattr(machine_checks, "_LEAST_FREE_BYTES", shutil.disk_usage(tmp_path).total + 1)
    assert machine_checks.check_disk(tmp_path / "new").level is Level.WARNING


@pytest.mark.slow
def test_postgresql_is_checked_and_not_migrated(tmp_path):
    with Postgres() as postgres:
        url = postgres.new_database()
        checked = envhost("doctor", variables={"ENVHOST_DATABASE_URL": url}, cwd=tmp_path)
        assert (checked.returncode, "PostgreSQL has no tables yet" in checked.stdout) == (0, True)
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall() == []
        checked = envhost("doctor", variables={"ENVHOST_DATABASE_URL": f"{url}x"}, cwd=tmp_path)
        assert (checked.returncode, "does not exist" in checked.stdout) == (1, True)
