"""The client on somebody else's server that has room for one session."""

import asyncio
import logging

import pytest

from envhost import AsyncClient
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted

pytestmark = pytest.mark.slow


async def test_a_create_that_waits_for_room_does_not_hold_up_the_session_that_has_it(service, caplog):
    """The server's sessions are never evicted, so creates that shared a message would be refused, and sent again."""

    async def play():
        async with await client.create(name) as session:
            return [(await session.step({})).observation["count"] for _ in range(2)]

    puppet = Puppet()
    caplog.set_level(logging.INFO, "envhost.client")
    try:
        with hosted(service.http, url=puppet.url, deterministic=False) as name:
            async with AsyncClient(service.url) as client:
                await client.env(name)
                assert await asyncio.gather(play(), play(), play()) == [[1, 2]] * 3
    finally:
        puppet.stop()
    assert [each.getMessage() for each in caplog.records if each.name == "envhost.client"] == []


async def test_giving_up_costs_the_low_end_of_the_score_range_and_the_text_is_whole(service):
    puppet = Puppet()
    try:
        with hosted(service.http, url=puppet.url, deterministic=False, score=[-3, 1]) as name:
            async with AsyncClient(service.url) as client, await client.create(name) as session:
                shown = [session.result.observation, (await session.step({})).observation]
                assert await session.forfeit() == -3
                assert await client.render(name, shown, previous=[None, shown[0]]) == await client.render(name, shown)
    finally:
        puppet.stop()
