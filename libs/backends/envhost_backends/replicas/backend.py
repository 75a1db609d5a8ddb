"""The replicas of one version of one environment.

An episode stays on one replica while the set of replicas is unchanged. That replica has the episode's scenario cached,
and can recognise a repeated step. A call is resent only if its replica was lost or has not started it.
"""

import asyncio
import random
import secrets
from collections.abc import Callable
from typing import Any, Self

from msgspec import Raw

from envhost import wire
from envhost.calls.hosts import RecordedCalls
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend, Call, Capabilities
from envhost_backends.replicas.connection import Connection
from envhost_store.records import Episode, Header, StepRecord
from envhost_store.replays import SHOWN_CHARS, Differences, differences, refusal

_MAX_RESENDS = 4
_ANSWERS: dict[type, type] = {wire.StepRequest: wire.Turn, wire.ResetRequest: wire.ResetResult}

StandIn = Callable[["ReplicaBackend", Call], "ReplicaBackend | None"]
"""Finds another version's backend to run a call while this backend has no replica."""


class ReplicaBackend(Backend):
    capabilities = Capabilities(stateless=True, declares_options=True)

    def __init__(self, description: Description, outage_s: float, stand_in: StandIn = lambda *_: None) -> None:
        self.description = description
        self._stand_in = stand_in
        self._outage_s = outage_s
        self._connections: list[Connection] = []
        self._waiting: dict[Call, asyncio.TimerHandle] = {}
        """The calls that wait for a replica to come back."""

    @property
    def replicas(self) -> int:
        return len(self._connections)

    async def use(self, connection: Connection) -> None:
        """Send calls over a connection until it is lost."""
        self.description = connection.description
        self._connections = sorted([*self._connections, connection], key=lambda each: str(each.address))
        try:
            connection.start(self._receive)
            waiting, self._waiting = self._waiting, {}
            for call, timer in waiting.items():
                timer.cancel()
                self.submit(call)
            await connection.wait_until_lost()
        finally:
            self._withdraw(connection)
            for call in connection.close():
                self._resend(call)

    def submit(self, call: Call) -> None:
        if connections := self._connections:
            choice = int(call.header.episode_id[-7:], 16) if call.header else random.getrandbits(16)
            connections[choice % len(connections)].send(call)
        elif not self._forward(call):
            self._waiting[call] = asyncio.get_running_loop().call_later(self._outage_s, self._give_up, call)

    def forward_waiting(self) -> None:
        """Forward the waiting calls to a newly connected replica of another version, if it can run them."""
        for call in list(self._waiting):
            if self._forward(call):
                self._waiting.pop(call).cancel()

    def _forward(self, call: Call) -> bool:
        """Forward a call to another version. Isolated calls are not forwarded: replays and grades need this version."""
        if other := not call.isolated and self._stand_in(self, call):
            other.submit(call)
        return bool(other)

    def cancel(self, call: Call) -> None:
        if timer := self._waiting.pop(call, None):
            timer.cancel()
        for connection in self._connections:
            connection.cancel(call)

    async def replay(self, episode: Episode) -> dict[str, Any]:
        with Replay(self, episode.header, episode.header.owner) as replay:
            for number, step in enumerate(episode.steps):
                if parts := await replay.compare(number, step):
                    cause = {"code_changed": replay.code_change} if replay.code_change else {}
                    return {"same": False, "step": number, "differences": parts, **cause}
        return {"same": True, "steps": episode.last}

    def release(self, reservation: str) -> None:
        for connection in self._connections:
            connection.release(reservation)

    async def recycle(self) -> bool:
        """Make every replica replace its step processes, without losing any call. Return whether any replica did."""
        return any(await asyncio.gather(*(connection.recycle() for connection in self._connections)))

    def _receive(self, connection: Connection, call: Call, answer: wire.Answer) -> None:
        """Handle an answer. A replica is not trusted, so the answer's type must match the request."""
        call.answered_by = connection.description
        if type(answer) is _ANSWERS.get(type(call.request), wire.Data):
            if type(answer) is not wire.Turn or answer.reward is not None:
                return call.on_answer(answer)
        elif type(answer) is wire.Failure:
            return call.on_answer(answer)
        elif type(answer) is wire.Declined:
            self._withdraw(connection)
            return self.submit(call)
        elif type(answer) is wire.UnknownScenario and call.header:
            call.with_spec = True
            return self._resend(call)
        return call.on_answer(wire.Failure("environment_failed", f"{self.description.name}'s answer cannot be used"))

    def _withdraw(self, connection: Connection) -> None:
        self._connections = [each for each in self._connections if each is not connection]
        if self._connections and self.description is connection.description:
            self.description = self._connections[-1].description

    def _resend(self, call: Call) -> None:
        call.resends += 1
        if call.resends <= _MAX_RESENDS:
            return self.submit(call)
        message = (
            f"{self.description.name}'s replica was lost in every attempt at this request; the episode is as it was"
        )
        return call.on_answer(wire.Failure("environment_failed", message))

    def _give_up(self, call: Call) -> None:
        del self._waiting[call]
        name, version = self.description.name, self.description.version
        call.on_answer(
            wire.Failure("unavailable", f"no replica of {name} {version} answers; nothing changed, so try again")
        )


class Replay:
    """Replays an episode in a new process, which runs nothing else and exits at the end of the `with` block.

    Each step starts from the replay's own state, so a stored state cannot hide a difference. The replay counts against
    `owner`'s share of the replica.
    """

    def __init__(self, backend: ReplicaBackend, header: Header, owner: str, shown_chars: int = SHOWN_CHARS) -> None:
        self._backend = backend
        self._header = header
        self._owner = owner
        self._shown_chars = shown_chars
        self._reservation = secrets.token_hex(8)
        self._key = Raw(wire.scenario_key(wire.encode(header.spec)))
        self._state = wire.EMPTY
        self.code_change: str | None = None
        """A message that is set once a compared step was replayed on different code than it was played on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._backend.release(self._reservation)

    async def compare(self, number: int, stored: StepRecord) -> Differences:
        """Replay the next step, and return how its outcome differs. A failure is raised, and is not a difference."""
        header = self._header
        if stored.env_version != header.env_version:
            cause = f"the episode began on {header.env} {header.env_version} and went on with {stored.env_version}"
            raise EnvhostError("version_gone", f"{cause}, so no one version can replay it")
        request = wire.StepRequest(self._key, self._state, stored.action, number) if number else None
        calls = RecordedCalls(stored.turn.calls)
        try:
            answer, server = await self._backend.ask_and_identify(
                request or wire.ResetRequest(header.spec, header.row or None),
                self._owner,
                header,
                isolated=True,
                reservation=self._reservation,
                calls=calls,
            )
        except EnvhostError as error:
            if error.code != "invalid" and not calls.difference:
                raise
            self._compare_code(number, stored, self._backend.description)
            if calls.difference:
                return {"calls": dict(zip(("stored", "replayed"), calls.difference, strict=True))}
            return refusal(error.message[: self._shown_chars])
        self._compare_code(number, stored, server)
        turn = answer if number else answer.turn
        self._state = turn.state
        return differences(stored.turn, turn, shown_chars=self._shown_chars)

    def _compare_code(self, number: int, stored: StepRecord, server: Description) -> None:
        then, now = stored.digest_in(self._header), server.code_digest
        if then and now and then != now and not self.code_change:
            self.code_change = f"the code has changed: step {number} was played on {then} and replayed on {now}"
