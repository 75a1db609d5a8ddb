"""Plays whole oracle episodes of the real environments, on envhost and on OpenEnv's server."""

import argparse
import contextlib
import itertools
import statistics

from benchmarks import servers
from benchmarks.costs import Costs, print_by_part
from benchmarks.drivers import close_sessions, open_sessions
from benchmarks.scripts import play_scripts, write_script
from benchmarks.tables import median_and_range, median_ratio, row, section, table
from envhost.discovery import load_environment

TASKS = {"aegis": "easy", "cloudarena": "medium"}
_IN_PROCESS = "In this process"


async def run(asked: argparse.Namespace, name: str) -> None:
    env, task, seeds = load_environment(name), TASKS[name], itertools.count()
    own_ms, steps = [], []
    with contextlib.ExitStack() as stack:
        costs = {"envhost": Costs(stack.enter_context(servers.envhost(name)))}
        if not asked.envhost_only:
            costs["OpenEnv"] = Costs(stack.enter_context(servers.openenv_wrapping(name)))
        sockets = {side: await open_sessions(cost.server, name, asked.sessions) for side, cost in costs.items()}
        warm_up = [write_script(env, task, next(seeds)) for _ in range(min(asked.sessions, asked.episodes))]
        for side, cost in costs.items():
            await play_scripts(sockets[side], warm_up)
            cost.server.settle()
        for _ in range(asked.rounds):
            scripts = [write_script(env, task, next(seeds)) for _ in range(asked.episodes)]
            own_ms.append(statistics.fmean(script.own_cpu_s for script in scripts) * 1e3)
            steps += [len(script.exchanges) - 1 for script in scripts]
            for side, cost in costs.items():
                await cost.measure(play_scripts(sockets[side], scripts))
        for side, cost in costs.items():
            cost.server.check_archived(len(warm_up) + asked.rounds * asked.episodes)
            await close_sessions(sockets[side])

    section(
        f"Whole oracle episodes of {name} `{task}`",
        f"A round is {asked.episodes} episodes, of {statistics.fmean(steps):.1f} steps on average, over"
        f" {asked.sessions} OpenEnv sockets. It includes the resets, on seeds that the server has not seen, and on"
        " envhost the archiving. The environment's own cost is that of `scenario`, `reset` and `step` in one process.",
    )
    table(
        "Server",
        "ms of CPU an episode (median)",
        "Range",
        "OpenEnv's CPU ÷ this (median of the rounds' ratios)",
        "This ÷ the environment's own (median of the rounds' ratios)",
    )
    totals = {side: cost.totals(1e3) for side, cost in costs.items()} | {_IN_PROCESS: own_ms}
    for side, ms in totals.items():
        row(side, *median_and_range(ms), median_ratio(totals.get("OpenEnv"), ms), median_ratio(ms, own_ms))
    if asked.by_part:
        print_by_part(costs, "ms of CPU an episode", 1e3)
