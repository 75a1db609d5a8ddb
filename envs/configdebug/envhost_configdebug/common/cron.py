"""Five-field cron schedules, as GitHub's `on.schedule` and a Kubernetes CronJob both read them."""

import functools
import re
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _WEEKDAYS))


class CronError(ValueError):
    """The text is not a valid cron schedule."""


class Schedule(NamedTuple):
    """The values that each field selects. Two spellings of one schedule are equal."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    either_day: bool  # If both day fields are restricted, a day that matches either one is selected.

    def ever_runs(self) -> bool:
        return self.either_day or any(self.days[0] <= _DAYS_IN_MONTH[month - 1] for month in self.months)

    def shortest_gap_minutes(self) -> int:
        hours_apart = min(later - earlier for earlier, later in pairwise((*self.hours, self.hours[0] + 24)))
        return min(later - earlier for earlier, later in pairwise((*self.minutes, self.minutes[0] + 60 * hours_apart)))


def parse(text: str) -> Schedule:
    fields = text.split()
    if len(fields) != len(_FIELDS):
        raise CronError(f"expected exactly 5 fields, found {len(fields)}: [{' '.join(fields)}]")
    minutes, hours, days, months, weekdays = (
        tuple(sorted({value for part in set(field.split(",")) for value in _range(part, *bounds)}))
        for field, bounds in zip(fields, _FIELDS, strict=True)
    )
    return Schedule(minutes, hours, days, months, weekdays, not {fields[2], fields[4]} & {"*", "?", "*/1"})


def _range(part: str, lowest: int, highest: int, names: tuple[str, ...]) -> range:
    span, slash, step_text = part.partition("/")
    first, dash, last = span.partition("-")
    if span in ("*", "?"):
        start, end = lowest, highest
    else:
        start = _number(first, lowest, names)
        end = _number(last, lowest, names) if dash else highest if slash else start
    step = _number(step_text, 0, ()) if slash else 1
    if start < lowest:
        raise CronError(f"beginning of range ({start}) below minimum ({lowest}): {part}")
    if end > highest:
        raise CronError(f"end of range ({end}) above maximum ({highest}): {part}")
    if start > end:
        raise CronError(f"beginning of range ({start}) beyond end of range ({end}): {part}")
    if step == 0:
        raise CronError(f"step of range should be a positive number: {part}")
    return range(start, end + 1, step)


def _number(text: str, lowest: int, names: tuple[str, ...]) -> int:
    if text.lower() in names:
        return lowest + names.index(text.lower())
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise CronError(f'failed to parse int from "{text}"')
    return int(text)


def is_time_zone(name: str) -> bool:
    return name in _time_zones()


@functools.cache
def _time_zones() -> frozenset[str]:
    """Reads the time zones from the tzdata package, so that every machine accepts the same ones."""
    return frozenset(files("tzdata").joinpath("zones").read_text().split())
