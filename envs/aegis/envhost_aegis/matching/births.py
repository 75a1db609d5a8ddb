"""Reads birth dates as sanctions lists write them: a day, a month, a year, `circa` or a range."""

import calendar
import re
from datetime import date

CIRCA_YEARS = 2
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_WRITTEN = re.compile(rf"(?:(?:(\d\d?) )?({'|'.join(MONTHS)})[a-z]* )?(\d{{4}})")
_RANGE = re.compile(r" to | - |(?<=\d{4})-(?=\d{4}$)")


def birth_span(text: str) -> tuple[date, date]:
    """Return the first and last day that `text` allows. Raises `ValueError` if its format is unknown."""
    plain = " ".join(text.lower().split())
    margin = CIRCA_YEARS if plain.startswith("circa ") else 0
    ends = _RANGE.split(plain.removeprefix("circa "), maxsplit=1)
    try:
        first, last = _period(ends[0])[0], _period(ends[-1])[1]
        if first > last:
            raise ValueError("it ends before it begins")
        if margin:
            return date(first.year - margin, 1, 1), date(last.year + margin, 12, 31)
    except ValueError as error:
        raise ValueError(f"cannot read the birth date {text!r}: {error}") from None
    return first, last


def _period(text: str) -> tuple[date, date]:
    if _ISO_DAY.fullmatch(text):
        return date.fromisoformat(text), date.fromisoformat(text)
    written = _WRITTEN.fullmatch(text)
    if not written:
        raise ValueError("write it like 12 Jan 1970, Jan 1970, 1970, circa 1970 or 1968 to 1972")
    day, year = written[1], int(written[3])
    if not written[2]:
        return date(year, 1, 1), date(year, 12, 31)
    month = MONTHS.index(written[2]) + 1
    if day:
        return date(year, month, int(day)), date(year, month, int(day))
    return date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1])
