"""Carries a request to the gateway that must run it, and its answer back, through a Redis list for each process.

So no process needs an address that another can reach. Mail can be lost or doubled: the sender repeats it until an
answer comes, and the receiver runs it once.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct
from redis import exceptions

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal
from envhost_store.journal.connection import Script

log = logging.getLogger(__name__)

_CHECK_EVERY_S = 0.5
_CHECKS_PER_REPEAT = 4
_ANSWERS_KEPT_S = 15.0
_SEND = Script("#!lua flags=allow-oom\nredis.call('RPUSH', KEYS[1], ARGV[1]) redis.call('EXPIRE', KEYS[1], 30)")


class Replay(Struct, array_like=True, tag="replay"):
    """Play an episode again in a socket of its own. Answered by `Data`: the `replay` grader's details."""

    episode_id: str


class Vacate(Struct, array_like=True, tag="vacate"):
    """Close the socket of an idle session, if one may be closed. Answered by `Data`: whether one was."""


class Errand(Struct):
    """A request about a foreign environment. `session` is a session's name in the journal."""

    env: str
    version: str
    session: str
    request: wire.ResetRequest | wire.StepRequest | wire.ProgressRequest | Replay | Vacate


Run = Callable[[Errand], Awaitable[wire.Answer]]


class _Asking(Struct, tag=True):
    sender: str
    number: int
    errand: Errand


class _Answering(Struct, tag=True):
    number: int
    answer: wire.Answer


_decode = msgspec.json.Decoder(_Asking | _Answering).decode


async def answer_of(work: Awaitable[wire.Answer]) -> wire.Answer:
    """The answer, with any error as a `Failure`."""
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

    async def ask(self, to: str, errand: Errand, is_there: Callable[[], Awaitable[bool]]) -> wire.Answer | None:
        """The answer, or None once the receiver is no longer there. `read_for_ever` must be running."""
        number = next(self._numbers)
        letter = wire.encode(_Asking(self._me, number, errand))
        future = self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            for checks in itertools.count():
                if checks % _CHECKS_PER_REPEAT == 0:
                    await self._send(to, letter)
                await asyncio.wait([future], timeout=_CHECK_EVERY_S)
                if future.done() or not await is_there():
                    break
            return future.result() if future.done() else None
        finally:
            del self._awaited[number]

    async def read_for_ever(self, run: Run | None = None) -> None:
        async with asyncio.TaskGroup() as serving:
            while True:
                letter = await self._next()
                if isinstance(letter, _Asking) and run:
                    serving.create_task(self._serve(letter, run))
                elif isinstance(letter, _Answering):
                    future = self._awaited.get(letter.number)
                    if future and not future.done():
                        future.set_result(letter.answer)

    async def _next(self) -> _Asking | _Answering | None:
        try:
            async with asyncio.timeout(15):
                found = await self._connection.redis.blpop([f"{PREFIX}mail:{self._me}"], 5)
            letter: _Asking | _Answering | None = _decode(found[1]) if found else None
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError, msgspec.DecodeError):
            await asyncio.sleep(0.2)
            return None
        return letter

    async def _serve(self, letter: _Asking, run: Run) -> None:
        key = letter.sender, letter.number
        if key not in self._served:
            self._served[key] = None
            self._served[key] = wire.encode(_Answering(letter.number, await answer_of(run(letter.errand))))
            asyncio.get_running_loop().call_later(_ANSWERS_KEPT_S, self._served.pop, key)
        if answer := self._served[key]:
            try:
                await self._send(letter.sender, answer)
            except EnvhostError as error:
                log.warning("cannot answer another process: %s", error)

    async def _send(self, to: str, letter: bytes) -> None:
        await self._connection.run(_SEND, [f"{PREFIX}mail:{to}"], [letter])
