"""The limits of searches and statistics, made small, on a real service's stores."""

import contextlib

import pytest

from envhost import EnvhostError
from envhost_store.archive import AsyncArchive, async_archive
from envhost_store.archive import statistics as archive_statistics
from envhost_store.archive.entries import Selection
from envhost_store.archive.subprocess_queries import StatisticsQuery
from envhost_store.journal import Journal
from envhost_store.queries import listing, statistics
from envhost_store.queries.totals import add_components
from envhost_store.settings import StoreSettings
from harness.calls import new_id, ok, refused
from tests.archive.playing import archived
from tests.support.groups import WIN, play


@pytest.fixture
async def stores(service):
    settings = StoreSettings(**service.settings)
    journal = Journal(settings.journal)
    with contextlib.closing(AsyncArchive(settings.database)) as archive:
        yield archive, listing.Listing(journal, archive)
    await journal.connection.close()


@pytest.fixture(scope="module")
def three(service):
    """Three archived scenarios, each with 21 bytes of options."""
    labels, options = {"run": new_id()}, {"rules": {"ab": "cd"}}
    archived(service, *(play(service.http, WIN, seed=n, labels=labels, options=options).episode_id for n in range(3)))
    return Selection(labels=tuple(labels.items()), text="win")


def test_the_length_of_a_searchs_text(service):
    assert ok(service.http.get("/v1/episodes", params={"q": "é" * 1000}))["episodes"] == []
    assert "1000" in refused(service.http.get("/v1/episodes", params={"q": "é" * 1001}), 422, "invalid")


async def test_the_matches_and_the_time_of_a_search_that_is_counted(stores, three, monkeypatch):
    monkeypatch.setattr(listing, "MAX_MATCHES", 3)
    assert await stores[1].count(three) == (3, True)
    for name, value in (("_WHOLE_SEARCH_S", 0), ("MAX_MATCHES", 2)):
        with monkeypatch.context() as patch, pytest.raises(EnvhostError, match=r"invalid: q: .* select fewer"):
            patch.setattr(listing, name, value)
            await stores[1].count(three)


async def test_the_scenarios_the_options_and_the_time_of_statistics(stores, three, monkeypatch):
    archive, query = stores[0], StatisticsQuery(three, "scenario", "hardest", 10, [], {}, 0)
    for module, name, most, code in (
        (statistics, "MAX_GROUPS", 3, "invalid"),
        (archive_statistics, "MAX_OPTIONS_BYTES", 63, "too_large"),
    ):
        monkeypatch.setattr(module, name, most - 1)
        with pytest.raises(EnvhostError, match=code):
            await archive.run(query)
        monkeypatch.setattr(module, name, most)
        assert b'"row_count":3' in await archive.run(query)
    with monkeypatch.context() as patch, pytest.raises(EnvhostError, match=r"unavailable: .* select fewer"):
        patch.setattr(async_archive, "_SUBPROCESS_TIMEOUT_S", 0.01)
        await archive.run_in_subprocess(query)
    assert b'"row_count":3' in await archive.run_in_subprocess(query)


def test_the_names_of_reward_components():
    sums = {}
    for _ in range(2):
        add_components(sums, {str(number): 1.0 for number in range(65)})
    assert sums == {str(number): 2.0 for number in range(64)}


async def test_the_ended_episodes_that_wait_for_the_archive(service, stores, monkeypatch):
    monkeypatch.setattr(listing, "_MAX_SCANNED", 16)
    with service.without_worker():
        played = [play(service.http, WIN) for _ in range(17)]
        assert (await stores[1].unarchived(Selection()))[1] > 0
        with pytest.raises(EnvhostError, match=r"unavailable: .* is a worker running"):
            await stores[1].page(Selection(), None, 1, "score")
    archived(service, *(each.episode_id for each in played))
    assert (await stores[1].page(Selection(), None, 1, "-score")).episodes[0].score == 1
