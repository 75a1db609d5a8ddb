"""Measures archiving, listing and exporting episodes.

Run `python -m benchmarks.archive`. It takes a few minutes, and needs 1 GB of disk space.
"""

import argparse
import contextlib
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks import servers
from benchmarks.costs import cpu_per_step
from benchmarks.drivers import Batches
from envhost_store.archive.archive import Archive
from envhost_store.settings import StoreSettings
from harness import made
from harness.calls import new_id, ok
from harness.service import COUNTER, Service
from harness.tools import ROOT

PAGES = {
    "the newest": {},
    "by environment and task": {"env": "counter", "task": "task-3"},
    "by a label that 1 in 1,000 has": {"label": "run=7"},
    "finished or truncated, no forks": {"status": ["finished", "truncated"], "forks": False},
    "half way down": {"cursor": "0" * 10 + "5" + "0" * 21},
    "by a score that none has": {"min_score": 0.95, "max_score": 0.96},
}


async def counter_step(server: servers.Server) -> float:
    driver = Batches(server)
    await driver.open()
    await cpu_per_step(driver, 5000)
    return await cpu_per_step(driver, 25_600)


def play(service: Service, episodes: int, steps: int) -> None:
    for _ in range(episodes // 1000):
        ids = [new_id() for _ in range(1000)]
        reset = {"env": "counter", "options": {"goal": steps}, "labels": {"run": "played"}}
        creates = [{"op": "create", "session_id": each, **reset} for each in ids]
        for ops in (creates, *[[{"op": "step", "session_id": each, "action": {}} for each in ids]] * steps):
            results = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
        assert all(each["done"] for each in results)


def archiving(server: servers.Server, service: Service, episodes: int, steps: int) -> None:
    """Pause the worker while ended episodes accumulate, and then time how long it takes to archive them."""
    worker, redis = service.processes("worker")[0], service.processes("redis")[0]
    worker.suspend()
    try:
        play(service, episodes, steps)
        before, began = [sum(each.cpu_times()[:2]) for each in (worker, redis)], time.monotonic()
    finally:
        worker.resume()
    server.settle()
    rate = episodes / (time.monotonic() - began)
    costs = [
        (sum(each.cpu_times()[:2]) - cpu) / episodes * 1e6 for each, cpu in zip((worker, redis), before, strict=True)
    ]
    print(
        f"episodes of {steps} steps: {rate:,.0f} archived a second; {costs[0]:.0f} µs of CPU each in the worker,",
        end="",
    )
    print(f" {costs[1]:.0f} in Redis")


def idle_share(service: Service) -> float:
    worker = service.processes("worker")[0]
    before = sum(worker.cpu_times()[:2])
    time.sleep(5)
    return (sum(worker.cpu_times()[:2]) - before) / 5


def add_episodes(url: str, start: int, stop: int) -> None:
    archive = Archive(url)
    for first in range(start, stop, 1000):
        some = (
            made.episode(score=n % 10 / 10, task=f"task-{n % 7}", labels={"run": str(n % 1000), "made": "yes"})
            for n in range(first, first + 1000)
        )
        made.store(archive, *some)
    archive.database.close()


def copy_rows(path: Path, copies: int) -> None:
    """Enlarge the archive by copying its episodes under older ids. Steps are not copied, because lists read none."""
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
        connection.execute("PRAGMA cache_size = -500000")
        for table, made_here in (("episodes", "labels LIKE '%made%'"), ("labels", "value != 'played'")):
            columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            values = ", ".join("? || substr(episode_id, 13)" if name == "episode_id" else name for name in columns)
            copying = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE episode_id > '1' AND {made_here}"
            with connection:
                connection.executemany(copying, [[f"{copy:011x}0"] for copy in range(copies)])


def peak_mib(pid: int) -> float:
    """Read the peak memory from /proc. A child's `ru_maxrss` is unsuitable, because it starts at its parent's size."""
    match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) / 1024 if match else 0.0


def exporting(service: Service, expected: int) -> float:
    out, peak, began = service.folder / "export.jsonl", 0.0, time.monotonic()
    command = [sys.executable, "-m", "envhost_cli", "export", "--label", "made=yes", "--out", str(out)]
    with subprocess.Popen(command, env=service.variables, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.05)
    with out.open("rb") as lines:
        assert sum(1 for _ in lines) == expected
    gateway = peak_mib(service.processes("gateway")[0].pid)
    print(f"export of {expected:,}: {time.monotonic() - began:.1f} s, peak {peak:.0f} MiB (gateway {gateway:.0f} MiB)")
    return peak


def listing(service: Service) -> None:
    for name, query in PAGES.items():
        replies = [service.http.get("/v1/episodes", params=query) for _ in range(7)]
        median_ms = statistics.median(reply.elapsed.total_seconds() for reply in replies) * 1000
        print(f"  {name}: {median_ms:.1f} ms for {len(ok(replies[0])['episodes'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archiving-only", action="store_true")
    archiving_only = parser.parse_args().archiving_only
    (ROOT / ".envhost").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".envhost") as folder, Service(folder, [COUNTER]) as service:
        server = servers.Server(service.url, psutil.Process(service.process.pid), 0, service)
        print(f"{servers.machine()}, load {os.getloadavg()[0]:.1f}; SQLite")
        play(service, 1000, 1)
        server.settle()
        archiving(server, service, 10_000, 5)
        archiving(server, service, 4000, 20)
        print(f"an idle worker: {idle_share(service):.2%} of a core")
        if not archiving_only:
            url = StoreSettings(data_dir=service.data_dir).database
            add_episodes(url, 0, 10_000)
            small = exporting(service, 10_000)
            add_episodes(url, 10_000, 100_000)
            print(f"peak memory of the larger export: {exporting(service, 100_000) / small:.2f} times the smaller's")
            copy_rows(service.data_dir / "archive.sqlite", 9)
            print("a page among a million, over HTTP:")
            listing(service)
        print(f"the counter's step, in batches: {uvloop.run(counter_step(server)):.1f} µs of CPU")


if __name__ == "__main__":
    main()
