"""A session that this gateway holds. Its upstream socket follows the journal, and runs one request at a time."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost.third_party import DROPPED_IN_STEP
from envhost_backends.catalog import Catalog
from envhost_backends.proxy import resets
from envhost_backends.proxy.audit import Auditor
from envhost_backends.proxy.mailbox import SessionRequest
from envhost_backends.proxy.outcomes import mark_unverified, new_state, reset_data, turn_of
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.replay import Diverged, begin, replay
from envhost_backends.proxy.slots import SlotAllocator
from envhost_backends.proxy.upstream import Disconnected, ServerFull, Upstream
from envhost_store.history import History
from envhost_store.journal import Head, Journal
from envhost_store.records import Resets

_COMMIT_S = 2.0
"""How long after a step its commit may still be pending."""
_ERRORS_BEFORE_STEP = ("invalid", "conflict", "unavailable")
"""The codes of errors that occur before the environment runs the step, and so leave its state unchanged."""


class _LastStep(NamedTuple):
    before: bytes
    action: bytes
    turn: wire.Turn


class ProxySession:
    def __init__(
        self,
        name: str,
        registration: Registration,
        journal: Journal,
        history: History,
        slots: SlotAllocator,
        catalog: Catalog,
        auditor: Auditor,
    ) -> None:
        self.name = name
        self.registration = registration
        self.requests = 0
        """The number of requests that are running or waiting."""
        self.used_at = time.monotonic()
        self.upstream: Upstream | None = None
        self.is_over = False
        """Whether the socket's episode has ended, so that the socket is kept only for the next reset."""
        self._journal = journal
        self._history = history
        self._slots = slots
        self._catalog = catalog
        self._auditor = auditor
        self._lock = asyncio.Lock()
        self._resetting = False
        self._gave_up = False
        """Whether the last reset was cancelled while it was waiting for a socket."""
        self._resets: list[Resets] = []
        """The resets that have been sent on the socket."""
        self._replayed: str | None = None
        """The id of the socket's episode, if the socket was restored by a replay."""
        self._state = b""
        self._last: _LastStep | None = None
        self._dropped: tuple[bytes, bytes] | None = None
        """The state and the action of the last step during which the server closed the socket."""
        self._final: dict[str, Any] = {}

    async def run(self, registration: Registration, request: SessionRequest, earlier: Sequence[Resets]) -> wire.Answer:
        is_reset = isinstance(request, wire.ResetRequest)
        if is_reset and self._resetting:  # A second reset would close the socket that the first is opening.
            if self._slots.is_full(registration) and not self.upstream:
                raise self._slots.full(registration)
            raise EnvhostError("unavailable", "another reset of this session is under way; try again", 1)
        self._resetting |= is_reset
        self.requests += 1
        try:
            async with self._lock:
                if registration.token != self.registration.token:
                    await self.disconnect()
                self.registration = registration
                if isinstance(request, wire.ResetRequest):
                    return await self._reset(request.spec, earlier)
                return await (self._step(request) if isinstance(request, wire.StepRequest) else self._progress(request))
        finally:
            self._resetting &= not is_reset
            self.requests -= 1
            self.used_at = time.monotonic()

    @property
    def has_stepped(self) -> bool:
        """Whether the socket has run a step, which proves that the session's creation was committed."""
        return bool(self.upstream and self._last)

    async def disconnect(self) -> None:
        upstream, self.upstream = self.upstream, None
        if upstream:
            await upstream.close()

    async def _reset(self, spec: wire.Spec, earlier: Sequence[Resets]) -> wire.ResetResult:
        state = new_state()
        try:
            turn = turn_of(self.registration.source, await self._send_reset(reset_data(spec, state), earlier), state)
        except BaseException:
            await self.disconnect()
            raise
        self._set_position(bytes(turn.state), resets.extended(earlier, spec), None)
        self._final = {}
        return wire.ResetResult(spec.task, turn)

    async def _send_reset(self, reset: dict[str, Any], earlier: Sequence[Resets]) -> dict[str, Any]:
        """Send a reset on a socket that has received exactly the `earlier` resets, as a replay's socket would.

        If there are no earlier resets, that is always a new socket.
        """
        if self.upstream and self._resets == earlier:
            with contextlib.suppress(Disconnected, ServerFull):
                return await self.upstream.ask("reset", reset)
        await self.disconnect()
        # If the caller's last reset was cancelled while queued, fail at once with the reason instead of queueing again.
        may_queue, self._gave_up = not self._gave_up, False
        try:
            self.upstream, data = await begin(self._slots, self.registration, earlier, reset, may_queue)
        except asyncio.CancelledError:
            self._gave_up = True
            raise
        except (Disconnected, ServerFull):
            message = f"the server of {self.registration.name} closed the socket during the reset; try again"
            raise EnvhostError("unavailable", message, 1) from None
        return data

    def _set_position(self, state: bytes, sent: list[Resets], replayed: str | None) -> None:
        self._state, self._resets, self._replayed, self._last, self.is_over = state, sent, replayed, None, False

    async def _step(self, request: wire.StepRequest) -> wire.Turn:
        """Run a step. If it ran before but was not committed, return the same outcome without running it again."""
        before, action = bytes(request.state), bytes(request.action)
        if self._last and self._last[:2] == (before, action):
            return self._last.turn
        try:
            data = await self._ask(before, "step", request.action)
            turn = turn_of(self.registration.source, data, request.state, request.action, request.number)
        except Exception as error:
            if not (isinstance(error, EnvhostError) and error.code in _ERRORS_BEFORE_STEP):
                await self.disconnect()  # The step may have changed the instance before it failed.
            raise
        if self._replayed and self.registration.replays == "different":
            mark_unverified(turn)
        self._state, self._last = bytes(turn.state), _LastStep(before, action, turn)
        if turn.done:
            await self._end(turn)
        return turn

    async def _end(self, turn: wire.Turn) -> None:
        """Save the server's final state, and free the slot unless the next reset needs this socket."""
        self.is_over, is_needed = True, False
        with contextlib.suppress(EnvhostError, Disconnected, ServerFull):
            if self.upstream:
                self._final, is_needed = await self.upstream.ask("state"), self.registration.keeps_place
        if not is_needed:
            await self.disconnect()
        if self._replayed:
            self._auditor.schedule(self.registration, self._replayed, turn.reward)

    async def _progress(self, request: wire.ProgressRequest) -> wire.Data:
        head = await self._journal.head(self.name)
        state = bytes(request.state)
        if head is None or head.over:
            return wire.Data(Raw(wire.encode(self._final if state == self._state else {})))
        # Reading the state must not force a replay, which would close the upstream socket.
        if self._is_ahead_of(state):
            state = self._state
        return wire.Data(Raw(wire.encode(await self._ask(state, "state"))))

    async def _ask(self, state: bytes, kind: str, data: Raw | None = None) -> dict[str, Any]:
        """Send a request on a socket that is at `state`. Retry after one disconnect, which may have an unrelated cause.

        A step's disconnects are counted across requests, because a server that the step has crashed stays down for a
        while.
        """
        for _ in range(2):
            step = None
            try:
                upstream = self.upstream
                if not (upstream and upstream.is_open and self._state == state):
                    upstream = await self._catch_up(state)
                step = None if data is None else (state, bytes(data))
                return await upstream.ask(kind, data)
            except (Disconnected, ServerFull):
                await self.disconnect()
            if step and step == self._dropped:
                break
            self._dropped = step or self._dropped
        message = f"the server of {self.registration.name} closed the socket twice during this request"
        raise EnvhostError("environment_failed", f"{message}; the episode is as it was")

    def _is_ahead_of(self, state: bytes) -> bool:
        return bool(self.upstream and self._last and self._last.before == state)

    async def _catch_up(self, state: bytes) -> Upstream:
        head = await self._head_at(state)
        await self.disconnect()
        episode = await self._history.read(head.header.episode_id, 0, head.step)
        if episode is None:
            raise _conflict()
        try:
            upstream = await replay(self._slots, self.registration, episode)
        except Diverged as divergence:
            await self._catalog.record_replay(self.registration, Registration.after_difference)
            is_dropped = self._dropped is not None and self._dropped[0] == state
            reason = f"{DROPPED_IN_STEP}, and {divergence}" if is_dropped else str(divergence)
            await self._journal.lose(head, reason)
            raise EnvhostError("episode_lost", f"the episode was lost ({reason}); reset") from None
        self.upstream, header = upstream, head.header
        self._set_position(state, resets.extended(header.earlier_resets or (), header.spec), header.episode_id)
        if head.step:
            await self._catalog.record_replay(self.registration, Registration.after_match)
        return upstream

    async def _head_at(self, state: bytes) -> Head:
        """Return the session's head if the journal is at `state`, and raise `conflict` if it is not.

        Checking first means that a request with a stale state never forces a replay, which would close the socket.
        """
        while True:
            head = await self._journal.head(self.name)
            if head is None or head.over or bytes(head.episode.steps[-1].turn.state) != state:
                raise _conflict()
            if not self._is_ahead_of(state) or time.monotonic() > self.used_at + _COMMIT_S:
                return head
            await asyncio.sleep(0.02)


def _conflict() -> EnvhostError:
    return EnvhostError("conflict", "the session has moved on; fetch its latest result")
