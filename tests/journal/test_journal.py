"""The journal's operations, on a plain Redis and on a three-node Cluster."""

import asyncio
import random
import time
import uuid

import msgspec
import pytest
from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_store import deltas
from envhost_store.journal import Journal, layout
from envhost_store.journal.outbox import Outbox
from envhost_store.journal.quotas import Quotas
from envhost_store.records import FORMAT, Header, Receipt, StepRecord
from tests.journal.servers import Servers


@pytest.fixture(scope="module", params=["plain", pytest.param("cluster", marks=pytest.mark.slow)])
def servers(request, tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("redis"), request.param == "cluster") as running:
        yield running


@pytest.fixture
async def journal(servers):
    for node in servers.nodes:
        node.ask("FLUSHALL")
    opened = Journal(servers.url, patience_s=60)
    yield opened
    await opened.connection.close()


def name_of(header):
    return layout.session_name(header.owner, header.session_id)


def header_in(shard, session_id=None):
    ids = {"episode_id": layout.new_episode_id(shard), "session_id": session_id or layout.new_session_id("ann", shard)}
    reset = {"task": None, "split": "train", "seed": 1, "options": Raw(b"{}")}
    return Header(owner="ann", created_at=time.time(), env="sums", env_version="1", **ids, **reset)


def record(mark, done=False):
    turn = wire.Turn(Raw(b"{}"), Raw(b"{}"))
    turn.done = done
    return StepRecord(FORMAT, "1", mark, time.time(), Raw(b"{}"), turn)


def request(*headers):
    return uuid.uuid4().hex, Receipt(FORMAT, "digest", 0, [(each.session_id, each.episode_id) for each in headers])


async def begin(journal, shard=0):
    header = header_in(shard)
    assert await journal.create(header, record(0), request(header)[1])
    return header


async def append(journal, header, number, mark=None, done=False):
    stored = asyncio.get_running_loop().create_future()
    journal.append(header, number, record(mark or number, done), stored.set_result)
    return await stored


async def marks(journal, header, *span):
    return [step.token for step in (await journal.read(header.episode_id, *span)).steps]


async def test_sessions_of_every_shard_are_stepped_together_and_use_every_node(journal, servers):
    headers = await asyncio.gather(*(begin(journal, shard) for shard in [*layout.SHARDS] * 4))
    for number in (1, 2, 3):
        assert await asyncio.gather(*(append(journal, each, number) for each in headers)) == [True] * 64
    assert [await marks(journal, each) for each in headers] == [[0, 1, 2, 3]] * 64
    assert await journal.count("sessions") == await journal.count("episodes") == 64
    assert await journal.episode_ids(None, 5) == sorted((each.episode_id for each in headers), reverse=True)[:5]
    assert all(node.ask("DBSIZE") for node in servers.nodes)


async def test_a_session_is_created_once(journal):
    header = await begin(journal)
    assert not await journal.create(header_in(0, header.session_id), record(0), request(header)[1])
    assert (await journal.head(name_of(header))).header.episode_id == header.episode_id


async def test_a_step_is_stored_only_after_the_one_before_it_and_only_once(journal):
    header = await begin(journal)
    assert await append(journal, header, 2) is False
    assert await asyncio.gather(*(append(journal, header, 1, mark) for mark in (7, 8))) == [True, False]
    assert await marks(journal, header) == [0, 7]


async def test_an_ending_reaches_the_outbox_only_if_it_is_stored(journal):
    refused, ordinary, ended = [await begin(journal) for _ in range(3)]
    tries = (append(journal, refused, 2, done=True), append(journal, ordinary, 1), append(journal, ended, 1, done=True))
    assert await asyncio.gather(*tries) == [False, True, True]
    assert await journal.outbox(0, 10) == [ended.episode_id]


async def test_a_long_episode_is_read_whole_or_in_part(journal):
    header = await begin(journal)
    assert all(await asyncio.gather(*(append(journal, header, number) for number in range(1, 1201))))
    assert await marks(journal, header) == list(range(1201))
    assert await marks(journal, header, 499, 1000) == list(range(499, 1001))
    assert (await journal.tail(header.episode_id)).last == 1200


async def test_a_reset_seals_the_old_episode_and_leaves_a_receipt(journal):
    old = await begin(journal, 5)
    new, head = header_in(5, old.session_id), await journal.head(name_of(old))
    assert await journal.reset(head, new, record(0), asked := request(new))
    assert not await journal.reset(head, header_in(5, old.session_id), record(0), None)
    assert await append(journal, old, 1) is False
    assert (await journal.read(old.episode_id)).status == "abandoned"
    assert (await journal.outbox(5, 9), await journal.receipt(name_of(old), asked[0])) == ([old.episode_id], asked[1])


async def test_a_close_that_missed_a_step_changes_nothing(journal):
    header = await begin(journal, 3)
    stale = await journal.head(name_of(header))
    await append(journal, header, 1)
    assert not await journal.close(stale, "closed")
    assert await journal.close(await journal.head(name_of(header)), "closed")
    assert (await journal.head(name_of(header)), await journal.outbox(3, 9)) == (None, [header.episode_id])


async def test_forks_go_on_alone_and_a_repeated_request_makes_no_more(journal):
    parent, children = await begin(journal, 9), [header_in(9), header_in(9)]
    assert await journal.fork(parent, children, [record(0), record(1)], asked := request(*children))
    assert not await journal.fork(parent, [header_in(9)], [record(0)], asked)
    await journal.forget(parent.episode_id)
    assert await append(journal, children[1], 2)
    assert [await marks(journal, each) for each in children] == [[0, 1], [0, 1, 2]]


