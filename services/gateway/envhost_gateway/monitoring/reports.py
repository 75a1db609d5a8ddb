"""Every few seconds, each gateway adds a report of its counts to one Redis stream. A step itself writes nothing there.

The stream's key and field names stay fixed, since gateways of two releases may run together.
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
"""A script, so that gateways also report while Redis is at its memory limit."""
_READ_AT_ONCE = 200
_DEAD_AFTER_S = 3 * REPORT_EVERY_S


class Counts(Struct, array_like=True, gc=False):
    """A `Meter`'s counts over some time."""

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
        """The errors that were not the caller's fault."""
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
    """What one gateway did in the `REPORT_EVERY_S` seconds before `at`, and the environments it could not reach."""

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
        """If this fails the counts are dropped, since they would look like a burst later. `/metrics` has them."""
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
        """The last report of each gateway that is alive."""
        return list(self._latest.values())

    def between(self, start: int, end: int) -> tuple[dict[str, Counts], int]:
        """The counts by environment, and the seconds that have a report. Both ends must be times of reports."""
        reports = [
            self._counts[at] for at in range(start + REPORT_EVERY_S, end + 1, REPORT_EVERY_S) if at in self._counts
        ]
        sums: defaultdict[str, Counts] = defaultdict(Counts)
        for by_env in reports:
            for env, counts in by_env.items():
                sums[env].add(counts)
        return sums, len(reports) * REPORT_EVERY_S


def quantile(latencies: list[int], share: float) -> float | None:
    """In seconds, interpolated within its bucket as Prometheus does."""
    rank, lower = share * sum(latencies), 0.0
    if not rank:
        return None
    for upper, count in zip(LATENCY_BOUNDS_S, latencies, strict=False):
        if rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return lower
