"""Converts a user's samples to daily values. A gap never counts as zero, which would make a busy host look idle."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import fmean, median

from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS

Samples = Sequence[float | None] | Sequence[tuple[datetime, float | None]]
_MINUTES_PER_DAY = 24 * 60


class Days:
    """The last 90 days of a series, counted back from its last sample. A day without samples repeats the day before.

    Raises `ValueError` if the series is empty, or if a sample is outside the range 0 to `limit`.
    """

    def __init__(self, samples: Samples, interval_minutes: float, limit: float) -> None:
        timed, interval_minutes = _timed(samples, interval_minutes)
        if not timed:
            raise ValueError("is empty: it needs at least one number")
        end = max(minute for minute, _ in timed)
        by_age: dict[int, list[float]] = {}
        for minute, value in timed:
            if not 0 <= value <= limit:
                raise ValueError(f"has the value {value:g}, which is not between 0 and {limit:g}")
            by_age.setdefault(int((end - minute) // _MINUTES_PER_DAY), []).append(value)
        self._samples_per_day = _MINUTES_PER_DAY / interval_minutes
        self._recent = sorted(value for age in range(RECENT_DAYS) for value in by_age.get(age, ()))
        self._days: list[list[float]] = []
        for age in range(max(age for age in by_age if age < HISTORY_DAYS), -1, -1):
            self._days.append(by_age.get(age) or self._days[-1])

    def peaks(self) -> list[float]:
        return [_rounded(max(day)) for day in self._days]

    def means(self) -> list[float]:
        return [_rounded(fmean(day)) for day in self._days]

    def totals(self, unit: float = 1) -> list[float]:
        """Return each day's sum in multiples of `unit`. A missing sample counts as that day's mean."""
        return [_rounded(fmean(day) * self._samples_per_day / unit) for day in self._days]

    def percentile(self, percent: float) -> float:
        """Return a percentile of the samples from the last 14 days."""
        return _rounded(self._recent[math.ceil(len(self._recent) * percent / 100) - 1])


def _rounded(value: float) -> float:
    """Round to six significant digits, so that a tiny value does not become zero."""
    return float(f"{value:.6g}")


def _timed(samples: Samples, interval_minutes: float) -> tuple[list[tuple[float, float]], float]:
    """Return the time in minutes and the value of each non-null sample, and the median interval between samples."""
    timed = []
    stamps = set()
    for index, sample in enumerate(samples):
        if isinstance(sample, tuple):
            moment, value = sample
            minute = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 60
            stamps.add(minute)
        else:
            minute, value = index * interval_minutes, sample
        if value is not None:
            timed.append((minute, value))
    if len(stamps) > 1:
        interval_minutes = median(later - earlier for earlier, later in pairwise(sorted(stamps)))
    return timed, interval_minutes
