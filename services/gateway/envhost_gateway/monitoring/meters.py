"""Counts what this gateway has done since it started, in plain numbers, because this is on every step's path."""

from bisect import bisect_left
from collections import Counter, defaultdict

LATENCY_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)


class Meter:
    """One environment's figures. `latencies[i]` counts the steps in bucket i alone; the last has no upper bound."""

    __slots__ = ("endings", "episodes", "errors", "latencies", "seconds")

    def __init__(self) -> None:
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.seconds = 0.0
        self.episodes = 0
        self.endings = 0
        self.errors: Counter[str] = Counter()

    def stepped(self, seconds: float, is_ending: bool = False) -> None:
        self.latencies[bisect_left(LATENCY_BOUNDS_S, seconds)] += 1
        self.seconds += seconds
        self.endings += is_ending


Meters = defaultdict[str, Meter]
"""By environment. Failures that come before the environment is known are under the empty name."""
