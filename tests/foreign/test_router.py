"""A router in this process, whose sweep never runs. Its sessions are in no journal, which is how closed ones look."""

import asyncio

import pytest
from msgspec import Raw
from msgspec.structs import replace

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.mailbox import RoutedRequest
from envhost_backends.proxy.registry import Registration, Source
from envhost_backends.proxy.router import SessionRouter
from envhost_backends.settings import BackendSettings
from envhost_store.journal import Journal, layout
from tests.foreign.puppet import Puppet
from tests.journal.servers import Servers

RESET = wire.ResetRequest(wire.Spec(None, "train", 0, Raw(b"{}")))
KNOWN = Registration(name="puppet", token="0", source=Source(), description={"name": "puppet", "version": "1"})


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("redis"), False) as running:
        yield running


@pytest.fixture
async def router(redis, monkeypatch):
    monkeypatch.setattr(SessionRouter, "start", lambda self: None)
    redis.nodes[0].ask("FLUSHALL")
    puppet, journal = Puppet(), Journal(redis.url, patience_s=60)
    router = SessionRouter(BackendSettings(foreign_wait_s=30), journal, None)
    await router.backends.registry.put(replace(KNOWN, source=Source(url=puppet.url, deterministic=False)))
    async with router.running():
        yield router
    await journal.connection.close()
    puppet.stop()


def run(router, session, request):
    return router.run(RoutedRequest("puppet", "1", layout.session_name("local", session), request))


async def play(router, session):
    began = await run(router, session, RESET)
    return await run(router, session, wire.StepRequest(Raw(b"null"), began.turn.state, Raw(b"{}"), 1))


async def test_a_closed_sessions_slot_goes_to_a_waiting_request_without_a_sweep(router):
    await play(router, "closed")
    assert (await play(router, "waiting")).reward == 1


async def test_a_session_whose_create_may_yet_be_committed_keeps_its_slot(router):
    await run(router, "new", RESET)
    router.settings.foreign_wait_s = 0.5
    with pytest.raises(EnvhostError, match="is full"):
        await run(router, "waiting", RESET)


async def test_a_reset_that_is_withdrawn_while_it_frees_a_slot_does_not_lose_the_slot(router):
    await play(router, "closed")

    def withdraw_and_release(*names):
        del router.leases.release
        withdrawn.cancel()
        return router.leases.release(*names)

    router.leases.release = withdraw_and_release
    withdrawn = asyncio.create_task(run(router, "withdrawn", RESET))
    with pytest.raises(asyncio.CancelledError):
        await withdrawn
    assert (await play(router, "patient")).reward == 1


def test_a_second_examination_adds_to_what_is_known_and_takes_nothing_away():
    learnt = replace(KNOWN, found="same", matches=(8, 8), reset_problem="it was full")
    again = learnt.after_examination(replace(KNOWN, keeps_place=True, readme="New."))
    assert (again.replays, again.keeps_place, again.readme, again.reset_problem) == ("same", True, "New.", "")
    again = again.after_examination(replace(KNOWN, found="different")).after_examination(KNOWN)
    assert (again.replays, again.keeps_place) == ("different", True)