async def test_large_steps_become_deltas_and_are_read_back_from_any_step(journal):
    header, state = await begin(journal, 7), random.Random(0).randbytes(20_000).hex()
    written = [record(0)]
    for number in range(1, 41):
        written.append(record(number))
        written[-1].turn.state = Raw(wire.encode([number, state]))
        stored = asyncio.get_running_loop().create_future()
        journal.append(header, number, written[-1], stored.set_result)
        assert await stored is True
    records = await journal.ask(layout.episode_key(header.episode_id), "LRANGE", 8, -1)
    assert [number for number, each in enumerate(records, 7) if not deltas.is_delta(each)] == [32, 40]
    for number in range(1, 41):
        assert (await journal.read(header.episode_id, number, number)).steps == [written[number]]


async def test_no_fork_inherits_from_an_episode_that_retention_is_deleting(journal):
    parent = await begin(journal, 9)
    early, late = (msgspec.structs.replace(header_in(9), inherited=3) for _ in range(2))
    assert await journal.fork(parent, [early], [record(3)], None, ended_at=100)
    assert await journal.begin_retention(before=200) == {parent.episode_id}
    assert not await journal.fork(parent, [late], [record(3)], None, ended_at=100)
    assert [await journal.is_past_retention(parent.episode_id, at) for at in (100, 300)] == [True, False]
    assert await journal.fork(parent, [late], [record(3)], None, ended_at=300)
    await journal.forget(early.episode_id, late.episode_id)
    assert await journal.begin_retention(before=200) == set()


async def test_a_horizon_that_retention_has_gone_back_from_is_not_renewed(journal):
    key = layout.horizon_key(9)
    await journal.begin_retention(before=200)
    await journal.ask(key, "EXPIRE", 100)
    await journal.begin_retention(before=50)
    assert 0 < await journal.ask(key, "TTL") <= 100
    await journal.begin_retention(before=201)
    assert await journal.ask(key, "TTL") > 100
    await journal.ask(key, "DEL")


async def test_an_ended_episode_leaves_through_the_outbox_and_its_session_keeps_the_last_step(journal):
    header, outbox = await begin(journal, 12), Outbox(journal)
    assert await append(journal, header, 1, 5, done=True)
    assert not await append(journal, header, 1, 6, done=True)
    [packed] = await outbox.read((await outbox.waiting(9))[12])
    await journal.trim(packed.tail)
    head = await journal.head(name_of(header))
    assert (head.step, head.episode.status, head.episode.steps[-1].token) == (1, "finished", 5)
    assert (await journal.read(header.episode_id), await journal.count("outbox")) == (None, 0)


async def test_a_session_that_was_used_meanwhile_does_not_expire(journal):
    header = await begin(journal, 1)
    [(name, listed_at)] = await journal.idle(1, time.time() + 1, 9)
    await journal.touch(name, time.time() + 5)
    assert not await journal.close(await journal.head(name), "expired", idle_since=listed_at)
    assert await append(journal, header, 1)


async def test_quotas_count_sessions_of_any_shard(journal):
    quotas, headers = Quotas(journal), [await begin(journal, shard) for shard in (2, 11)]
    assert await quotas.reserve_sessions("ann", [each.session_id for each in headers], 2)
    assert not await quotas.reserve_sessions("ann", ["third"], 2)
    await journal.close(await journal.head(name_of(headers[0])), "closed")
    assert await quotas.reserve_sessions("ann", ["third"], 2)
    assert await quotas.take_steps("ann", 10, 50) == 10


async def test_a_record_of_a_later_format_is_refused(journal):
    header = msgspec.structs.replace(header_in(0), format=10)
    await journal.create(header, record(0), request(header)[1])
    with pytest.raises(EnvhostError, match="upgrade"):
        await journal.read(header.episode_id)


async def test_steps_wait_for_killed_servers_and_find_what_was_stored(journal, servers):
    headers = [await begin(journal, shard) for shard in layout.SHARDS]
    assert await journal.connection.answers()
    for node in servers.nodes:
        node.kill()
    assert not await journal.connection.answers()
    stepping = asyncio.gather(*(append(journal, each, 1) for each in headers))
    for node in servers.nodes:
        await asyncio.to_thread(node.start)
    assert await stepping == [True] * 16
    assert [await marks(journal, each) for each in headers] == [[0, 1]] * 16
    assert await journal.connection.answers()


async def test_a_trace_that_comes_while_others_are_archived_keeps_its_episode_in_the_outbox(journal):
    header, traces = header_in(5), journal.standalone_traces
    episode_id = header.episode_id
    assert await journal.create(header, record(1), Receipt(FORMAT, "", 0, []))
    assert [await traces.add(episode_id, each, 10, None) for each in (b"second", b"second", b"too long", b"a")] == [
        1,
        1,
        -1,
        1,
    ]
    await journal.forget(episode_id)
    taken, is_here = await traces.page(episode_id, 0)
    assert ([each.record for each in taken.traces], is_here) == ([b"second", b"a"], False)
    assert [await traces.add(episode_id, b"late", 10, archived) for archived in (None, 7, 6)] == [None, -1, 2**24]
    for _ in ("one worker", "another"):
        await traces.remove(episode_id, taken.traces)
    left, _ = await traces.page(episode_id, 0)
    assert ([each.record for each in left.traces], await journal.outbox(5, 9)) == ([b"late"], [episode_id])
    await traces.remove(episode_id, left.traces)
    assert (await traces.locate([episode_id]), await journal.outbox(5, 9)) == ((set(), [episode_id]), [])
