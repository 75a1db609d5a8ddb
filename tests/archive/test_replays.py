"""The queue of the worker's replays and the marks that they leave, in both databases."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Raw

from envhost import wire
from envhost_store.archive.entries import Mismatch, MismatchCount, ReplayCount, Selection
from envhost_store.archive.replays import MAX_WAITING
from envhost_store.replays import differences
from envhost_worker.archiver import sample_of
from envhost_worker.settings import Settings
from harness.made import episode, packed, store


def queue(archive, *episodes):
    ids = [each.header.episode_id for each in episodes]
    archive.episodes.store([packed(each) for each in episodes], to_replay=set(ids))
    return ids


def mark(archive, whole, repeatable=True, recycled=False, ago_s=0):
    queue(archive, whole)
    found = {"observation": {"stored": "nul\x00 😀", "replayed": "2"}}
    mismatch = Mismatch(1, found, repeatable, recycled, time.time() - ago_s)
    archive.replays.finish(archive.replays.take(60), mismatch)
    return mismatch


def test_the_sample_is_about_one_in_a_hundred_and_has_no_lost_episode(monkeypatch):
    monkeypatch.delenv("ENVHOST_REPLAY_SHARE", raising=False)
    monkeypatch.setattr("envhost_worker.archiver.random", random.Random(0))
    batch = [packed(episode(0, status)) for status in ("finished", "truncated", "abandoned", "lost") * 1000]
    assert 15 < len(sample_of(batch, Settings().replay_share)) < 45
    assert sample_of(batch, 1) == {each.tail.header.episode_id for each in batch if each.tail.status != "lost"}
    assert sample_of(batch, 0) == set()


@pytest.mark.parametrize("share", ["-0.1", "5", "nan", "1%"])
def test_a_share_that_is_not_from_0_to_1_is_refused_by_name(monkeypatch, share):
    monkeypatch.setenv("ENVHOST_REPLAY_SHARE", share)
    with pytest.raises(SystemExit, match="ENVHOST_REPLAY_SHARE"):
        Settings.load()


def test_an_episode_is_queued_once_and_comes_back_until_it_is_finished(archive):
    store(archive, episode())
    [episode_id] = queue(archive, whole := episode(7))
    lost = archive.replays.take(lease_s=0)
    again = archive.replays.take(lease_s=60)
    assert (lost.tries, again.tries, again.episode_id, again.last_step) == (1, 2, episode_id, 7)
    archive.replays.postpone(lost, 0)
    assert archive.replays.take(60) is None
    archive.replays.postpone(again, 0)
    archive.replays.finish(archive.replays.take(0))
    queue(archive, whole)
    assert archive.replays.count(60) == ReplayCount()
    assert archive.grades.page(None, (), None, 10) == []


def test_workers_take_each_episode_once(archive):
    ids = queue(archive, *(episode(0) for _ in range(40)))
    with ThreadPoolExecutor(4) as workers:
        taken = workers.map(lambda _: list(iter(lambda: archive.replays.take(600), None)), range(4))
    assert sorted(due.episode_id for some in taken for due in some) == sorted(ids)


def test_the_newest_go_first_and_the_oldest_are_dropped_from_a_full_queue(archive):
    [oldest] = queue(archive, episode(0))
    under_way = archive.replays.take(0)
    queue(archive, *(episode(0) for _ in range(MAX_WAITING)))
    [newest] = queue(archive, episode(0))
    assert (archive.replays.count(60).waiting, archive.replays.take(60).episode_id) == (MAX_WAITING, newest)
    archive.replays.finish(under_way, mismatch := Mismatch(0, {}, True, False, time.time()))
    assert (archive.replays.count(60).waiting, archive.episodes.summary(oldest).mismatch) == (MAX_WAITING, mismatch)


def test_marks_are_read_filtered_and_paged(archive):
    honest = store(archive, *(episode(labels={"a": "b"}) for _ in range(3)))
    marked = [episode(labels={"a": value}) for value in "bbbc"]
    marks = {each.header.episode_id: mark(archive, each) for each in marked}
    everything = archive.episodes.page(Selection(), None, 10)
    assert {each.episode_id: each.mismatch for each in everything} == marks | {
        e.header.episode_id: None for e in honest
    }
    for mismatch, labels, count in ((True, (), 4), (False, (), 3), (True, (("a", "b"),), 3), (False, (("a", "c"),), 0)):
        selection, found = Selection(mismatch=mismatch, labels=labels), []
        while page := archive.episodes.page(selection, found[-1].episode_id if found else None, 2):
            found += page
        assert (found, len(found)) == (list(filter(selection.admits, everything)), count)


def test_recent_marks_and_recycles_are_counted_by_environment(archive):
    recycle = mark(archive, episode(env="a"), recycled=True)
    mark(archive, episode(env="a", env_version="2"), recycled=True)
    mark(archive, episode(env="a"), recycled=True, ago_s=1000)
    mark(archive, episode(env="a"))
    mark(archive, episode(env="b"), repeatable=False)
    assert archive.replays.count(500).mismatches == {"a": MismatchCount(3, 3, 2), "b": MismatchCount(1, 0, 0)}
    assert archive.replays.recycles("a", "1", 500) == [recycle.found_at]


def test_retention_deletes_marks_and_replays_and_a_late_mark_leaves_nothing(archive):
    mark(archive, episode(at=time.time() - 1000))
    queue(archive, episode(at=time.time() - 1000))
    under_way = archive.replays.take(60)
    assert archive.episodes.delete_ended_before(time.time() - 100, 10) == 2
    assert archive.replays.count(60) == ReplayCount()
    archive.replays.finish(under_way, Mismatch(0, {}, True, False, time.time()))
    assert archive.replays.count(60) == ReplayCount()


def test_a_mark_shows_the_stretch_in_which_long_outcomes_differ():
    stored, replayed = (wire.Turn(wire.EMPTY, Raw(wire.encode({"text": "x" * 5000 + end}))) for end in ("old", "new"))
    shown = differences(stored, replayed, shown_chars=200)["observation"]
    assert (shown["stored"][-6:], shown["replayed"][-6:]) == ('xold"}', 'xnew"}')
    assert len(shown["stored"]) <= 200
    assert differences(*(wire.Turn(wire.EMPTY, Raw(each)) for each in (b'{"a":1,"b":2}', b'{"b":2, "a":1}'))) == {}
