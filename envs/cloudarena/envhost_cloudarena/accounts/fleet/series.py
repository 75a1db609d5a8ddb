"""Turns a user's samples into daily figures. A gap is never read as zero, which would make a busy host look idle."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import fmean, median

from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS

Samples = Sequence[float | None] | Sequence[tuple[datetime, float | None]]
_MINUTES_PER_DAY = 24 * 60


class Days:
    """The last 90 days of a series, counted back from its last sample. A day with none repeats the day before.

    Raises ValueError if there is no sample, or one is outside 0 to `limit`.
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
        """Each day's sum in `unit`s, with its missing samples taken to be like the others."""
        return [_rounded(fmean(day) * self._samples_per_day / unit) for day in self._days]

    def percentile(self, percent: float) -> float:
        """Of the last 14 days."""
        return _rounded(self._recent[math.ceil(len(self._recent) * percent / 100) - 1])


def _rounded(value: float) -> float:
    """Six significant digits, so that a trickle does not round to nothing."""
    return float(f"{value:.6g}")


def _timed(samples: Samples, interval_minutes: float) -> tuple[list[tuple[float, float]], float]:
    """The minute and value of each sample that has a value, and the usual minutes between samples."""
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
