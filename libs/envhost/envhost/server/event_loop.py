"""The step process of an `AsyncEnvironment`: an event loop that runs many steps concurrently.

The process sends the dispatcher a `HostRequests` message, which may be empty, after it starts a batch and as a
heartbeat while steps are running. A blocked or overloaded loop stops sending these, so new steps go to another process.
"""

import asyncio
import itertools
import logging
import os
import socket
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import msgspec

from envhost import protocol, wire
from envhost.calls.messages import CallReply, CallRequest
from envhost.errors import EnvhostError
from envhost.server.host import Host
from envhost.server.step_process import BatchProgress, JobResult, reap_orphans, result_of
from envhost.server.stream import MAX_CALL_BYTES

log = logging.getLogger(__name__)

HEARTBEAT_S = 0.2
_MAX_THREADS = 256
"""The size of the thread pool that runs synchronous effects."""

_unpack = msgspec.msgpack.Decoder(list[protocol.Call | protocol.HostReply]).decode
_decode_reply = msgspec.json.Decoder(CallReply).decode


def run(host: Host, capacity: int, connection: socket.socket, progress: BatchProgress) -> None:
    asyncio.run(_LoopRunner(host, progress if capacity == 1 else None).serve(connection))


class _LoopRunner(asyncio.Protocol):
    def __init__(self, host: Host, progress: BatchProgress | None) -> None:
        """If `progress` is given, steps run one at a time, and the dispatcher can recall the rest of a batch."""
        self._host = host
        self._progress = progress
        self._reader = protocol.FrameReader(MAX_CALL_BYTES)
        self._tasks: set[asyncio.Task[None]] = set()
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[bytes]] = {}
        self._unsent_requests: list[protocol.HostRequest] = []
        self._unsent_results: list[JobResult] = []
        self._is_flush_due = False

    async def serve(self, connection: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
        transport, _ = await self._loop.create_unix_connection(lambda: self, sock=connection)
        while not transport.is_closing():
            await asyncio.sleep(HEARTBEAT_S)
            if self._tasks and not self._progress:
                self._flush_soon()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        for messages in map(_unpack, self._reader.feed(data)):
            batch = []
            for message in messages:
                if isinstance(message, protocol.Call):
                    batch.append(message)
                elif (reply := self._replies.get(message.number)) and not reply.done():
                    reply.set_result(message.reply)
            if batch:
                self._begin(batch)

    def _begin(self, batch: list[protocol.Call]) -> None:
        if not self._tasks:
            reap_orphans()
        if self._progress:
            return self._spawn(self._run_in_turn(batch, self._progress))
        for call in batch:
            self._spawn(self._run_alone(call))
        return self._flush_soon()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if task.cancelled() or task.exception():
            log.error("a step's task failed", exc_info=None if task.cancelled() else task.exception())
            os._exit(1)

    async def _run_alone(self, call: protocol.Call) -> None:
        result = await self._result(call)
        self._unsent_results.append(result)
        self._flush_soon()

    async def _run_in_turn(self, batch: list[protocol.Call], progress: BatchProgress) -> None:
        results = [await self._result(batch[0])]
        while len(results) < len(batch) and progress.may_continue(results):
            results.append(await self._result(batch[len(results)]))
        self._write(results)

    async def _result(self, call: protocol.Call) -> JobResult:
        return result_of(call, *await self._host.answer_async(call, partial(self._ask_host, call.id)))

    async def _ask_host(self, call_id: int, request: CallRequest) -> wire.CallRecord | None:
        number = next(self._numbers)
        future = self._replies[number] = self._loop.create_future()
        self._unsent_requests.append((call_id, number, wire.encode(request)))
        self._flush_soon()
        try:
            reply = _decode_reply(await future)
        finally:
            del self._replies[number]
        if reply.failure:
            raise EnvhostError(reply.failure.code, reply.failure.message)
        return reply.record

    def _flush_soon(self) -> None:
        if not self._is_flush_due:
            self._is_flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._write(protocol.HostRequests(self._unsent_requests))
        if self._unsent_results:
            self._write(self._unsent_results)
        self._unsent_requests, self._unsent_results, self._is_flush_due = [], [], False

    def _write(self, message: protocol.HostRequests | list[JobResult]) -> None:
        self._transport.write(protocol.frame(protocol.pack(message)))
