"""Scripts on a plain Redis that is slow, silent or drops its connections."""

import asyncio

import pytest

from envhost.errors import EnvhostError
from envhost_store.journal import connection as connection_module
from envhost_store.journal.connection import Connection, Script
from tests.journal.servers import Servers

ECHO = Script("return ARGV[1]")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("redis"), clustered=False) as running:
        yield running.nodes[0]


@pytest.fixture
async def connection(node):
    opened = Connection(node.url, patience_s=0)
    assert await opened.run(ECHO, [], ["first"]) == b"first"
    yield opened
    node.ask("CLIENT", "UNPAUSE")
    await opened.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def clients(node, kind):
    return int(dict(line.partition(":")[::2] for line in node.ask("INFO", "clients").split())[f"{kind}_clients"])


async def test_a_cancelled_call_leaves_no_reply_for_the_next(connection, node):
    node.ask("CLIENT", "PAUSE", 60_000, "WRITE")
    cancelled = asyncio.create_task(connection.run(ECHO, [], ["cancelled"]))
    await until(lambda: clients(node, "blocked"))
    cancelled.cancel()
    await asyncio.wait([cancelled])
    node.ask("CLIENT", "UNPAUSE")
    assert (await connection.run(ECHO, [], ["next"]), connection.failures) == (b"next", 0)


async def test_a_silent_redis_is_a_counted_failure(connection, node, monkeypatch):
    monkeypatch.setattr(connection_module, "_REPLY_S", 0.05)
    node.ask("CLIENT", "PAUSE", 60_000, "WRITE")
    with pytest.raises(EnvhostError, match="TimeoutError"):
        await connection.run(ECHO, [], ["unanswered"])
    assert connection.failures == 1


async def test_a_connection_that_is_lost_during_a_call_is_not_retried_unseen(connection, node):
    node.ask("CLIENT", "PAUSE", 60_000, "WRITE")
    call = asyncio.create_task(connection.run(ECHO, [], ["lost"]))
    await until(lambda: clients(node, "blocked"))
    node.ask("CLIENT", "KILL", "TYPE", "normal")
    node.ask("CLIENT", "UNPAUSE")
    with pytest.raises(EnvhostError, match="ConnectionError"):
        await call
    assert connection.failures == 1


async def test_an_idle_connection_that_redis_closed_is_replaced_without_a_failure(connection, node):
    node.ask("CLIENT", "KILL", "TYPE", "normal")
    assert await connection.answers()  # This round trip lets the event loop see the closed connection.
    assert (await connection.run(ECHO, [], ["next"]), connection.failures) == (b"next", 0)


async def test_a_burst_of_calls_is_answered_and_leaves_few_connections(connection, node):
    marks = [str(number).encode() for number in range(300)]
    assert await asyncio.gather(*(connection.run(ECHO, [], [mark]) for mark in marks)) == marks
    await until(lambda: clients(node, "connected") < 20)
