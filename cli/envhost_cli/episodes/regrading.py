"""Requests a grade for each episode, a few at a time, so that other jobs do not queue behind all of them."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from envhost.client.transport import Transport, route
from envhost.errors import EnvhostError
from envhost_cli.episodes.listing import connected, pages

_AT_ONCE = 32
_LONGEST_PAUSE_S = 2.0
_NOT_GRADABLE = ("invalid", "version_gone", "not_found")


class Graded(NamedTuple):
    value: float
    episode_id: str
    reason: str | None
    """The judge's reason, if the grade is for a rubric."""


@dataclass
class Totals:
    """The outcomes of all the jobs. A failed grade has no value, so it is counted separately from the mean."""

    done: list[Graded] = field(default_factory=list)
    failed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def figures(self) -> dict[str, Any]:
        counts = {"done": len(self.done), "failed": self.failed.total(), "skipped": self.skipped.total()}
        reasons = dict((self.failed + self.skipped).most_common(10))
        mean = fmean(each.value for each in self.done) if self.done else None
        return {"episodes": sum(counts.values()), **counts, "mean": mean, "reasons": reasons}

    def answers(self, most: int) -> dict[str, Any]:
        """Return the additional figures for a rubric, with its `most` highest grades."""
        highest = [each._asdict() for each in sorted(self.done, reverse=True)[:most]]
        return {"above_half": sum(each.value > 0.5 for each in self.done), "highest": highest}


async def regrade(url: str | None, query: dict[str, Any], body: dict[str, str]) -> Totals:
    totals = Totals()
    async with connected(url) as transport:
        episode_ids = [each["episode_id"] async for page in pages(transport, query) for each in page]
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
            bar = progress.add_task("Grading", total=len(episode_ids))

            async def grade_each(left: Iterator[str]) -> None:
                for episode_id in left:
                    await _grade(transport, episode_id, body, totals)
                    progress.advance(bar)

            await asyncio.gather(*map(grade_each, [iter(episode_ids)] * _AT_ONCE))
    return totals


async def _grade(transport: Transport, episode_id: str, body: dict[str, str], totals: Totals) -> None:
    try:
        job = await transport.request("POST", route("episodes", episode_id, "grades"), body)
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
        totals.done.append(Graded(job["value"], episode_id, job["details"]["reason"] if "rubric" in body else None))
    else:
        totals.failed[job["reason"]] += 1
