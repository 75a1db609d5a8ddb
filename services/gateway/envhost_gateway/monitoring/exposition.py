"""Builds the Prometheus metrics.

Labels contain environments, versions, error codes, queues and the names of calls, but never a user's data.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from envhost.errors import STATUS
from envhost_backends.catalog import Catalog
from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S, Meter, Meters
from envhost_gateway.monitoring.problems import unreachable
from envhost_gateway.monitoring.state import ServiceState
from envhost_store.archive.entries import ReplayCount

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Snapshot(Collector):
    """A copy of the current metrics. Create it on the event loop, and then call `text` on any thread."""

    def __init__(self, meters: Meters, backends: Catalog, sockets: int, state: ServiceState) -> None:
        every = {env: meters.get(env) or Meter() for env in sorted({"", *meters, *backends.names()})}
        self._families = [*_counters(every), *_calls(every), *_connectivity(backends, sockets), *_shared(state)]
        if state.replays:
            self._families += _replays(state.replays, backends.names())

    def collect(self) -> Iterable[Metric]:
        return self._families

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)


def _counters(meters: dict[str, Meter]) -> Iterable[Metric]:
    """Return this gateway's counters. Every series starts at 0, so that Prometheus's `rate` sees its first event."""
    steps = CounterMetricFamily("envhost_steps", "Steps committed by this gateway.", labels=["env"])
    begun = CounterMetricFamily("envhost_episodes_begun", "Resets committed by this gateway.", labels=["env"])
    ended = CounterMetricFamily("envhost_episodes_ended", "Steps that ended their episode.", labels=["env"])
    errors = CounterMetricFamily("envhost_errors", "Steps and resets that got an error.", labels=["env", "code"])
    latency = HistogramMetricFamily("envhost_step_seconds", "Time from a step's arrival to commit.", labels=["env"])
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    for env, meter in meters.items():
        for code in sorted({*STATUS, *meter.errors}):
            errors.add_metric([env, code], meter.errors[code])
        if env:
            steps.add_metric([env], sum(meter.latencies))
            begun.add_metric([env], meter.episodes)
            ended.add_metric([env], meter.endings)
            latency.add_metric([env], list(zip(bounds, accumulate(meter.latencies), strict=True)), meter.seconds)
    return steps, begun, ended, errors, latency


def _calls(meters: dict[str, Meter]) -> Iterable[Metric]:
    labels = ["env", "kind", "name"]
    made = CounterMetricFamily("envhost_calls", "Recorded calls that succeeded.", labels=labels)
    failed = CounterMetricFamily("envhost_call_failures", "Calls that failed, after any retries.", labels=labels)
    seconds = CounterMetricFamily("envhost_call_seconds", "Total time of the successful calls.", labels=labels)
    tokens = CounterMetricFamily("envhost_call_tokens", "Tokens, as servers count them.", labels=[*labels, "direction"])
    for env, meter in meters.items():
        for call, counts in meter.calls.items():
            made.add_metric([env, *call], counts.made)
            failed.add_metric([env, *call], counts.failed)
            seconds.add_metric([env, *call], counts.seconds)
            tokens.add_metric([env, *call, "input"], counts.input_tokens)
            tokens.add_metric([env, *call, "output"], counts.output_tokens)
    return made, failed, seconds, tokens


def _connectivity(backends: Catalog, sockets: int) -> Iterator[Metric]:
    every = [backend for name in backends.names() for backend in backends.versions(name)]
    replicas = {(backend.description.name, backend.description.version): backend.replicas for backend in every}
    yield _gauges("replicas", "Replicas that this gateway reaches.", ["env", "version"], replicas)
    up = {(name,): True for name in backends.names()} | {(name,): False for name in unreachable(backends)}
    yield _gauges("env_up", "1 if this gateway reaches a replica.", ["env"], up)
    yield _gauge("sockets", "Open WebSockets on this gateway.", sockets)


def _shared(state: ServiceState) -> Iterator[Metric]:
    """Yield the metrics of the shared stores and workers. Every gateway reports the same values for these."""
    stores = {("redis",): state.journal, ("queues",): state.workers, ("database",): state.queues}
    yield _gauges("store_up", "1 if the store answers.", ["store"], {k: v is not None for k, v in stores.items()})
    if journal := state.journal:
        yield _gauge("sessions", "Live sessions.", journal.sessions)
        yield _gauge("archive_backlog_episodes", "Ended episodes that wait for the archive.", journal.backlog)
        yield _gauge("archive_backlog_seconds", "Longest wait of an episode for the archive.", journal.backlog_age_s)
        yield _gauge("damaged_episodes_last_day", "Episodes lost to a damaged record.", journal.damaged)
        yield _gauge("redis_memory_bytes", "Memory in use on the journal's fullest node.", journal.memory_bytes)
        yield _gauge(
            "redis_memory_limit_bytes", "Memory limit of the fullest node, or 0.", journal.memory_limit_bytes or 0
        )
    if state.workers is not None:
        yield _gauge("workers", "Live workers.", len(state.workers))
    if queues := state.queues:
        jobs = {(queue, status): getattr(queues[queue], status) for queue in queues for status in ("queued", "running")}
        yield _gauges("jobs", "Jobs that have not ended.", ["queue", "state"], jobs)
        failed = {(queue,): count.failed for queue, count in queues.items()}
        yield _gauges("jobs_failed_last_hour", "Failed jobs that nobody has retried.", ["queue"], failed)
        waits = {(queue,): count.waited_s for queue, count in queues.items()}
        yield _gauges("job_wait_seconds", "Longest wait of a queued job, excluding scans.", ["queue"], waits)
        runners = {(queue,): state.runners.get(queue, 0) for queue in queues}
        yield _gauges("runners", "Jobs that the workers can run at once.", ["queue"], runners)


def _replays(replays: ReplayCount, envs: list[str]) -> Iterator[Metric]:
    yield _gauge("replay_backlog_episodes", "Episodes of the sample that wait to be replayed.", replays.waiting)
    marked = {(env,): 0 for env in envs} | {(env,): count.episodes for env, count in replays.mismatches.items()}
    yield _gauges("replay_mismatches_last_day", "Episodes whose replay differed.", ["env"], marked)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"envhost_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"envhost_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
