"""Clients that step the counter as fast as they are answered, and check every reply."""

import asyncio
import json
import time
from dataclasses import dataclass, field

from websockets.asyncio.client import ClientConnection, connect

from benchmarks.servers import Server
from harness.counter import TEXT

_STEP = json.dumps({"type": "step", "data": {"inc": 1}})
_RESET = json.dumps({"type": "reset"})


async def open_socket(server: Server, url: str) -> ClientConnection:
    options = {"compression": None, "ping_interval": None, "max_size": None, "proxy": None, "open_timeout": 120}
    return await connect(url, additional_headers=server.headers, **options)


def check(observation: dict, count: int) -> None:
    if observation["count"] != count or observation["text"] != TEXT:
        raise AssertionError(f"expected count {count}, got {observation}")


@dataclass
class Sockets:
    """An OpenEnv socket for each session, with one step in each message."""

    server: Server
    sessions: int = 64
    reset_every: int | None = None
    latencies: list[float] = field(default_factory=list)

    async def open(self) -> None:
        self._sockets = [await open_socket(self.server, self.server.openenv_socket()) for _ in range(self.sessions)]
        self._counts = [0] * self.sessions
        await asyncio.gather(*map(self._reset, range(self.sessions)))

    async def run(self, steps: int) -> int:
        """Take about `steps` steps in all, and return how many."""
        each = max(1, steps // self.sessions)
        self.latencies.clear()
        await asyncio.gather(*(self._play(index, each) for index in range(self.sessions)))
        return each * self.sessions

    async def close(self) -> None:
        for socket in self._sockets:
            await socket.send(json.dumps({"type": "close"}))
        await asyncio.gather(*(socket.wait_closed() for socket in self._sockets))

    def abort(self) -> None:
        for socket in self._sockets:
            socket.transport.abort()

    async def _reset(self, index: int) -> None:
        await self._sockets[index].send(_RESET)
        self._counts[index] = 0
        check(json.loads(await self._sockets[index].recv())["data"]["observation"], 0)

    async def _play(self, index: int, steps: int) -> None:
        socket = self._sockets[index]
        for _ in range(steps):
            began = time.perf_counter()
            await socket.send(_STEP)
            reply = await socket.recv()
            self.latencies.append(time.perf_counter() - began)
            self._counts[index] += 1
            check(json.loads(reply)["data"]["observation"], self._counts[index])
            if self._counts[index] == self.reset_every:
                await self._reset(index)


@dataclass
class Batches:
    """`/v1/ws`, with `size` numbered steps in each message, spread evenly over the sessions."""

    server: Server
    sessions: int = 64
    reset_every: int | None = None
    size: int = 256

    async def open(self) -> None:
        self._socket = await open_socket(self.server, self.server.socket("/v1/ws"))
        self._results = await self._send([{"op": "create", "env": "counter"}] * self.sessions)

    async def run(self, steps: int) -> int:
        batches, deep = max(1, steps // self.size), self.size // self.sessions
        for _ in range(batches):
            ops = [
                {
                    "op": "step",
                    "session_id": last["session_id"],
                    "episode_id": last["episode_id"],
                    "step": last["step"] + ahead,
                    "action": {"inc": 1},
                }
                for ahead in range(1, deep + 1)
                for last in self._results
            ]
            results = await self._send(ops)
            for op, result in zip(ops, results, strict=True):
                check(result["observation"], op["step"])
            self._results = results[-self.sessions :]
            if self._results[0]["step"] == self.reset_every:
                self._results = await self._send([self._reset(last) for last in self._results])
        return batches * self.size

    async def close(self) -> None:
        await self._send([{"op": "close", "session_id": last["session_id"]} for last in self._results])
        await self._socket.close()

    def _reset(self, last: dict) -> dict:
        return {"op": "reset", "session_id": last["session_id"], "request_id": last["episode_id"]}

    async def _send(self, ops: list[dict]) -> list[dict]:
        await self._socket.send(json.dumps({"ops": ops}))
        return json.loads(await self._socket.recv())["results"]
