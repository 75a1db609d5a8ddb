"""Shares traffic counts between gateways through a Redis stream.

Each gateway appends a report every few seconds, so a step needs no extra write. Do not change the stream's key or its
field names, because gateways of two releases may run together.
"""

import contextlib
import secrets
import time
from collections import Counter, defaultdict
from typing import Any

import msgspec
from msgspec import Struct, field

from envhost.errors import STATUS
from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S, Meter, Meters

REPORT_EVERY_S = 5
KEEP_S = 3600
_STREAM = "eh:pulse"
_PUBLISH = "#!lua flags=allow-oom\nredis.call('XADD', KEYS[1], 'MINID', '~', ARGV[1], '*', 'beat', ARGV[2])"
"""This is a script with the flag `allow-oom`, so that gateways can still report when Redis is at its memory limit."""
_READ_AT_ONCE = 200
_DEAD_AFTER_S = 3 * REPORT_EVERY_S


class Counts(Struct, array_like=True, gc=False):
    """The increase in a `Meter`'s counters over a period."""

    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1))
    episodes: int = 0
    errors: dict[str, int] = {}

    @classmethod
    def of(cls, meter: Meter) -> "Counts":
        return cls(list(meter.latencies), meter.episodes, dict(meter.errors))

    @property
    def steps(self) -> int:
        return sum(self.latencies)

    @property
    def failed(self) -> int:
        """The number of errors that were not the caller's fault."""
        return sum(count for code, count in self.errors.items() if STATUS.get(code, 500) >= 500)

    def add(self, other: "Counts") -> None:
        self.latencies = [ours + theirs for ours, theirs in zip(self.latencies, other.latencies, strict=False)]
        self.episodes += other.episodes
        for code, count in other.errors.items():
            self.errors[code] = self.errors.get(code, 0) + count

    def since(self, earlier: "Counts") -> "Counts":
        latencies = [now - then for now, then in zip(self.latencies, earlier.latencies, strict=True)]
        return Counts(latencies, self.episodes - earlier.episodes, Counter(self.errors) - Counter(earlier.errors))


class MetricsReport(Struct, gc=False):
    """One gateway's counts for the `REPORT_EVERY_S` seconds before `at`, and the environments it could not reach."""

    gateway: str
    at: int
    by_env: dict[str, Counts] = field(name="tallies")
    unreachable: list[str] = field(name="silent")


class MetricsPublisher:
    def __init__(self, meters: Meters) -> None:
        self._name = secrets.token_hex(4)
        self._meters = meters
        self._published: dict[str, Counts] = {}

    async def publish(self, redis: Any, at: int, unreachable: list[str]) -> None:
        """Publish the counts since the previous call.

        If the write fails, those counts are dropped, because adding them to the next report would look like a burst of
        traffic. `/metrics` still includes them.
        """
        earlier, self._published = self._published, {env: Counts.of(meter) for env, meter in self._meters.items()}
        by_env = {
            env: now.since(earlier.get(env, Counts()))
            for env, now in self._published.items()
            if now != earlier.get(env)
        }
        report = msgspec.json.encode(MetricsReport(self._name, at, by_env, unreachable))
        await redis.eval(_PUBLISH, 1, _STREAM, int((time.time() - KEEP_S) * 1000), report)


class Trends:
    """Sums the reports of all gateways. The stream is read only on request, and each report only once."""

    def __init__(self) -> None:
        self._cursor = "-"
        self._counts: dict[int, dict[str, Counts]] = {}
        self._latest: dict[str, MetricsReport] = {}

    async def catch_up(self, redis: Any) -> None:
        while entries := await redis.xrange(_STREAM, self._cursor, count=_READ_AT_ONCE):
            for _, fields in entries:
                with contextlib.suppress(msgspec.DecodeError, KeyError):  # Another release may have written it.
                    self.add(msgspec.json.decode(fields[b"beat"], type=MetricsReport))
            self._cursor = f"({entries[-1][0].decode()}"
            if len(entries) < _READ_AT_ONCE:
                break
        now = time.time()
        self._counts = {at: by_env for at, by_env in self._counts.items() if at > now - KEEP_S - 60}
        self._latest = {name: report for name, report in self._latest.items() if report.at > now - _DEAD_AFTER_S}

    def add(self, report: MetricsReport) -> None:
        self._latest[report.gateway] = report
        by_env = self._counts.setdefault(report.at, {})
        for env, counts in report.by_env.items():
            by_env.setdefault(env, Counts()).add(counts)

    def gateways(self) -> list[MetricsReport]:
        """Return the latest report of each gateway that is still running."""
        return list(self._latest.values())

    def between(self, start: int, end: int) -> tuple[dict[str, Counts], int]:
        """Return each environment's counts between two report times, and the number of seconds that reports cover."""
        reports = [
            self._counts[at] for at in range(start + REPORT_EVERY_S, end + 1, REPORT_EVERY_S) if at in self._counts
        ]
        sums: defaultdict[str, Counts] = defaultdict(Counts)
        for by_env in reports:
            for env, counts in by_env.items():
                sums[env].add(counts)
        return sums, len(reports) * REPORT_EVERY_S


def quantile(latencies: list[int], share: float) -> float | None:
    """Return a latency quantile in seconds. Like Prometheus, it interpolates linearly within a bucket."""
    rank, lower = share * sum(latencies), 0.0
    if not rank:
        return None
    for upper, count in zip(LATENCY_BOUNDS_S, latencies, strict=False):
        if rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return lower
