"""Whole calls as gateways store them for the model proxy, here on the stores of a running service."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from envhost.cache import BoundedCache
from envhost.traces import read_calls, read_conversations
from envhost_gateway.episodes.traces import store_call
from envhost_store.archive import AsyncArchive
from envhost_store.history import History
from envhost_store.journal import Journal, layout
from envhost_store.traces.standalone import StandaloneTraces
from harness import conversations
from harness.calls import socket
from tests.traces.calls import archived, chat, plain, replies

pytestmark = pytest.mark.slow


@pytest.fixture
async def gateway(service):
    """Makes as much of a gateway as storing needs, with nothing in its memory."""
    journal, archive = Journal(service.redis_url), AsyncArchive(f"sqlite:///{service.data_dir}/archive.sqlite")
    stores = {"journal": journal, "standalone_traces": StandaloneTraces(journal, archive, History(journal, archive))}
    yield lambda: SimpleNamespace(**stores, proxied_calls=BoundedCache(1 << 30))
    await journal.connection.close()
    archive.close()


async def header_of(core, session):
    return (await core.journal.head(layout.session_name("local", session.id))).header


@pytest.mark.parametrize("style", ["whole", "cut"])
async def test_storage_is_linear_whichever_gateway_takes_a_call_and_also_in_a_fork(client, gateway, style):
    session, cores, calls = client.create("counter"), [gateway(), gateway()], list(conversations.calls(style, 16, True))
    for number, call in enumerate(calls):
        if number == 12:
            (session,) = session.fork()
        core = gateway() if number % 5 == 4 else cores[number % 2]
        await store_call(core, await header_of(core, session), call)
        session.step({})
    traces = client.episode(session.result.episode_id).traces
    assert list(read_calls(traces)) == calls
    assert [len(each["messages"]) for each in traces[1:]] == [3] + [2] * 15
    assert max(len(json.dumps(each)) for each in traces[2:]) < len(json.dumps(traces[1]))


async def test_calls_at_the_same_time_are_all_kept_in_their_conversations(client, gateway):
    session, cores = client.create("counter"), [gateway(), gateway()]
    header = await header_of(cores[0], session)
    for turn in zip(*(conversations.calls("whole", 4, True, seed) for seed in range(5)), strict=True):
        storing = [store_call(cores[number % 2], header, call) for number, call in enumerate(turn)]
        await asyncio.gather(*storing, asyncio.to_thread(session.step, {}))
    found = read_conversations(client.episode(header.episode_id).traces, tokens=True)
    assert [len(each.replies) for each in found] == [4] * 5


async def test_calls_join_any_kind_of_step_and_stay_in_their_episode(service, client, gateway):
    session, core = client.create("counter"), gateway()
    header = await header_of(core, session)
    await store_call(core, header, chat("a"))
    with socket(service, f"/envs/counter/sessions/{session.id}/ws") as openenv:
        openenv.ask({"type": "step", "data": {}})
    session.refresh()
    await store_call(core, header, chat("a", "b"))
    session.step({}, trace=plain("own"))
    session.reset()
    for texts in ("abc", "abcd"):
        await store_call(core, header, chat(*texts))
        archived(service, header.episode_id)
    expected = [("a", 1), ("b", 2), ("own", 2), ("c", 2, "late"), ("d", 2, "late")]
    assert replies(client, header.episode_id) == expected
    traces = client.episode(header.episode_id).traces
    assert sorted(len(each.replies) for each in read_conversations(traces)) == [1, 4]
    assert len(traces[2]["messages"]) == 8
    assert replies(client, session.result.episode_id) == []
