"""Generates 90 days of usage, in the shapes that real CloudWatch traces have."""

from dataclasses import replace
from random import Random

from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS, Usage

_MONTH = 30


def random_walk(rng: Random, top: float, spread: float) -> list[float]:
    """Return 90 autocorrelated daily values between `top * (1 - spread)` and `top`."""
    draw = rng.random
    depth = draw()
    days = []
    for _ in range(HISTORY_DAYS):
        depth = 0.6 * depth + 0.4 * draw()
        days.append(int(top * (1 - spread * depth) * 100) / 100)
    return days


def idle(rng: Random, memory: float, activity: float) -> Usage:
    """About 0.1% of CPU, with a daily blip of 1 to 2% from housekeeping."""
    floor = rng.uniform(0.07, 0.16)
    return Usage(
        cpu_mean=[round(floor, 2)] * HISTORY_DAYS,
        cpu_peak=random_walk(rng, rng.uniform(1.5, 2.6), 0.3),
        memory_peak=random_walk(rng, memory, 0.05),
        activity=random_walk(rng, activity, 0.5),
        cpu_median=round(floor, 2),
        cpu_p995=round(floor * 2, 2),
    )


def steady(rng: Random, cpu: float, memory: float, activity: float) -> Usage:
    """A constant load. The daily peak is a little above the mean, and never above `cpu`."""
    peaks = random_walk(rng, cpu, 0.15)
    ratio = rng.uniform(0.78, 0.92)
    means = [int(peak * ratio * 100) / 100 for peak in peaks]
    median = sorted(means[-RECENT_DAYS:])[RECENT_DAYS // 2]
    p995 = round(max(peaks[-RECENT_DAYS:]) * rng.uniform(0.93, 0.99), 2)
    return Usage(means, peaks, random_walk(rng, memory, 0.08), random_walk(rng, activity, 0.5), median, p995)


def spiky(rng: Random, memory: float, activity: float) -> Usage:
    """A mostly idle machine that reaches full CPU on most days, for hours or too briefly for the 99.5th percentile."""
    brief = rng.random() < 0.4
    peaks = random_walk(rng, 99.9, 0.05)
    means = random_walk(rng, 0.5 if brief else rng.uniform(15, 35), 0.9)
    for day in rng.sample(range(HISTORY_DAYS), 6):
        peaks[day] = means[day] = 0.1
    p995 = rng.uniform(3, 20) if brief else max(peaks[-RECENT_DAYS:]) - 0.2
    return Usage(means, peaks, random_walk(rng, memory, 0.08), random_walk(rng, activity, 0.9), 0.1, round(p995, 2))


def traffic(rng: Random, top: float) -> Usage:
    """The usage of a resource without a CPU, which consists only of activity."""
    return Usage(activity=random_walk(rng, top, 0.6))


def with_month_ends(rng: Random, usage: Usage, cpu: float, memory: float, activity: float) -> Usage:
    """Return the usage with two busy days added to each month, none of them in the last 14 days."""
    cpu_mean, cpu_peak, memory_peak = list(usage.cpu_mean), list(usage.cpu_peak), list(usage.memory_peak)
    traffic = list(usage.activity)
    latest = HISTORY_DAYS - 1 - rng.randint(RECENT_DAYS, _MONTH - 2)
    for month_end in range(latest, 0, -_MONTH):
        for day in (month_end - 1, month_end):
            level = rng.uniform(0.92, 1)
            traffic[day] = max(traffic[day], round(activity * level, 2))
            if cpu_peak:
                cpu_peak[day] = max(cpu_peak[day], round(cpu * level, 2))
                cpu_mean[day] = max(cpu_mean[day], round(cpu * level * 0.7, 2))
                memory_peak[day] = max(memory_peak[day], round(memory * level, 2))
    return replace(usage, cpu_mean=cpu_mean, cpu_peak=cpu_peak, memory_peak=memory_peak, activity=traffic)
