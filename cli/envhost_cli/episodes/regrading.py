"""Asks for a grade of each episode, a few at a time so that other jobs do not wait behind them all."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from envhost.client.transport import Transport, route
from envhost.errors import EnvhostError
from envhost_cli.episodes.listing import connected, pages

_AT_ONCE = 32
_LONGEST_PAUSE_S = 2.0
_NOT_GRADABLE = ("invalid", "version_gone", "not_found")


@dataclass
class Totals:
    """A failed grade has no number, so it is counted apart and is not in the mean."""

    values: list[float] = field(default_factory=list)
    failed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def figures(self) -> dict[str, Any]:
        counts = {"done": len(self.values), "failed": self.failed.total(), "skipped": self.skipped.total()}
        reasons = dict((self.failed + self.skipped).most_common(10))
        mean = fmean(self.values) if self.values else None
        return {"episodes": sum(counts.values()), **counts, "mean": mean, "reasons": reasons}


async def regrade(url: str | None, query: dict[str, Any], grader: str) -> Totals:
    totals = Totals()
    async with connected(url) as transport:
        episode_ids = [each["episode_id"] async for page in pages(transport, query) for each in page]
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
            bar = progress.add_task("Grading", total=len(episode_ids))

            async def grade_each(left: Iterator[str]) -> None:
                for episode_id in left:
                    await _grade(transport, episode_id, grader, totals)
                    progress.advance(bar)

            await asyncio.gather(*map(grade_each, [iter(episode_ids)] * _AT_ONCE))
    return totals


async def _grade(transport: Transport, episode_id: str, grader: str, totals: Totals) -> None:
    try:
        job = await transport.request("POST", route("episodes", episode_id, "grades"), {"grader": grader})
    except EnvhostError as error:
        if error.code not in _NOT_GRADABLE:
            raise
        totals.skipped[error.message] += 1
        return
    if job["status"] == "failed":
        job = await transport.request("POST", route("jobs", job["job_id"], "retry"))
    pause = 0.3
    while job["status"] in ("queued", "running"):
        await asyncio.sleep(pause)
        job, pause = await transport.request("GET", route("jobs", job["job_id"])), min(1.5 * pause, _LONGEST_PAUSE_S)
    if job["status"] == "done":
        totals.values.append(job["value"])
    else:
        totals.failed[job["reason"]] += 1
