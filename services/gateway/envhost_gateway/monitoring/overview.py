"""Builds the response of `GET /v1/overview`."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from envhost_backends.catalog import Catalog
from envhost_gateway.monitoring.problems import HealthProblem, find_problems, unreachable
from envhost_gateway.monitoring.reports import REPORT_EVERY_S, Counts, Trends, quantile
from envhost_gateway.monitoring.state import JournalState, ServiceState
from envhost_store.archive.entries import QueueCount

_MAX_POINTS = 60
_RECENT_S = 60
_ARRIVAL_S = 0.5


class Traffic(Struct, gc=False):
    """The steps and errors of all gateways in one period."""

    steps: Annotated[int, Meta(description="The number of committed steps.")]
    steps_per_s: Annotated[float, Meta(description="The mean number of steps per second.")]
    episodes: Annotated[int, Meta(description="The number of episodes that a reset started.")]
    p50_s: Annotated[float | None, Meta(description="The median step time in seconds, or null without steps.")]
    p99_s: Annotated[float | None, Meta(description="The 99th percentile of the step time in seconds.")]
    failed: Annotated[int, Meta(description="The number of errors of the service or an environment.")]
    refused: Annotated[int, Meta(description="The number of errors that the caller caused.")]


class Interval(Struct, gc=False):
    """One interval of the overview's time series."""

    at: Annotated[int, Meta(description="The Unix time at which the interval ends.")]
    traffic: Annotated[Traffic | None, Meta(description="The totals, or null if no gateway reported.")]
    steps_per_s: Annotated[dict[str, float], Meta(description="Each environment's steps per second.")]


class EnvState(Struct):
    """The replicas and the recent traffic of one environment."""

    name: Annotated[str, Meta(description="The name of the environment.")]
    version: Annotated[str, Meta(description="The version that new episodes use.")]
    replicas: Annotated[dict[str, int], Meta(description="The number of reachable replicas of each version.")]
    last_minute: Annotated[Traffic, Meta(description="The environment's traffic in the last minute.")]


class Overview(Struct):
    """The health and the recent traffic of the whole service."""

    problems: Annotated[list[HealthProblem], Meta(description="The current problems, critical ones first.")]
    gateways: Annotated[int, Meta(description="The number of running gateways.")]
    workers: Annotated[int | None, Meta(description="The number of running workers, or null if their Redis is down.")]
    runners: Annotated[dict[str, int], Meta(description="How many jobs the workers can run at once, by queue.")]
    journal: Annotated[JournalState | None, Meta(description="The state of the journal, or null if Redis is down.")]
    queues: Annotated[
        dict[str, QueueCount] | None, Meta(description="The jobs in each queue, or null if the database is down.")
    ]
    envs: Annotated[list[EnvState], Meta(description="The hosted environments.")]
    last_minute: Annotated[Traffic, Meta(description="The traffic of all environments in the last minute.")]
    interval_s: Annotated[int, Meta(description="The length of each interval in seconds.")]
    intervals: Annotated[list[Interval], Meta(description="The traffic during `window_s`, oldest first.")]


def overview(state: ServiceState, trends: Trends, backends: Catalog, window_s: int, now: float) -> Overview:
    end = int(now - _ARRIVAL_S) // REPORT_EVERY_S * REPORT_EVERY_S
    recent, seconds = trends.between(end - _RECENT_S, end)
    envs = []
    for name in backends.names():
        replicas = {backend.description.version: backend.replicas for backend in backends.versions(name)}
        envs.append(EnvState(name, list(replicas)[-1], replicas, _traffic([recent.get(name, Counts())], seconds)))
    interval_s = math.ceil(window_s / REPORT_EVERY_S / _MAX_POINTS) * REPORT_EVERY_S
    return Overview(
        problems=find_problems(state, unreachable(backends), trends.gateways(), recent),
        gateways=max(1, len(trends.gateways())),
        workers=None if state.workers is None else len(state.workers),
        runners=state.runners,
        journal=state.journal,
        queues=state.queues,
        envs=envs,
        last_minute=_traffic(list(recent.values()), seconds),
        interval_s=interval_s,
        intervals=[_interval(trends, at, interval_s) for at in reversed(range(end, end - window_s, -interval_s))],
    )


def _interval(trends: Trends, at: int, length_s: int) -> Interval:
    by_env, seconds = trends.between(at - length_s, at)
    rates = {env: counts.steps / seconds for env, counts in by_env.items() if counts.steps}
    return Interval(at, _traffic(list(by_env.values()), seconds) if seconds else None, rates)


def _traffic(parts: list[Counts], seconds: int) -> Traffic:
    total = Counts()
    for counts in parts:
        total.add(counts)
    return Traffic(
        steps=total.steps,
        steps_per_s=total.steps / seconds if seconds else 0.0,
        episodes=total.episodes,
        p50_s=quantile(total.latencies, 0.5),
        p99_s=quantile(total.latencies, 0.99),
        failed=total.failed,
        refused=sum(total.errors.values()) - total.failed,
    )
