"""Builds the response of `GET /v1/overview`."""

import math

from msgspec import Struct

from envhost_backends.catalog import Catalog
from envhost_gateway.monitoring.problems import HealthProblem, find_problems, unreachable
from envhost_gateway.monitoring.reports import REPORT_EVERY_S, Counts, Trends, quantile
from envhost_gateway.monitoring.state import JournalState, ServiceState
from envhost_store.archive.entries import QueueCount

_MAX_POINTS = 60
_RECENT_S = 60
_ARRIVAL_S = 0.5


class Traffic(Struct, gc=False):
    """`failed` counts errors of the service or an environment. `refused` counts mistakes of the caller."""

    steps: int
    steps_per_s: float
    episodes: int
    p50_s: float | None
    p99_s: float | None
    failed: int
    refused: int


class Interval(Struct, gc=False):
    """The time up to `at`. It has no `traffic` if no gateway reported."""

    at: int
    traffic: Traffic | None
    steps_per_s: dict[str, float]


class EnvState(Struct):
    name: str
    version: str
    replicas: dict[str, int]
    """By version."""
    last_minute: Traffic


class Overview(Struct):
    problems: list[HealthProblem]
    gateways: int
    workers: int | None
    runners: dict[str, int]
    journal: JournalState | None
    queues: dict[str, QueueCount] | None
    envs: list[EnvState]
    last_minute: Traffic
    interval_s: int
    intervals: list[Interval]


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
