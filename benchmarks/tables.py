"""Prints figures as Markdown tables."""

import statistics
from collections.abc import Sequence


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def section(title: str, method: str) -> None:
    print(f"\n## {title}\n\n{method}", flush=True)


def median_and_range(figures: Sequence[float], digits: int = 1) -> tuple[str, str]:
    return f"{statistics.median(figures):.{digits}f}", f"{min(figures):.{digits}f} to {max(figures):.{digits}f}"


def median_ratio(dividends: Sequence[float] | None, divisors: Sequence[float] | None) -> str:
    """Format the median of the rounds' ratios (not the ratio of the medians), or a dash if a side was not measured."""
    if dividends is None or divisors is None:
        return "–"
    return f"{statistics.median(above / below for above, below in zip(dividends, divisors, strict=True)):.2f}"
