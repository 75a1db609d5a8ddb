"""Sums the reports of all gateways. The stream is read only on request, and each report only once."""

import contextlib
import time
from collections import defaultdict
from typing import Any

import msgspec

from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S
from envhost_gateway.monitoring.publisher import KEEP_S, REPORT_EVERY_S, STREAM, Counts, MetricsReport, decode_report

_READ_AT_ONCE = 200
_DEAD_AFTER_S = 3 * REPORT_EVERY_S


class Trends:
    def __init__(self) -> None:
        self._cursor = "-"
        self._counts: dict[int, dict[str, Counts]] = {}
        self._latest: dict[str, MetricsReport] = {}

    async def catch_up(self, redis: Any) -> None:
        while entries := await redis.xrange(STREAM, self._cursor, count=_READ_AT_ONCE):
            for _, fields in entries:
                with contextlib.suppress(msgspec.DecodeError, KeyError):  # Another release may have written it.
                    self.add(decode_report(fields[b"beat"]))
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
