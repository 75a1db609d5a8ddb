"""Compares shell episodes with Docker containers. Run `python -m benchmarks.sandbox`.

It needs a Docker engine on this machine, and root to read its containers' memory. Every command's output is checked.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks import servers
from benchmarks.scratch import SCRATCH, append
from benchmarks.servers import Server
from benchmarks.steps import positive
from benchmarks.tables import median_ratio, row, section, table
from benchmarks.workspaces import DockerApi, DockerCommand, Envhost, Host
from envhost import Client

START, STEP, FORK, FORK_AND_STEP = "Start", "Run a command and store it", "Fork", "Fork, and its first stored command"
UNSTORED = "The same command, which Docker does not store"
_STEPS = 3
_SEEDS = itertools.count()


class Stopwatch:
    def __init__(self) -> None:
        self.ms: dict[str, list[float]] = defaultdict(list)

    @contextlib.contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.ms[name].append(1000 * (time.perf_counter() - began))


def add_line(host: Host, workspace: object, lines: list[str], line: str) -> None:
    if (output := host.run(workspace, append(line))).split() != [*lines, line]:
        raise AssertionError(f"after {lines}, adding {line} printed {output!r}")


def play_round(host: Host, timed: Stopwatch) -> None:
    lines = [str(seed := next(_SEEDS))]
    with timed(START):
        workspace = host.start(seed)
    for line in map(str, range(_STEPS)):
        with timed(STEP):
            with timed(UNSTORED):
                add_line(host, workspace, lines, line)
            host.store(workspace)
        lines.append(line)
    with timed(FORK_AND_STEP):
        with timed(FORK):
            fork = host.fork(workspace)
        add_line(host, fork, lines, "fork")
        host.store(fork)
    add_line(host, workspace, lines, "parent")
    host.clear()


def median_and_deciles(ms: list[float]) -> str:
    low, *_, high = statistics.quantiles(ms, n=10, method="inclusive")
    return f"{statistics.median(ms):.1f} ({low:.1f} to {high:.1f})"


def compare_times(server: Server, hosts: dict[str, Host], rounds: int) -> None:
    section("Times", f"In milliseconds: the median, and the 10th to the 90th percentile, of {rounds} rounds.")
    watches = {name: Stopwatch() for name in hosts}
    for number in range(1 + rounds):
        for name, host in hosts.items():
            play_round(host, watches[name] if number else Stopwatch())
            server.settle()
    ours, *theirs = watches.values()
    table("Operation", *hosts, *(f"{name} ÷ envhost" for name in list(hosts)[1:]))
    for operation in (START, STEP, FORK, FORK_AND_STEP, UNSTORED):
        ratios = (median_ratio(each.ms[operation], ours.ms[operation]) for each in theirs)
        row(operation, *(median_and_deciles(each.ms[operation]) for each in watches.values()), *ratios)


def open_idle(host: Host, count: int) -> None:
    for seed in itertools.islice(_SEEDS, count):
        add_line(host, host.start(seed), [str(seed)], "idle")


def compare_memory(server: Server, ours: Envhost, theirs: DockerApi, asked: argparse.Namespace) -> None:
    section("Memory", "Each idle episode has run one command since its start. Memory is the proportional set size.")
    table("Host", "Idle episodes measured", "MiB that they add", "KiB for each", "MiB for 1,000, at that rate")
    at_rest = server.memory()
    open_idle(ours, asked.episodes)
    added = {"envhost": (asked.episodes, server.memory() - at_rest)}
    open_idle(theirs, asked.containers)
    added["Docker"] = (asked.containers, theirs.memory())
    for name, (count, size) in added.items():
        row(
            name,
            f"{count:,}",
            *(f"{each:,.1f}" for each in (size / 2**20, size / count / 1024, size / count / 1048.576)),
        )
    print(f"\nBefore those episodes, all of envhost's processes took {at_rest / 2**20:.0f} MiB.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sandbox", description=__doc__)
    parser.add_argument("--image", default="python:3.12-slim", help="Docker's image, which the engine must have")
    for flag, default, meaning in (
        ("--rounds", 20, "measured rounds, after one to warm up"),
        ("--episodes", 1000, "idle episodes"),
        ("--containers", 100, "idle containers"),
    ):
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default {default})")
    asked = parser.parse_args()
    if asked.rounds < 2:
        parser.error("percentiles need at least 2 rounds")
    return asked


def main() -> None:
    asked = parse_arguments()
    api, command = DockerApi(asked.image), DockerCommand(asked.image)
    engine = api.api.info()
    print(f"{servers.machine()}, load {os.getloadavg()[0]:.1f}. Docker {engine['ServerVersion']}, {engine['Driver']}.")
    with servers.envhost(SCRATCH) as server, Client(server.url) as client, contextlib.ExitStack() as cleanup:
        cleanup.callback(api.clear)
        cleanup.callback(command.clear)
        ours = Envhost(client)
        compare_times(server, {"envhost": ours, "Docker's API": api, "`docker`": command}, asked.rounds)
        compare_memory(server, ours, api, asked)


if __name__ == "__main__":
    main()
