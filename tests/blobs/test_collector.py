"""What the collector keeps, what it removes, and what that costs."""

import io
import random
import sqlite3
from pathlib import Path

import pytest

from envhost.errors import EnvhostError
from envhost_store import deltas
from envhost_store.blobs import BlobError, layout
from envhost_store.journal import layout as keys
from envhost_worker.collector import Collector, marking
from harness.service import free_port
from tests.blobs.deployment import GRACE_S, shell_call, step
from tests.journal.servers import Servers
from tests.support.postgres import Postgres


async def check_every_kind_of_root(one):
    base = one.snapshot(image=(one.blobs.put(b"image"),), keeps=(one.snapshot(keeps=(one.snapshot(),)),))
    pinned, pending, live, copy, ended, graded = (one.snapshot() for _ in range(6))
    one.blobs.pin("tasks", [pinned])
    await one.journal.pending_calls.of_reset("local/new", "attempt").keep(shell_call(pending))
    await one.play(step(base), step(live), shard=3)
    await one.play(step(), step(copies=[copy]), step(), shard=9)
    await one.play(step(base), step(ended, [graded], done=True), shard=14)
    await one.play(step(), step(done=True))
    await one.archive_all()
    one.snapshot()
    still_needed = one.needs_of(base, pinned, pending, live, copy)
    assert (await one.collect())["set_aside"] == 2
    assert (await one.collect())["deleted"] == 2
    assert one.digests() == still_needed | one.needs_of(ended, graded)
    assert await one.expire_all() == 2
    await one.collect(2)
    assert (one.digests(), one.digests(layout.ASIDE)) == (still_needed, set())
    one.blobs.pin("tasks", None)
    await one.collect(2)
    assert one.digests() == one.needs_of(base, pending, live, copy)


async def test_only_what_some_root_needs_is_kept(deploy, place):
    await check_every_kind_of_root(deploy(place))


@pytest.fixture
def postgres():
    with Postgres() as running:
        yield running


@pytest.mark.slow
async def test_the_same_holds_on_a_redis_cluster_and_postgresql(postgres, deploy, tmp_path):
    with Servers(tmp_path, clustered=True) as cluster:
        one = deploy(journal=cluster.url, database=postgres.new_database())
        await check_every_kind_of_root(one)
        pending = [one.snapshot() for _ in keys.SHARDS]
        for shard, digest in enumerate(pending):
            session = f"local/{keys.new_session_id('local', shard)}"
            await one.journal.pending_calls.of_reset(session, "attempt").keep(shell_call(digest))
        assert (await one.collect()).keys() == {"kept"}
        cluster.node_of(keys.claim_key(5)).kill()
        with pytest.raises(EnvhostError, match="Redis does not answer"):
            await one.collect()


async def test_steps_stored_as_deltas_and_inherited_steps_keep_their_files(one):
    padding = random.Random(1).randbytes(50_000).hex()
    snapshots, copies = ([one.snapshot() for _ in range(8)] for _ in range(2))
    steps = [step(each, [copy], padding) for each, copy in zip(snapshots, copies, strict=True)]
    parent = await one.play(*steps)
    assert sum(map(deltas.is_delta, (await one.journal.records(parent.episode_id)).values())) >= 4
    fork = await one.fork(parent, 5, steps[5], inherit=True)
    assert (await one.collect()).keys() == {"kept"}
    await one.append(parent, 8, step(snapshots[7], done=True))
    await one.archive_all()
    assert await one.expire_all() == 0
    await one.collect(2)
    assert one.digests() == one.needs_of(*snapshots, *copies)
    await one.append(fork, 6, step(snapshots[5], done=True))
    await one.archive_all()
    await one.collect()
    assert [await one.expire_all() for _ in range(2)] == [1, 1]
    await one.collect(2)
    assert one.digests() == one.digests(layout.ASIDE) == set()
    with sqlite3.connect(one.database_url.removeprefix("sqlite:///")) as database:
        assert database.execute("SELECT * FROM episode_blobs").fetchall() == []


async def test_more_episodes_and_steps_than_one_page_are_all_read(one, monkeypatch):
    monkeypatch.setattr(marking, "_EPISODES_AT_ONCE", 2)
    monkeypatch.setattr(marking, "_CLOCKS_DIFFER_S", -600)
    monkeypatch.setattr("envhost_store.journal.reading._RECORDS_AT_ONCE", 2)
    for number in range(12):
        await one.play(step(), step(), step(), step(one.snapshot(), done=number % 2 == 0), shard=number % 3)
    await one.archive_all()
    assert await one.collect() == await one.collect() == {"kept": 24}


async def test_a_blob_is_spared_while_young_and_can_be_read_while_it_is_aside(deploy, place):
    one = deploy(place)
    digest = one.blobs.put(b"layer")
    one.wait(GRACE_S - 60)
    assert await one.collector.collect() == {"kept": 1}
    one.blobs.put(b"layer")
    one.wait(120)
    assert await one.collector.collect() == {"kept": 1}
    assert await one.collect() == {"set_aside": 1}
    one.wait(GRACE_S - 60)
    assert await one.collector.collect() == {"kept": 1}
    assert one.has(digest)
    assert await one.collect() == {"deleted": 1}
    assert not one.has(digest)


