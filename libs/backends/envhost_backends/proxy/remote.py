"""Reaches foreign environments. The worker opens no socket to one: it asks a gateway, through Redis."""

import asyncio
import random
from functools import partial

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.leases import Leases
from envhost_backends.proxy.mailbox import Mailbox, RoutedRequest
from envhost_store.journal import Journal


class GatewayClient:
    def __init__(self, journal: Journal) -> None:
        self._leases = Leases(journal, lease_s=0)
        self._mailbox = Mailbox(journal, self._leases.me)
        self._reading: asyncio.Task[None] | None = None

    async def run(self, routed: RoutedRequest) -> wire.Answer:
        self._reading = self._reading or asyncio.create_task(self._mailbox.read_for_ever())
        if gateways := await self._leases.gateways():
            chosen = random.choice(gateways)
            if answer := await self._mailbox.ask(chosen, routed, partial(self._leases.is_present, chosen)):
                return answer
        raise EnvhostError("unavailable", f"no gateway is there to reach {routed.env}", 1)
