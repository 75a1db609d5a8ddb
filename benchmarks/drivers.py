"""Clients that step the counter as fast as the server answers, and check every reply. No action is sent twice."""

import asyncio
import itertools
import json
import math
import time
from dataclasses import dataclass, field

from websockets.asyncio.client import ClientConnection, connect

from benchmarks.servers import Server
from harness.counter import TEXT

INCREMENTS = itertools.count(1)
"""Every step uses a new increment, so that a server cannot gain from caching actions."""


async def open_socket(server: Server, url: str) -> ClientConnection:
    options = {"compression": None, "ping_interval": None, "max_size": None, "proxy": None, "open_timeout": 120}
    return await connect(url, additional_headers=server.headers, **options)


async def open_sessions(server: Server, env: str, count: int) -> list[ClientConnection]:
    """An OpenEnv socket for each session."""
    return [await open_socket(server, server.openenv_socket(env)) for _ in range(count)]


async def ask(socket: ClientConnection, kind: str, data: dict) -> dict:
    """Send a `reset` or a `step` on an OpenEnv socket, and return the reply's data."""
    await socket.send(json.dumps({"type": kind, "data": data}))
    reply = json.loads(await socket.recv())
    if reply["type"] != "observation":
        raise AssertionError(f"a {kind} was answered with {reply}")
    return reply["data"]


async def close_sessions(sockets: list[ClientConnection]) -> None:
    for socket in sockets:
        await socket.send(json.dumps({"type": "close"}))
    await asyncio.gather(*(socket.wait_closed() for socket in sockets))


def check(observation: dict, count: int) -> None:
    if observation["count"] != count or observation["text"] != TEXT:
        raise AssertionError(f"expected count {count}, got {observation}")


def _share(steps: int, sessions: int, episode_steps: int | None) -> int:
    """How many steps each session takes, rounded up to whole episodes."""
    unit = episode_steps or 1
    return math.ceil(steps / sessions / unit) * unit


@dataclass
class Sockets:
    """An OpenEnv socket for each session, with one step in each message."""

    server: Server
    sessions: int = 64
    reset_every: int | None = None
    latencies: list[float] = field(default_factory=list)

    async def open(self) -> None:
        self._sockets = await open_sessions(self.server, "counter", self.sessions)
        self._counts = [0] * self.sessions
        await asyncio.gather(*map(self._reset, range(self.sessions)))

    async def run(self, steps: int) -> int:
        """Take at least `steps` steps in all, and return how many."""
        each = _share(steps, self.sessions, self.reset_every)
        self.latencies.clear()
        await asyncio.gather(*(self._play(index, each) for index in range(self.sessions)))
        return each * self.sessions

    async def close(self) -> None:
        await close_sessions(self._sockets)

    def abort(self) -> None:
        for socket in self._sockets:
            socket.transport.abort()

    async def _reset(self, index: int) -> None:
        self._counts[index] = 0
        check((await ask(self._sockets[index], "reset", {}))["observation"], 0)

    async def _play(self, index: int, steps: int) -> None:
        for number in range(1, steps + 1):
            increment, began = next(INCREMENTS), time.perf_counter()
            reply = await ask(self._sockets[index], "step", {"inc": increment})
            self.latencies.append(time.perf_counter() - began)
            self._counts[index] += increment
            check(reply["observation"], self._counts[index])
            if self.reset_every and number % self.reset_every == 0:
                await self._reset(index)


@dataclass
class Batches:
    """Uses `/v1/ws` as the Python client does: each message contains one numbered step of every session."""

    server: Server
    sessions: int = 64
    reset_every: int | None = None

    async def open(self) -> None:
        self._socket = await open_socket(self.server, self.server.socket("/v1/ws"))
        await self._start([{"op": "create", "env": "counter"}] * self.sessions)

    async def run(self, steps: int) -> int:
        """Take at least `steps` steps in all, and return how many."""
        each = _share(steps, self.sessions, self.reset_every)
        for _ in range(each):
            ops = [self._step(last) for last in self._results]
            results = await self._send(ops)
            for last, op, result in zip(self._results, ops, results, strict=True):
                check(result["observation"], last["observation"]["count"] + op["action"]["inc"])
            self._results = results
            if results[0]["step"] == self.reset_every:
                await self._start([self._reset(last) for last in results])
        return each * self.sessions

    async def close(self) -> None:
        await self._send([{"op": "close", "session_id": last["session_id"]} for last in self._results])
        await self._socket.close()

    def _step(self, last: dict) -> dict:
        place = {"session_id": last["session_id"], "episode_id": last["episode_id"], "step": last["step"] + 1}
        return {"op": "step", **place, "action": {"inc": next(INCREMENTS)}}

    def _reset(self, last: dict) -> dict:
        return {"op": "reset", "session_id": last["session_id"], "request_id": last["episode_id"]}

    async def _start(self, ops: list[dict]) -> None:
        self._results = await self._send(ops)
        for result in self._results:
            check(result["observation"], 0)

    async def _send(self, ops: list[dict]) -> list[dict]:
        await self._socket.send(json.dumps({"ops": ops}))
        results = json.loads(await self._socket.recv())["results"]
        if errors := [result["error"] for result in results if "error" in result]:
            raise AssertionError(f"{len(errors)} operations were refused, the first with {errors[0]}")
        return results
