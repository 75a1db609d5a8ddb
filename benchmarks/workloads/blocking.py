"""Many sessions take a step that blocks, all at once, while another session takes instant steps."""

import argparse
import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

from benchmarks import servers
from benchmarks.drivers import INCREMENTS, ask, check, close_sessions, open_sessions
from benchmarks.servers import Server
from benchmarks.tables import median_and_range, row, section, table
from harness.waiting import WAITING, count_runs

SHORT_WAIT_S, LONG_WAIT_S = 0.2, 2.0
_BETWEEN_INSTANT_STEPS_S = 0.02


class BlockingSessions:
    """The sessions on one server, and what each round measured. The last session takes the instant steps."""

    def __init__(self, server: Server, sessions: int, wait_s: float, run_log: Path) -> None:
        self._server, self._sessions, self._wait_s, self._run_log = server, sessions, wait_s, run_log
        self._counts = [0] * (sessions + 1)
        self._tags: list[str] = []
        self.over_ideal: list[float] = []
        self.worst_instant_s: list[float] = []

    async def open(self) -> None:
        self._run_log.touch()
        self._sockets = await open_sessions(self._server, "waiting", self._sessions + 1)
        for socket in self._sockets:
            check((await ask(socket, "reset", {"run_log": str(self._run_log)}))["observation"], 0)

    async def play_round(self) -> None:
        blocking, latencies = asyncio.create_task(self._block()), []
        while not blocking.done():
            await asyncio.sleep(_BETWEEN_INSTANT_STEPS_S)
            began = time.perf_counter()
            await self._step(self._sessions)
            latencies.append(time.perf_counter() - began)
        self.over_ideal.append(await blocking / self._wait_s)
        self.worst_instant_s.append(max(latencies))

    async def close(self) -> None:
        await close_sessions(self._sockets)

    def runs(self) -> str:
        """Return the lowest and the highest number of times that any blocking step ran."""
        tally = count_runs(self._run_log)
        counts = sorted(tally[tag] for tag in self._tags)
        return str(counts[0]) if counts[0] == counts[-1] else f"{counts[0]} to {counts[-1]}"

    async def _block(self) -> float:
        tags = [str(len(self._tags) + index) for index in range(self._sessions)]
        self._tags += tags
        began = time.perf_counter()
        await asyncio.gather(*(self._step(index, wait_s=self._wait_s, tag=tag) for index, tag in enumerate(tags)))
        return time.perf_counter() - began

    async def _step(self, index: int, **action: object) -> None:
        increment = next(INCREMENTS)
        self._counts[index] += increment
        reply = await ask(self._sockets[index], "step", {"inc": increment, **action})
        check(reply["observation"], self._counts[index])


async def run(asked: argparse.Namespace) -> None:
    section(
        "Steps that block",
        "In a round, every session sends one step that sleeps, so the ideal time is one sleep. Another session sends"
        " an instant step every 20 ms meanwhile. The cold round is the first on a new server, and the warm ones follow."
        " Runs are counted over all rounds, from a file to which each run appends.",
    )
    table(
        "Work",
        "Server",
        "Time ÷ ideal, warm (median)",
        "Range",
        "Time ÷ ideal, cold",
        "Runs of each step",
        "Worst instant step, warm (s)",
        "Worst instant step, cold (s)",
    )
    await _compare(asked, asked.short_sessions, SHORT_WAIT_S)
    await _compare(asked, asked.long_sessions, LONG_WAIT_S)


async def _compare(asked: argparse.Namespace, sessions: int, wait_s: float) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = {"envhost": stack.enter_context(servers.envhost(WAITING))}
        if not asked.envhost_only:
            running["OpenEnv"] = stack.enter_context(servers.openenv_wrapping(WAITING))
        sides = {name: BlockingSessions(server, sessions, wait_s, folder / name) for name, server in running.items()}
        for side in sides.values():
            await side.open()
        for _ in range(1 + asked.rounds):
            for side in sides.values():
                await side.play_round()
        for name, side in sides.items():
            await side.close()
            (cold, *warm), (cold_instant, *warm_instant) = side.over_ideal, side.worst_instant_s
            row(
                f"{sessions} sessions, {wait_s:g} s",
                name,
                *median_and_range(warm, 2),
                f"{cold:.2f}",
                side.runs(),
                f"{max(warm_instant):.3f}",
                f"{cold_instant:.3f}",
            )
