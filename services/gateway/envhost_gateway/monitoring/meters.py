"""Counts this gateway's steps and calls since it started.

The counters are plain numbers, because every step updates them.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass

from envhost.wire import CallRecord

LATENCY_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_MAX_CALL_NAMES = 100
"""Each call name creates a Prometheus series, and environments choose the names. Names beyond this limit are counted as
`other`."""


@dataclass(slots=True)
class CallMeter:
    """The totals for the calls of one kind and name that this gateway has made."""

    made: int = 0
    failed: int = 0
    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0


class Meter:
    """The counters of one environment.

    `latencies[i]` is the number of steps in bucket i, and is not cumulative. The last bucket has no upper bound.
    """

    __slots__ = ("calls", "endings", "episodes", "errors", "latencies", "seconds")

    def __init__(self) -> None:
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.seconds = 0.0
        self.episodes = 0
        self.endings = 0
        self.errors: Counter[str] = Counter()
        self.calls: defaultdict[tuple[str, str], CallMeter] = defaultdict(CallMeter)

    def record_step(self, seconds: float, is_ending: bool = False) -> None:
        self.latencies[bisect_left(LATENCY_BOUNDS_S, seconds)] += 1
        self.seconds += seconds
        self.endings += is_ending

    def calls_of(self, kind: str, name: str) -> CallMeter:
        has_room = (kind, name) in self.calls or len(self.calls) < _MAX_CALL_NAMES
        return self.calls[(kind, name) if has_room else ("other", "other")]

    def record_call(self, record: CallRecord) -> None:
        meter = self.calls_of(record.kind, record.name)
        meter.made += 1
        meter.seconds += record.duration_s
        meter.input_tokens += record.input_tokens or 0
        meter.output_tokens += record.output_tokens or 0


Meters = defaultdict[str, Meter]
"""The meter of each environment. Errors that occur before the environment is known use the empty name."""
