"""Many episodes at once, in which every step waits for a model."""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from websockets.asyncio.client import ClientConnection

from benchmarks import servers
from benchmarks.drivers import INCREMENTS, ask, close_sessions, open_sessions
from benchmarks.servers import Server
from benchmarks.slow_model import WAIT_S
from benchmarks.tables import median_and_range, row, section, table
from harness.interview import INTERVIEW, TURNS
from harness.service import answer_of


async def run(asked: argparse.Namespace) -> None:
    section(
        "Steps that call a model",
        f"In a round, every session plays a reset and {TURNS} steps. Each step calls a model that takes {WAIT_S:g} s,"
        f" so the ideal time is {TURNS * WAIT_S:g} s. The cold round is the first on a new server.",
    )
    table("Episodes", "Server", "Time ÷ ideal, warm (median)", "Range", "Cold", "ms of CPU an episode")
    for episodes in asked.calling_sessions:
        await _compare(asked, episodes)


async def _compare(asked: argparse.Namespace, episodes: int) -> None:
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(servers.chat_server("slow_model"))
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "envhost.toml"
        config.write_text(f'[models.user]\nurl = "{url}/v1"\nmodel = "slow"\n')
        running = {"envhost": stack.enter_context(servers.envhost(INTERVIEW, config=config))}
        if not asked.envhost_only:
            running["OpenEnv, async"] = stack.enter_context(servers.openenv_interview(f"{url}/v1"))
        sockets = {name: await open_sessions(server, "interview", episodes) for name, server in running.items()}
        rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in running}
        for _ in range(1 + asked.rounds):
            for name, server in running.items():
                rounds[name].append(await _play_round(server, sockets[name]))
        if (calls := answer_of(f"{url}/calls").json()) != len(running) * (1 + asked.rounds) * episodes * TURNS:
            raise AssertionError(f"the model got {calls} calls, which is not one for each step")
        for name, ((cold, _), *warm) in rounds.items():
            await close_sessions(sockets[name])
            over_ideal, cpu_ms = zip(*warm, strict=True)
            row(
                f"{episodes:,}",
                name,
                *median_and_range(over_ideal, 2),
                f"{cold:.2f}",
                f"{statistics.median(cpu_ms):.2f}",
            )


async def _play_round(server: Server, sockets: list[ClientConnection]) -> tuple[float, float]:
    """Return the time divided by the ideal time, and the CPU milliseconds of an episode, including archiving."""
    cpu_s, began = server.cpu_s(), time.perf_counter()
    await asyncio.gather(*map(_play_episode, sockets))
    seconds = time.perf_counter() - began
    server.settle()
    return seconds / (TURNS * WAIT_S), 1000 * (server.cpu_s() - cpu_s) / len(sockets)


async def _play_episode(socket: ClientConnection) -> None:
    await ask(socket, "reset", {})
    for turn in range(1, TURNS + 1):
        text = f"This is question {next(INCREMENTS)}."
        reply = await ask(socket, "step", {"text": text})
        if (reply["observation"]["text"], reply["done"]) != (f"You said: {text}", turn == TURNS):
            raise AssertionError(f"{text!r} was answered with {reply}")
