"""The replicas of one version of one environment, and the rule for where a call runs.

A call first rides a shared link. If that link stalls or drops, nobody knows which call is to blame, so each is run
again alone, with the same short patience. The one that fails there too runs a last time with its whole deadline.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import Any

from envhost import wire
from envhost.description import Description
from envhost.errors import STATUS, EnvhostError
from envhost_backends.replicas.line import Line
from envhost_backends.replicas.link import PATIENCE_S, SLOW_S, Call, Hold, Link

_QUICK_LINES = 32
_SLOW_LINES = 32
_MOST_SLOW_EPISODES = 10_000
_IDLE_LINE_S = 30.0


class Pool:
    def __init__(self, description: Description, deadline_s: float, outage_s: float) -> None:
        self.description = description
        self.links: list[Link] = []
        self._deadline_s = deadline_s
        self._outage_s = outage_s
        self._reachable = asyncio.Event()
        self._quick = asyncio.Semaphore(_QUICK_LINES)
        self._slow = asyncio.Semaphore(_SLOW_LINES)
        self._slow_episodes: set[int] = set()
        self._idle: list[tuple[float, Line]] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def adopt(self, line: Line, hold: Hold) -> Link:
        """Make a newly opened line the link to its replica."""
        link = Link(line, self._link_lost, partial(self._remember_pace, slow=True), hold)
        self.description = line.description
        self.links = sorted([*self.links, link], key=lambda each: str(each.line.address))
        self._reachable.set()
        return link

    def submit(self, call: Call) -> None:
        links = self.links
        if call.affinity in self._slow_episodes:
            self._spawn(call, self._run_slowly(call))
        elif links:
            links[call.affinity % len(links)].submit(call)
        else:
            self._spawn(call, self._submit_later(call))

    async def ask(self, request: wire.Request, spec: bytes = b"", affinity: int = 0, session: str = "") -> wire.Answer:
        """Run a quick request on a shared link. A `Failure` is raised as `EnvhostError`.

        `session` matters only to a foreign environment's pool, whose server holds the state.
        """
        call = _Awaited(request, spec, affinity)
        self.submit(call)
        return _or_raise(await call.future)

    async def ask_alone(self, request: wire.Request, spec: bytes = b"", deadline_s: float | None = None) -> wire.Answer:
        """Run a long request once, in a process that no step waits for. A `Failure` is raised as `EnvhostError`."""
        deadline_s = deadline_s or self._deadline_s
        call = _Awaited(request, spec, time.monotonic_ns() // 1000)
        try:
            async with self._turn_at(self._slow):
                return _or_raise(await self._run_alone(call, deadline_s))
        except TimeoutError:
            raise self._timed_out(deadline_s) from None
        except OSError:
            raise self._died() from None

    def close_idle_lines(self, idle_s: float = _IDLE_LINE_S) -> None:
        while self._idle and self._idle[0][0] <= time.monotonic() - idle_s:
            self._idle.pop(0)[1].close()

    def close(self) -> None:
        for link in self.links:
            link.close()
        for task in self._tasks:
            task.cancel()
        self.close_idle_lines(0)

    def _link_lost(self, link: Link, sent: list[Call], unsent: list[Call]) -> None:
        self.links = [each for each in self.links if each is not link]
        if not self.links:
            self._reachable.clear()
        for call in sent:
            self._spawn(call, self._run_again(call))
        for call in unsent:
            self.submit(call)

    def _spawn(self, call: Call, work: Coroutine[Any, Any, wire.Answer | None]) -> None:
        def finish(task: asyncio.Task[wire.Answer | None]) -> None:
            self._tasks.discard(task)
            try:
                answer = task.result()
            except EnvhostError as error:
                answer = wire.Failure(error.code, error.message)
            except (Exception, asyncio.CancelledError) as error:
                answer = wire.Failure("unavailable", f"the call was dropped ({error!r}); send it again")
            if answer is not None:
                call.answered(answer)

        task: asyncio.Task[Any] = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)

    async def _submit_later(self, call: Call) -> None:
        link = await self._a_link(call.affinity, time.monotonic() + self._outage_s)
        link.submit(call)

    async def _run_again(self, call: Call) -> wire.Answer:
        await self._a_link(call.affinity, time.monotonic() + self._outage_s)
        try:
            async with self._turn_at(self._quick):
                return await self._run_alone(call, min(PATIENCE_S, self._deadline_s))
        except OSError:
            return await self._run_slowly(call)

    async def _run_slowly(self, call: Call) -> wire.Answer:
        async with self._turn_at(self._slow):
            for _ in range(2):  # The first death may be the replica's, and not this call's fault.
                started = time.monotonic()
                self._remember_pace(call, slow=True)
                try:
                    answer = await self._run_alone(call, self._deadline_s)
                except TimeoutError:
                    self._remember_pace(call, slow=False)
                    raise self._timed_out(self._deadline_s) from None
                except OSError:
                    continue
                self._remember_pace(call, slow=time.monotonic() - started > SLOW_S)
                return answer
        raise self._died()

    @contextlib.asynccontextmanager
    async def _turn_at(self, lines: asyncio.Semaphore) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._deadline_s + self._outage_s):
                await lines.acquire()
        except TimeoutError:
            message = f"too many slow requests are waiting for {self.description.name}; nothing changed, so try again"
            raise EnvhostError("unavailable", message, 5) from None
        try:
            yield
        finally:
            lines.release()

    def _remember_pace(self, call: Call, slow: bool) -> None:
        if not slow:
            self._slow_episodes.discard(call.affinity)
        elif call.affinity:
            if len(self._slow_episodes) >= _MOST_SLOW_EPISODES:
                self._slow_episodes.clear()
            self._slow_episodes.add(call.affinity)

    async def _run_alone(self, call: Call, deadline_s: float) -> wire.Answer:
        """Raises `TimeoutError` at the deadline, and another `OSError` if the process ends."""
        if isinstance(call.request, wire.Step):
            call.request.then = None  # So that a step is not blamed for a later one.
        line = await self._a_line(call.affinity)
        try:
            async with asyncio.timeout(deadline_s):
                answer = await line.ask(call.request)
                if isinstance(answer, wire.Miss) and call.spell_out():
                    answer = await line.ask(call.request)
            if isinstance(answer, wire.Miss):
                raise ConnectionError("the environment did not take its own scenario")
        except BaseException:
            line.close()
            raise
        self._idle.append((time.monotonic(), line))
        return answer

    async def _a_line(self, affinity: int) -> Line:
        while self._idle:
            if (line := self._idle.pop()[1]).is_open:
                return line
            line.close()
        give_up = time.monotonic() + self._outage_s
        while True:
            link = await self._a_link(affinity, give_up)
            try:
                line = await Line.open(link.line.address)
                if (line.description.name, line.description.version) == self._identity:
                    return line
                line.close()
            except OSError:
                affinity += 1
            if time.monotonic() > give_up:
                raise self._unreachable()
            await asyncio.sleep(0.05)

    async def _a_link(self, affinity: int, give_up: float) -> Link:
        try:
            async with asyncio.timeout(give_up - time.monotonic()):
                while not self.links:
                    await self._reachable.wait()
        except TimeoutError:
            raise self._unreachable() from None
        return self.links[affinity % len(self.links)]

    @property
    def _identity(self) -> tuple[str, str]:
        return self.description.name, self.description.version

    def _unreachable(self) -> EnvhostError:
        name, version = self._identity
        return EnvhostError("unavailable", f"no replica of {name} {version} answers; nothing changed, so try again", 1)

    def _timed_out(self, deadline_s: float) -> EnvhostError:
        message = (
            f"{self.description.name} gave no answer in {deadline_s:g} s and was stopped; the episode is as it was"
        )
        return EnvhostError("environment_timeout", message)

    def _died(self) -> EnvhostError:
        message = f"{self.description.name}'s process ended during this request; the episode is as it was"
        return EnvhostError("environment_failed", message)


class _Awaited(Call):
    __slots__ = ("_spec", "future")

    def __init__(self, request: wire.Request, spec: bytes, affinity: int) -> None:
        self.request, self._spec, self.affinity = request, spec, affinity
        self.future: asyncio.Future[wire.Answer] = asyncio.get_running_loop().create_future()

    def whole_spec(self) -> bytes:
        return self._spec

    def answered(self, answer: wire.Answer) -> None:
        if not self.future.done():
            self.future.set_result(answer)


def error_of(failure: wire.Failure) -> EnvhostError:
    code = failure.code if failure.code in STATUS or failure.code == "grading_failed" else "environment_failed"
    return EnvhostError(code, failure.message, 1 if code == "unavailable" else None)


def _or_raise(answer: wire.Answer) -> wire.Answer:
    if isinstance(answer, wire.Failure):
        raise error_of(answer)
    return answer
