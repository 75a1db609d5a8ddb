"""Whatever happens beside a pass, or to it, no needed blob is lost."""

import asyncio
import itertools
import shutil
from pathlib import Path

import pytest

from envhost.errors import EnvhostError
from envhost_store.blobs import BlobError, layout
from envhost_store.blobs.checks import check_blobs
from envhost_store.health.findings import Level
from envhost_worker.collector import Collector
from envhost_worker.collector.marking import Marker
from harness.service import free_port
from tests.blobs.deployment import GRACE_S, step


def once_before(monkeypatch, method, event):
    """Make the next pass wait for `event` before it first calls that method of its `Marker`."""
    original = getattr(Marker, method)

    async def patched(*arguments):
        monkeypatch.setattr(Marker, method, original)
        await event()
        await original(*arguments)

    monkeypatch.setattr(Marker, method, patched)


async def test_a_blob_that_is_committed_only_after_it_was_set_aside_is_put_back(deploy, place):
    one = deploy(place)
    late = one.snapshot()
    assert await one.collect() == {"set_aside": 2}
    await one.play(step(late))
    assert (await one.collect())["put_back"] == 2
    await one.collect()
    assert (one.digests(), one.digests(layout.ASIDE)) == (one.needs_of(late), set())


async def test_a_blob_that_is_put_again_in_the_middle_of_its_removal_stays(deploy, place, monkeypatch):
    one = deploy(place)
    objects, digest = one.blobs.objects, one.blobs.put(b"layer")

    def move(name, to):  # As a bucket does it.
        objects.copy(name, to)
        one.blobs.put(b"layer")
        objects.delete(name)

    with monkeypatch.context() as patch:
        patch.setattr(objects, "move", move)
        await one.collect()
    assert one.has(digest)
    await one.play(step(snapshot := one.snapshot(image=(digest,))))
    await one.collect(2)
    assert one.digests() == one.needs_of(snapshot)


async def test_deleting_an_old_copy_spares_the_one_that_was_put_since(one):
    digest = one.blobs.put(b"layer")
    await one.collect()
    one.wait()
    one.blobs.put(b"layer")
    assert await one.collector.collect() == {"deleted": 1, "kept": 1}
    assert one.has(digest)


async def test_a_reader_finds_a_blob_that_is_put_back_while_it_looks(one, monkeypatch):
    objects, digest = one.blobs.objects, one.blobs.put(b"layer")
    await one.collect()
    [aside] = objects.entries(layout.ASIDE)

    def entries(prefix):
        objects.move(aside.name, layout.data_name(digest))
        return iter([])

    monkeypatch.setattr(objects, "entries", entries)
    assert one.blobs.get(digest) == b"layer"


@pytest.mark.parametrize("moment", ["_mark_journal", "_mark_archive"])
async def test_an_episode_that_is_archived_during_a_pass_is_seen(one, monkeypatch, moment):
    monkeypatch.setattr("envhost_worker.collector.marking._CLOCKS_DIFFER_S", -600)  # As if it had begun long ago.
    await one.play(step(one.snapshot()), step(one.snapshot(), done=True))
    once_before(monkeypatch, moment, one.archive_all)
    assert await one.collect() == {"kept": 4}


async def test_a_fork_behind_the_scan_whose_parent_is_deleted_ahead_of_it_is_seen(one, monkeypatch):
    first = step(one.snapshot())
    parent = await one.play(first, step(one.snapshot(), done=True))
    await one.archive_all()

    async def fork_and_expire():
        await one.fork(parent, 0, first)
        assert await one.expire_all() == 1

    once_before(monkeypatch, "_mark_archive", fork_and_expire)
    await one.collect()
    assert one.digests() == one.needs_of(first.turn.snapshot)


async def test_a_second_worker_cannot_delete_the_copy_that_the_first_relies_on(one, monkeypatch):
    objects, digest, loop = one.blobs.objects, one.blobs.put(b"layer"), asyncio.get_running_loop()
    other = Collector(one.blobs, one.journal, one.archive, GRACE_S)

    async def need_it_and_collect():
        one.blobs.pin("tasks", [one.snapshot(image=(digest,))])
        await other.collect()

    def move(name, to):
        objects.copy(name, to)
        asyncio.run_coroutine_threadsafe(need_it_and_collect(), loop).result(60)
        objects.delete(name)

    monkeypatch.setattr(objects, "move", move)
    await one.collect()
    assert one.has(digest)
    await one.collect()
    assert digest in one.digests()


