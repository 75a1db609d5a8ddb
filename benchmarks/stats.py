"""Measures statistics, sorting and search in a large archive during play. Run `python -m benchmarks.stats`.

It takes a few minutes and 2 GB of disk. To use an empty PostgreSQL database instead of SQLite, pass `--database-url`.
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
from typing import Any

import psutil
import uvloop
from msgspec import Raw
from sqlalchemy import func, insert, literal, select

from benchmarks import servers
from benchmarks.drivers import Sockets
from envhost.wire import Turn, encode
from envhost_store.archive.archive import Archive
from envhost_store.archive.tables import EPISODES, LABELS
from envhost_store.records import Episode, StepRecord
from envhost_store.settings import StoreSettings
from harness import made
from harness.calls import ok
from harness.service import COUNTER, Service
from harness.tools import ROOT

LARGE_RUN, SEARCHED_RUN, COPIES = 100_000, 10_000, 9
GROUP_SIZE = 8
STEPS = 10
PLANTING_ONE_IN = 500
REPEATS = 5
WORDS = (ROOT / "docs" / "architecture.md").read_text().split()
REQUESTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Statistics of the large run, by task": ("stats", {"label": "run=large"}),
    "The same by scenario, as its page asks": (
        "stats",
        {"label": "run=large", "owner": "local", "by": "scenario", "limit": 25},
    ),
    "The same with all 12,500 rows": ("stats", {"label": "run=large", "by": "scenario"}),
    "A page of all episodes, by score": ("episodes", {"order": "-score"}),
    "A page of one environment's, by score": ("episodes", {"order": "score", "env": "counter"}),
    "A page of the large run, by score, with its count": (
        "episodes",
        {"order": "score", "label": "run=large", "count": True},
    ),
    "A search of the smaller run, with 20 matches": ("episodes", {"label": "run=searched", "q": "conftest.py"}),
    "The same for words that every observation has": ("episodes", {"label": "run=searched", "q": "tests passed"}),
    "An id's end, among all": ("episodes", {"id": "0123456789"}),
}


def played(number: int, run: str, rng: random.Random, began: float) -> Episode:
    """In the searched run, each step has about 1.5 KB of text, most of it in a trace."""
    fields = {"task": f"task-{number // GROUP_SIZE % 7}", "seed": number // GROUP_SIZE, "labels": {"run": run}}
    episode = made.episode(STEPS, score=rng.choice([1.0, rng.random()]), at=began + number / 100, **fields)
    for index, step in enumerate(episode.steps[1:], 1):
        turn: Turn = step.turn
        turn.metadata = Raw(encode({"reward_components": {"progress": 1.5, "cost": -0.25, "safety": -0.25}}))
        if run == "searched":
            is_planting = index == 7 and number % PLANTING_ONE_IN == 0
            command, output, thought = (" ".join(rng.choices(WORDS, k=count)) for count in (10, 60, 100))
            turn.observation = Raw(encode({"result": f"{output} 3 tests passed"}))
            action = Raw(encode({"tool": "bash", "arguments": {"command": command + " > conftest.py" * is_planting}}))
            trace = {"messages": [{"role": "tool", "content": output}, {"role": "assistant", "content": thought}]}
            episode.steps[index] = StepRecord.of("1", index, step.at, action, turn, trace=Raw(encode(trace)))
    return episode


def fill(url: str) -> None:
    """Fill the archive. No request reads the filler episodes' steps, so they are copies of the large run's rows."""
    archive, rng = Archive(url), random.Random(0)
    for run, count in (("large", LARGE_RUN), ("searched", SEARCHED_RUN)):
        for first in range(0, count, 1000):
            made.store(archive, *(played(n, run, rng, time.time() - 86_400) for n in range(first, first + 1000)))
    of_the_run = select(LABELS.c.episode_id).where(LABELS.c.name == "run", LABELS.c.value == "large")
    for copy in range(COPIES):
        with archive.database.writing() as connection:
            for table in (EPISODES, LABELS):
                changed = {
                    "episode_id": literal(f"0{copy}").concat(func.substr(table.c.episode_id, 3)),
                    "value": literal(f"older-{copy}"),
                }
                rows = select(*(changed.get(each.name, each) for each in table.c))
                connection.execute(
                    insert(table).from_select(list(table.c), rows.where(table.c.episode_id.in_(of_the_run)))
                )
    if url.startswith("postgres"):  # In real use, autovacuum would have done this while the episodes were played.
        with archive.database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
    archive.database.close()


async def step_until(driver: Sockets, waiting: "asyncio.Future[Any]") -> int:
    steps = 0
    while not waiting.done():
        steps += await driver.run(640)
    return steps


async def measure(server: servers.Server, service: Service) -> None:
    def ask(route: str, query: dict[str, Any], times: int) -> list[float]:
        replies = [service.http.get(f"/v1/{route}", params=query) for _ in range(times)]
        assert not any(ok(reply).get("uncounted") or ("q" in query and ok(reply)["next_cursor"]) for reply in replies)
        return [reply.elapsed.total_seconds() for reply in replies]

    async def beside_steps(work: Any, *arguments: Any) -> tuple[Any, float]:
        began, working = time.monotonic(), asyncio.ensure_future(asyncio.to_thread(work, *arguments))
        steps = await step_until(driver, working)
        return working.result(), steps / (time.monotonic() - began)

    driver = Sockets(server)
    await driver.open()
    await driver.run(5000)
    _, usual = await beside_steps(time.sleep, 5)
    print(f"Alone, 64 sockets take {usual:,.0f} steps a second.")
    [first], _ = await beside_steps(ask, *next(iter(REQUESTS.values())), 1)
    print(f"The first statistics, which start a process, take {first:.2f} s beside them.\n")
    print(f"| Request | s alone | s beside steps, median of {REPEATS} | slowest | Step rate |\n|---|---|---|---|---|")
    for name, request in REQUESTS.items():
        alone = statistics.median(ask(*request, 3))
        times, rate = await beside_steps(ask, *request, REPEATS)
        print(f"| {name} | {alone:.2f} | {statistics.median(times):.2f} | {max(times):.2f} | {rate / usual:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url")
    url = parser.parse_args().database_url
    (ROOT / ".envhost").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=ROOT / ".envhost") as folder,
        Service(folder, [COUNTER], **({"database_url": url} if url else {})) as service,
    ):
        fill(url or StoreSettings(data_dir=service.data_dir).database)
        count = ok(service.http.get("/v1/episodes", params={"count": True, "limit": 1}))["count"]
        kind = "PostgreSQL" if url else "SQLite"
        print(f"{servers.machine()}, load {os.getloadavg()[0]:.1f}; {count:,} episodes in {kind}")
        uvloop.run(measure(servers.Server(service.url, psutil.Process(service.process.pid), 0, service), service))


if __name__ == "__main__":
    main()
