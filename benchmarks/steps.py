"""Compares envhost with OpenEnv 0.10.0's server on realistic workloads. Run `python -m benchmarks.steps [PART...]`.

The servers take turns in every round, and every reply is checked. CPU time is the total of a server's processes.
"""

import argparse
import os
from functools import partial

import uvloop

from benchmarks import servers
from benchmarks.workloads import blocking, episodes, model_calls, resets, trivial

PARTS = {
    "blocking": blocking.run,
    **{name: partial(episodes.run, name=name) for name in episodes.TASKS},
    "calls": model_calls.run,
    "resets": resets.run,
    "trivial": trivial.run,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--envhost-only", action="store_true", help="do not run OpenEnv's server")
    parser.add_argument("--by-part", action="store_true", help="also print the CPU time of each of envhost's parts")
    for flag, default, meaning in (
        ("--rounds", 5, "measured rounds, after one to warm up"),
        ("--short-sessions", 128, f"sessions whose steps block for {blocking.SHORT_WAIT_S:g} s"),
        ("--long-sessions", 32, f"sessions whose steps block for {blocking.LONG_WAIT_S:g} s"),
        ("--sessions", 64, "sessions that play whole episodes or trivial steps"),
        ("--episodes", 128, "whole episodes in a round"),
        ("--resets", 70, "ConfigDebug resets in a round"),
        ("--steps", 10_240, "trivial steps in a round"),
    ):
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default {default})")
    parser.add_argument(
        "--processes",
        type=positive,
        nargs="*",
        default=[1],
        metavar="N",
        help="values of `envhost up --processes` whose resets to compare with the default's (default 1; may be empty)",
    )
    parser.add_argument(
        "--calling-sessions",
        type=positive,
        nargs="+",
        default=[64, 1024],
        metavar="N",
        help="numbers of sessions whose steps call a model (default 64 and 1024)",
    )
    asked = parser.parse_args()
    if unknown := [name for name in asked.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    return asked


def main() -> None:
    asked = parse_arguments()
    print(f"{servers.machine()}, load {os.getloadavg()[0]:.1f}. Interleaved rounds: {asked.rounds}.")
    for name in asked.parts or PARTS:
        uvloop.run(PARTS[name](asked))


if __name__ == "__main__":
    main()