async def test_two_workers_may_make_their_passes_at_once(deploy, place):
    one = deploy(place)
    await one.play(step(kept := one.snapshot()))
    for _ in range(10):
        one.snapshot()
    for _ in range(2):
        one.wait()
        await asyncio.gather(*(Collector(one.blobs, one.journal, one.archive, GRACE_S).collect() for _ in range(2)))
    assert (one.digests(), one.digests(layout.ASIDE)) == (one.needs_of(kept), set())


async def test_a_pass_may_be_cut_off_at_any_change_to_the_store(one, monkeypatch):
    objects, needed = one.blobs.objects, []
    for cut in range(7):
        needed.append(one.snapshot())
        await one.collect()
        await one.play(step(needed[-1]))
        one.snapshot()
        changes = itertools.count()

        def dying(change, changes=changes, cut=cut):
            def patched(*arguments):
                if next(changes) >= cut:
                    raise BlobError("killed")
                change(*arguments)

            return patched

        with monkeypatch.context() as patch, pytest.raises(BlobError, match="killed"):
            for name in ("write", "copy", "move", "delete"):
                patch.setattr(objects, name, dying(getattr(objects, name)))
            await one.collect()
        one.needs_of(*needed)
    await one.collect(2)
    assert (one.digests(), one.digests(layout.ASIDE)) == (one.needs_of(*needed), set())


@pytest.mark.parametrize("store", ["journal", "database"])
async def test_nothing_is_removed_while_another_store_is_down(deploy, store):
    scheme = "redis" if store == "journal" else "postgresql"
    one = deploy(**{store: f"{scheme}://127.0.0.1:{free_port()}"})
    digest = one.blobs.put(b"layer")
    with pytest.raises(EnvhostError, match=r"does not answer|database failed"):
        await one.collect()
    assert one.digests() == {digest}


async def refuses(deployment):
    before = deployment.digests(), deployment.digests(layout.ASIDE)
    for _ in range(2):
        with pytest.raises(BlobError, match=r"several claims.*claims/\w+ \(last used 20.*delete the files in"):
            await deployment.collect()
    assert (deployment.digests(), deployment.digests(layout.ASIDE)) == before


async def test_two_deployments_on_one_store_both_stop_collecting(deploy, place):
    first, second = deploy(place), deploy(place)
    await first.play(step(mine := first.snapshot()))
    await second.play(step(theirs := second.snapshot()))
    await first.collect()
    await refuses(second)
    await refuses(first)
    first.needs_of(mine, theirs)
    assert (check_blobs(place).level, "several claims" in check_blobs(place).message) == (Level.WARNING, True)


@pytest.mark.parametrize("loss", ["Redis is empty", "Redis is older", "archive is empty", "archive is older"])
async def test_collection_waits_for_the_operator_once_a_store_has_lost_data(deploy, tmp_path, loss):
    one = deploy()
    redis = one.journal.connection.redis
    await one.play(step(early := one.snapshot()))
    await one.collect()
    saved = {key: await redis.dump(key) for key in await redis.keys()}
    one.archive.close()
    shutil.copy(one.database_url.removeprefix("sqlite:///"), tmp_path / "archive is older")
    one = deploy(journal=one.journal_url, database=one.database_url)
    await one.play(step(one.snapshot()))
    await one.play(step(one.snapshot()), step(done=True))
    await one.archive_all()
    await one.collect()
    if loss.startswith("Redis"):
        await redis.flushdb()
        for key in saved if loss == "Redis is older" else ():
            await redis.restore(key, 0, saved[key])
    else:
        one = deploy(journal=one.journal_url, database=f"sqlite:///{tmp_path / loss}")
    await refuses(one)
    shutil.rmtree(Path(one.place, layout.CLAIMS))
    await one.collect(2)
    assert len(one.digests()) == (2 if loss == "Redis is empty" else 4)
    assert one.has(early) == (loss != "Redis is empty")


async def test_a_redis_that_is_emptied_during_a_pass_ends_it(one, monkeypatch):
    await one.play(step(digest := one.snapshot()))
    once_before(monkeypatch, "_mark_journal", one.journal.connection.redis.flushdb)
    with pytest.raises(BlobError, match="lost data during the pass"):
        await one.collect()
    assert one.digests() == one.needs_of(digest)
