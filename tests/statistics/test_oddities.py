"""Statistics and searches with episodes of a later release, and in a user's own folder."""

import contextlib
import subprocess
import sys

import pytest

from envhost_store.archive import AsyncArchive
from envhost_store.archive.archive import Archive
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings
from envhost_worker import totals
from harness.calls import new_id, ok, refused
from harness.made import episode, packed
from harness.service import free_port


def without_totals(run, **header):
    made = packed(episode(labels={"run": run}, **header))
    made.totals = None
    return made


def of_a_later_format(run):
    """Its summary is of our format, and its records are not."""
    made = without_totals(run)
    made.chunks = without_totals(run, format=12).chunks
    return made


async def test_an_episode_of_a_later_format_gets_no_false_total_and_holds_up_no_other(service, tmp_path, monkeypatch):
    monkeypatch.setattr(totals, "_EPISODES_AT_ONCE", 1)
    journal = Journal(StoreSettings(**service.settings).journal)
    with contextlib.closing(AsyncArchive(f"sqlite:///{tmp_path}/archive.sqlite")) as archive:
        made = [without_totals("a", at=1000.0), of_a_later_format("a")]
        ids = [each.tail.header.episode_id for each in made]
        await archive.run(lambda sql: sql.episodes.store(made))
        adding = totals.TotalsUpdater(History(journal, archive), archive)
        assert [await adding.add_totals() for _ in range(3)] == [True, True, False]
        assert await archive.run(lambda sql: sql.episodes.rewards(ids)) == {ids[0]: 2, ids[1]: None}
    await journal.connection.close()


def test_the_other_process_says_that_it_cannot_read_a_later_format(service):
    archive, made = Archive(StoreSettings(**service.settings).database), of_a_later_format(run := new_id())
    made.totals = packed(made.tail).totals
    with contextlib.closing(archive.database):
        archive.episodes.store([made])
    reply = service.http.get("/v1/stats", params={"label": f"run={run}", "by": "scenario", "options": True})
    assert "upgrade this one" in refused(reply, 503, "unavailable")


@pytest.mark.slow
def test_the_other_process_imports_nothing_from_the_working_folder(service, tmp_path):
    (tmp_path / "tokenize.py").write_text("raise SystemExit('a script of the user')")
    variables = service.processes("gateway")[0].environ() | {"ENVHOST_PORT": str(port := free_port())}
    with subprocess.Popen([sys.executable, "-P", "-m", "envhost_gateway"], cwd=tmp_path, env=variables) as gateway:
        try:
            service.wait_until_healthy(url := f"http://127.0.0.1:{port}")
            assert ok(service.http.get(f"{url}/v1/stats?label=run=none"))["episodes"] == 0
        finally:
            gateway.terminate()
