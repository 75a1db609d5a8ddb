"""ConfigDebug's `hard` resets, which only compute, to show how a server uses the machine's cores."""

import argparse
import contextlib
import itertools
import statistics
import time

from benchmarks import servers
from benchmarks.costs import Costs, print_by_part
from benchmarks.drivers import close_sessions, open_sessions
from benchmarks.scripts import Script, play_scripts, write_script
from benchmarks.tables import median_and_range, median_ratio, row, section, table
from envhost.discovery import load_environment

NAME = "configdebug"
_SOCKETS = 16


async def run(asked: argparse.Namespace) -> None:
    env = load_environment(NAME)
    setups = zip(itertools.cycle(task.id for task in env.tasks), itertools.count())

    def new_scripts() -> list[Script]:
        chosen = itertools.islice(setups, asked.resets)
        return [write_script(env, task, seed, steps=False, difficulty="hard") for task, seed in chosen]

    starts = {f"envhost, `--processes {count}`": servers.envhost(NAME, processes=count) for count in asked.processes}
    starts["envhost, default"] = servers.envhost(NAME)
    if not asked.envhost_only:
        starts["OpenEnv"] = servers.openenv_wrapping(NAME)
    rates: dict[str, list[float]] = {side: [] for side in starts}

    async def timed(side: str, scripts: list[Script]) -> int:
        began = time.perf_counter()
        rates[side].append(await play_scripts(sockets[side], scripts) / (time.perf_counter() - began))
        return len(scripts)

    with contextlib.ExitStack() as stack:
        costs = {side: Costs(stack.enter_context(start)) for side, start in starts.items()}
        sockets = {side: await open_sessions(cost.server, NAME, _SOCKETS) for side, cost in costs.items()}
        warm_up = new_scripts()
        for side, cost in costs.items():
            await play_scripts(sockets[side], warm_up)
            cost.server.settle()
        for _ in range(asked.rounds):
            scripts = new_scripts()
            for side, cost in costs.items():
                await cost.measure(timed(side, scripts))
        for side in costs:
            await close_sessions(sockets[side])

    section(
        "ConfigDebug `hard` resets",
        f"A round is {asked.resets} resets over {_SOCKETS} OpenEnv sockets. They take the {len(env.tasks)} tasks in"
        " turn, on seeds that the server has not seen.",
    )
    first = next(iter(rates))
    table(
        "Server",
        "Resets a second (median)",
        "Range",
        "This rate ÷ the first row's (median of the rounds' ratios)",
        "ms of CPU a reset (median)",
    )
    for side, rate in rates.items():
        cpu_ms = statistics.median(costs[side].totals(1e3))
        row(side, *median_and_range(rate), median_ratio(rate, rates[first]), f"{cpu_ms:.1f}")
    if asked.by_part:
        print_by_part(costs, "ms of CPU a reset", 1e3)