async def test_an_archived_episode_is_read_only_once(one, monkeypatch):
    await one.play(step(one.snapshot()), step(one.snapshot(), done=True))
    await one.play(step(), step(done=True))
    await one.archive_all()
    await one.collect()
    monkeypatch.delattr(marking, "load_snapshot")
    monkeypatch.delattr(marking, "roots_of")
    assert await one.collect() == {"kept": 4}


async def test_without_a_blob_no_folder_is_made_and_no_other_store_is_asked(deploy):
    one = deploy(journal=f"redis://127.0.0.1:{free_port()}")
    await one.collector.collect_if_due()
    assert not Path(one.place).exists()
    assert not Path(one.database_url.removeprefix("sqlite:///")).exists()


async def test_workers_share_one_pass_in_each_interval(one):
    one.snapshot()
    for _ in range(2):
        await Collector(one.blobs, one.journal, one.archive, GRACE_S).collect_if_due()
    assert (await one.archive.run(lambda sql: sql.blob_references.claim())).passes == 1
    await Collector(one.blobs, one.journal, one.archive, 1e-6).collect_if_due()
    assert (await one.archive.run(lambda sql: sql.blob_references.claim())).passes == 2


async def test_files_that_are_not_blobs_are_left_alone_and_drafts_are_dropped(one):
    others = ["data/ab/notes.txt", "aside/ab/notes.txt", "pins/.DS_Store", "claims/.DS_Store", "README"]
    for name in (*others, "tmp/draft"):
        one.blobs.objects.write(name, io.BytesIO(b"text"))
    await one.collect(2)
    assert all(Path(one.place, name).exists() for name in others)
    assert not Path(one.place, "tmp/draft").exists()


@pytest.mark.slow
async def test_an_upload_that_a_killed_writer_left_is_aborted(s3, deploy):
    one = deploy(s3.new_url())
    bucket, prefix = one.place.removeprefix("s3://").split("/")
    upload = {"Bucket": bucket, "Key": f"{prefix}/{layout.data_name('a' * 64)}"}
    upload["UploadId"] = s3.client.create_multipart_upload(**upload)["UploadId"]
    s3.client.upload_part(**upload, PartNumber=1, Body=b"part")
    await one.collector.collect()
    assert len(s3.client.list_multipart_uploads(Bucket=bucket, Prefix=prefix)["Uploads"]) == 1
    await one.collect()
    assert not s3.client.list_multipart_uploads(Bucket=bucket, Prefix=prefix).get("Uploads")


@pytest.mark.parametrize("is_archived", [False, True])
async def test_a_damaged_record_keeps_whatever_its_episode_seems_to_name(one, is_archived):
    spoilt, saved, last = (one.snapshot() for _ in range(3))
    header = await one.play(step(saved), step(spoilt), step(last, state={"start": saved}, done=True))
    key, redis = keys.episode_key(header.episode_id), one.journal.connection.redis
    await redis.lset(key, 1, b"\xff")
    await redis.lset(key, 2, (await redis.lindex(key, 2))[:-1])
    for _ in range(2 * is_archived):
        await one.archive_all()
    assert await redis.exists(key) != is_archived
    one.snapshot()
    await one.collect(2)
    assert one.digests() == one.needs_of(spoilt, saved, last)


async def test_a_missing_snapshot_stops_nothing_and_counts_again_once_it_is_restored(one, caplog):
    lost = one.snapshot()
    stored, needs, garbage = one.blobs.get(lost), one.needs_of(lost), one.blobs.put(b"garbage")
    await one.play(step(lost), step(no_snapshot := one.blobs.put(b"\xff"), done=True))
    await one.archive_all()
    one.blobs.objects.delete(layout.data_name(lost))
    await one.collect()
    assert f"lacks snapshots that are needed, such as {lost}" in caplog.text
    one.blobs.put(stored)
    await one.collect()
    assert one.digests() == {*needs, no_snapshot}
    assert not one.has(garbage)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("damaged snapshot", r"data/../\w+ is a damaged snapshot.*restore it from a backup"),
        ("newer snapshot", "has the format 2, which needs a later envhost"),
        ("damaged pin", r"pins/\w+ is damaged"),
        ("newer record", "a newer envhost wrote"),
    ],
)
async def test_nothing_is_removed_while_a_root_cannot_be_read(one, fault, told):
    digest = one.blobs.put(b'{"format":2,"layers":{}}') if fault == "newer snapshot" else one.snapshot()
    header = await one.play(step(digest))
    if fault == "newer record":
        await one.journal.connection.redis.rpush(keys.episode_key(header.episode_id), b'["step",10,"new"]')
    elif fault.startswith("damaged"):
        name = layout.pin_name("tasks") if fault == "damaged pin" else layout.data_name(digest)
        one.blobs.objects.write(name, io.BytesIO(b"{"))
    one.blobs.put(b"garbage")
    before = one.digests()
    with pytest.raises((BlobError, EnvhostError), match=told):
        await one.collect()
    assert one.digests() == before


def test_a_set_of_digests_has_what_was_added_and_nothing_else():
    digests = [f"abc{random.Random(number).randbytes(31).hex()[:61]}" for number in range(2000)]
    found = marking.DigestSet()
    found.update(digests[:1000] * 2)
    assert [each in found for each in digests] == [True] * 1000 + [False] * 1000
