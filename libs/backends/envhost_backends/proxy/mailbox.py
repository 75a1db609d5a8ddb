"""Sends a request to the gateway that must run it, and returns the answer, through one Redis list per process.

Processes therefore do not need to reach each other over the network. A message can be lost or duplicated, so the sender
repeats it until an answer arrives, and the receiver runs it only once. Tags and field names must not change, because
different releases run side by side during an upgrade.
"""

import asyncio
import itertools
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from redis import exceptions

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy import PREFIX
from envhost_backends.proxy.leases import Leases
from envhost_store.journal import Journal
from envhost_store.journal.connection import Script
from envhost_store.records import Resets

log = logging.getLogger(__name__)

_CHECK_EVERY_S = 0.5
_CHECKS_PER_REPEAT = 4
_ANSWERS_KEPT_S = 15.0
_SEND = Script("#!lua flags=allow-oom\nredis.call('RPUSH', KEYS[1], ARGV[1]) redis.call('EXPIRE', KEYS[1], 30)")


class ReplayRequest(Struct, array_like=True, tag="replay"):
    """Replay an episode on a separate socket. The answer is `Data` with the details of the `replay` grade."""

    episode_id: str


class EvictRequest(Struct, array_like=True, tag="vacate"):
    """Close an idle session's socket, if one may be evicted. The answer is `Data` with whether one was closed."""


class TasksRequest(Struct, array_like=True, tag="tasks"):
    """Call one of the server's routes for splits and tasks.

    The answer is `Data`, with null if there is no such route.
    """

    route: str
    query: dict[str, Any] | None


SessionRequest = wire.ResetRequest | wire.StepRequest | wire.ProgressRequest


class RoutedRequest(Struct):
    """A request for a foreign environment. `session` is the session's name in the journal."""

    env: str
    version: str
    session: str
    request: SessionRequest | ReplayRequest | EvictRequest | TasksRequest
    earlier_resets: Sequence[Resets] = ()


Route = Callable[[RoutedRequest], Awaitable[wire.Answer]]


class _RequestMessage(Struct, tag="_Asking"):
    sender: str
    number: int
    routed: RoutedRequest = msgspec.field(name="errand")


class _AnswerMessage(Struct, tag="_Answering"):
    number: int
    answer: wire.Answer


_decode = msgspec.json.Decoder(_RequestMessage | _AnswerMessage).decode


async def answer_of(work: Awaitable[wire.Answer]) -> wire.Answer:
    """Await `work` and return its answer, converting any error to a `Failure`."""
    try:
        return await work
    except EnvhostError as error:
        return wire.Failure(error.code, error.message)
    except Exception:
        log.exception("a request to a foreign environment failed")
        return wire.Failure("unavailable", "the gateway failed; its log says why")


class Mailbox:
    def __init__(self, journal: Journal, me: str) -> None:
        self._connection = journal.connection
        self._me = me
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[wire.Answer]] = {}
        self._served: dict[tuple[str, int], bytes | None] = {}

    async def ask(self, to: str, routed: RoutedRequest, is_alive: Callable[[], Awaitable[bool]]) -> wire.Answer | None:
        """Send a request and return its answer, or None if the receiver has died. `read_forever` must be running."""
        number = next(self._numbers)
        message = wire.encode(_RequestMessage(self._me, number, routed))
        future = self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            for checks in itertools.count():
                if checks % _CHECKS_PER_REPEAT == 0:
                    await self._send(to, message)
                await asyncio.wait([future], timeout=_CHECK_EVERY_S)
                if future.done() or not await is_alive():
                    break
            return future.result() if future.done() else None
        finally:
            del self._awaited[number]

    async def read_forever(self, run: Route | None = None) -> None:
        async with asyncio.TaskGroup() as serving:
            while True:
                message = await self._receive()
                if isinstance(message, _RequestMessage) and run:
                    serving.create_task(self._serve(message, run))
                elif isinstance(message, _AnswerMessage):
                    future = self._awaited.get(message.number)
                    if future and not future.done():
                        future.set_result(message.answer)

    async def _receive(self) -> _RequestMessage | _AnswerMessage | None:
        try:
            async with asyncio.timeout(15):
                found = await self._connection.redis.blpop([f"{PREFIX}mail:{self._me}"], 5)
            message: _RequestMessage | _AnswerMessage | None = _decode(found[1]) if found else None
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError, msgspec.DecodeError):
            await asyncio.sleep(0.2)
            return None
        return message

    async def _serve(self, message: _RequestMessage, run: Route) -> None:
        key = message.sender, message.number
        if key not in self._served:
            self._served[key] = None
            self._served[key] = wire.encode(_AnswerMessage(message.number, await answer_of(run(message.routed))))
            asyncio.get_running_loop().call_later(_ANSWERS_KEPT_S, self._served.pop, key)
        if answer := self._served[key]:
            try:
                await self._send(message.sender, answer)
            except EnvhostError as error:
                log.warning("cannot answer another process: %s", error)

    async def _send(self, to: str, message: bytes) -> None:
        await self._connection.run(_SEND, [f"{PREFIX}mail:{to}"], [message])


class GatewayClient:
    """Lets the worker reach foreign environments by sending each request through a randomly chosen gateway."""

    def __init__(self, journal: Journal) -> None:
        self._leases = Leases(journal, lease_s=0)
        self._mailbox = Mailbox(journal, self._leases.me)
        self._reading: asyncio.Task[None] | None = None

    async def run(self, routed: RoutedRequest) -> wire.Answer:
        self._reading = self._reading or asyncio.create_task(self._mailbox.read_forever())
        if gateways := await self._leases.gateways():
            chosen = random.choice(gateways)
            if answer := await self._mailbox.ask(chosen, routed, partial(self._leases.is_present, chosen)):
                return answer
        raise EnvhostError("unavailable", f"no gateway is running to reach {routed.env}", 1)
