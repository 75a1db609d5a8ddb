"""Plays 200 sessions while gateways, replicas, workers and Redis are killed, then audits every episode.

    python -m benchmarks.chaos [--steps 100000] [--kills 70] [--seed 0]

The test itself is in `harness/chaos.py`. The exit status is 1 if the audit finds a fault.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter as Tally
from pathlib import Path

from harness.chaos import SEATS, TABLES, run_round
from harness.chaos_audit import faults


def listed(tally: Tally) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(tally.items()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description="Play while parts are killed.")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=70, help="how often to kill; a quarter of the times, two parts")
    parser.add_argument("--seed", type=int, default=0)
    arguments, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="envhost-chaos-") as folder:
        record = asyncio.run(run_round(Path(folder), arguments.steps, arguments.kills, arguments.seed))
    found, waits = list(faults(record)), record.waits()
    grades = sum(len(each["grades"]) for each in record.kept.values())
    print(f"{record.steps:,} steps in {len(record.played):,} episodes of {TABLES * SEATS} sessions; {grades} grades")
    print(f"{len(waits):,} steps waited, {sum(action['wait_s'] > 1 for action in waits):,} of them for over a second")
    print(f"{record.kills.total()} kills: {listed(record.kills)}")
    print(f"Kills of a replica: {listed(record.replica_kills)}")
    print(f"{record.kills_during_waits} kills came while a waiting step was unanswered")
    print(f"{record.resent:,} operations sent again; {time.monotonic() - began:.0f} s")
    print(f"{len(found)} faults", *found[:20], sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
