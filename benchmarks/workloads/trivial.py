"""Short episodes of the counter, whose step does almost no work, so that only the server's overhead is measured."""

import argparse
import contextlib

from benchmarks import servers
from benchmarks.costs import Costs, print_by_part
from benchmarks.drivers import Batches, Sockets
from benchmarks.tables import median_and_range, median_ratio, row, section, table
from harness.service import COUNTER

EPISODE_STEPS = 20
_LARGE_BATCH = 256
_ORDINARY, _ASYNC = "OpenEnv, ordinary", "OpenEnv, async"


async def run(asked: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(servers.envhost(COUNTER, keys=True))
        drivers: dict[str, Sockets | Batches] = {}
        if not asked.envhost_only:
            for name, kind in ((_ORDINARY, "ordinary"), (_ASYNC, "async")):
                theirs = stack.enter_context(servers.openenv_counter(kind))
                drivers[name] = Sockets(theirs, asked.sessions, EPISODE_STEPS)
        drivers["envhost, OpenEnv sockets"] = Sockets(ours, asked.sessions, EPISODE_STEPS)
        for sessions in (asked.sessions, _LARGE_BATCH):
            drivers[f"envhost, batches over {sessions} sessions"] = Batches(ours, sessions, EPISODE_STEPS)
        costs = {name: Costs(driver.server) for name, driver in drivers.items()}
        our_steps = 0

        async def play(driver: Sockets | Batches, steps: int) -> int:
            nonlocal our_steps
            taken = await driver.run(steps)
            our_steps += taken if driver.server is ours else 0
            return taken

        for driver in drivers.values():
            await driver.open()
            await play(driver, asked.steps // 5 + 1)
            driver.server.settle()
        for _ in range(asked.rounds):
            for name, driver in drivers.items():
                await costs[name].measure(play(driver, asked.steps))
        ours.check_archived(our_steps // EPISODE_STEPS)
        for driver in drivers.values():
            await driver.close()

    section(
        "A trivial step",
        f"A round is at least {asked.steps:,} steps of a counter, in episodes of {EPISODE_STEPS} steps, and no action"
        f" is sent twice. There are {asked.sessions} OpenEnv sockets, and a batch has one step of each session. The"
        " cost includes the resets and, on envhost, which runs in `keys` mode, the archiving.",
    )
    table(
        "Server",
        "µs of CPU a step (median)",
        "Range",
        "Ordinary's CPU ÷ this (median of the rounds' ratios)",
        "Async's CPU ÷ this (median of the rounds' ratios)",
    )
    totals = {name: cost.totals(1e6) for name, cost in costs.items()}
    for name, total in totals.items():
        row(name, *median_and_range(total), *(median_ratio(totals.get(other), total) for other in (_ORDINARY, _ASYNC)))
    if asked.by_part:
        print_by_part(costs, "µs of CPU a step", 1e6)
