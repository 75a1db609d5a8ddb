import multiprocessing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Engine, event
from sqlmodel import SQLModel

from envhost import EnvhostError
from envhost_store.archive.archive import Archive
from envhost_store.archive.entries import Selection
from harness.made import episode, store


def test_the_migrations_give_the_schema_that_the_code_expects(archive):
    with archive.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_batches_of_any_size_share_a_few_statements_on_sqlite(tmp_path):
    archive, statements = Archive(f"sqlite:///{tmp_path}/archive.sqlite"), set()

    def note(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO episodes"):
            statements.add(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        for size in range(1, 65):
            store(archive, *(episode(0) for _ in range(size)))
    finally:
        event.remove(Engine, "before_cursor_execute", note)
        archive.database.close()
    assert 0 < len(statements) <= 33


def start_and_store(url, barrier):
    archive = Archive(url)
    barrier.wait()
    store(archive, episode())


@pytest.mark.slow
def test_processes_that_start_at_once_migrate_once(url, archive):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(3)
    processes = [context.Process(target=start_and_store, args=(url, barrier)) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert len(archive.episodes.page(Selection(), None, 10)) == 3


def test_an_archive_from_a_newer_release_is_left_alone(url, archive):
    with archive.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    older = Archive(url)
    with pytest.raises(EnvhostError, match="if a newer envhost wrote it, upgrade this one"):
        store(older, episode())
    older.database.close()


@pytest.mark.parametrize("bad", ["mysql://user:hunter2@127.0.0.1/x", "hunter2", "sqlite://"])
def test_a_url_that_cannot_be_used_names_the_setting_and_no_password(bad):
    with pytest.raises(EnvhostError, match="ENVHOST_DATABASE_URL must be") as raised:
        Archive(bad)
    assert "hunter2" not in str(raised.value)


def test_a_file_that_is_no_database_is_reported_and_kept(tmp_path):
    (path := tmp_path / "archive.sqlite").write_text("my notes\n" * 100)
    with pytest.raises(EnvhostError, match="not a database"):
        store(Archive(f"sqlite:///{path}"), episode())
    assert path.read_text() == "my notes\n" * 100
