"""Calls a replica that speaks protocol 1, as an image built with envhost 0.1.0 does.

Such a replica forks a process for each socket, answers that socket's requests in order, and kills the process when the
socket closes. So each call gets a socket to itself while it runs, and its deadline is enforced here.
"""

import asyncio
from collections import defaultdict

from msgspec import Raw, structs

from envhost import protocol, wire
from envhost.description import Description
from envhost_backends.interface import Call
from envhost_backends.replicas.connection import Address, Connection, connect, read_answer, read_frame

_PROCESSES = 32
"""The maximum number of processes for each owner's steps. Its isolated calls may use the same number again."""

_Socket = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class LegacyConnection(Connection):
    def __init__(self, address: Address, description: Description, deadline_s: float, greeting: bytes) -> None:
        super().__init__(address, description, deadline_s)
        self._greeting = greeting
        self._is_leaving = False
        self._runs: dict[object, asyncio.Task[wire.Answer]] = {}
        self._calls: dict[Call, asyncio.Task[wire.Answer]] = {}
        self._turns: defaultdict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_PROCESSES))
        self._idle: dict[_Socket, tuple[str | bool, str]] = {}
        """Each idle socket, with the kind of call that it serves and the episode whose scenario it loaded last."""

    def send(self, call: Call) -> None:
        is_step = call.header and not call.isolated and isinstance(call.request, wire.StepRequest)
        key = (_episode_id(call), wire.encode(call.request)) if is_step else call
        if key not in self._runs:
            self._runs[key] = asyncio.create_task(self._run(call))
            self._runs[key].add_done_callback(lambda _: self._runs.pop(key))
        self._calls[call] = self._runs[key]
        self._calls[call].add_done_callback(lambda run: self._ended(call, run))

    def cancel(self, call: Call) -> None:
        if run := self._calls.pop(call, None):
            run.cancel()

    def release(self, reservation: str) -> None:
        for socket in [socket for socket, use in self._idle.items() if use[0] == reservation]:
            del self._idle[socket]
            socket[1].transport.abort()

    async def recycle(self) -> bool:
        """Return False. Step processes belong to the gateways' sockets, and protocol 1 cannot end those from here."""
        return False

    def close(self) -> list[Call]:
        unanswered = list(self._calls)
        for call in unanswered:
            self.cancel(call)
        for _, writer in self._idle:
            writer.transport.abort()
        return unanswered

    def _ping(self) -> None:
        if len(self._idle) > 1 and not self._calls:
            self._idle.popitem()[0][1].transport.abort()
        if not self._is_leaving:
            self.send(Call(wire.AuditRequest("ping"), "", None, lambda _: None, isolated=True))

    def _ended(self, call: Call, run: asyncio.Task[wire.Answer]) -> None:
        if self._calls.pop(call, None) and not run.cancelled():
            self._on_answer(self, call, run.result())
        if self._is_leaving and not self._calls:
            self._lost.set()

    async def _run(self, call: Call) -> wire.Answer:
        """Run a call on a socket of its own. If its process dies, run it once more."""
        name, deadline_s = self.description.name, call.deadline_s or self._deadline_s
        failure = wire.Failure("environment_failed", f"{name}'s process ended during this request")
        async with self._turns[call.owner, call.isolated]:
            for _ in range(2):
                try:
                    socket = await self._socket_for(call)
                except OSError:  # The replica is stopping or has stopped. Calls that it has started may still finish.
                    self._is_leaving = True
                    return wire.Declined()
                try:
                    async with asyncio.timeout(deadline_s):
                        answer = await _exchange(socket, call)
                    self._idle[socket] = _kind(call), _episode_id(call)
                    return answer
                except TimeoutError:
                    failure = wire.Failure("environment_timeout", f"{name} gave no answer in {deadline_s:g} s")
                    break
                except OSError:
                    continue
                finally:
                    if socket not in self._idle:
                        socket[1].transport.abort()
        return wire.Failure(failure.code, f"{failure.message}; the episode is as it was")

    async def _socket_for(self, call: Call) -> _Socket:
        self._idle = {socket: use for socket, use in self._idle.items() if not socket[0].at_eof()}
        if usable := [socket for socket, use in self._idle.items() if use[0] == _kind(call)]:
            chosen = max(usable, key=lambda socket: self._idle[socket][1] == _episode_id(call))
            del self._idle[chosen]
            return chosen
        greeting, reader, writer = await connect(self.address)
        if greeting != self._greeting:
            writer.transport.abort()
            raise ConnectionError("another replica has taken its address")
        return reader, writer


def _kind(call: Call) -> str | bool:
    """Return the call's kind. Only calls of the same kind may share a process."""
    return call.reservation or call.isolated


def _episode_id(call: Call) -> str:
    return call.header.episode_id if call.header else ""


async def _exchange(socket: _Socket, call: Call) -> wire.Answer:
    """Send a request in a JSON list and read its answer. If the scenario is unknown, resend with the full `Spec`."""
    request = call.request
    for _ in range(2):
        socket[1].write(protocol.frame(wire.encode([request])))
        answer = read_answer((await read_frame(socket[0]))[1:-1])
        if not (isinstance(answer, wire.UnknownScenario) and call.header):
            break
        request = structs.replace(request, scenario_key=Raw(wire.encode(call.header.spec)))
    return answer
