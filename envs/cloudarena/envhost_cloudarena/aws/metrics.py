"""Matches CloudWatch series to resources, and converts them to each resource's `usage`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from envhost_cloudarena.aws.export import Export, ExportError
from envhost_cloudarena.aws.outputs import Balancer, Database, Described, Document, Instance, NatGateway, Volume
from envhost_cloudarena.aws.report import Report
from envhost_cloudarena.world.account import HISTORY_DAYS

Points = dict[int, float]
"""Values by Unix time."""


class _Metric(NamedTuple):
    """The kinds of resource that have a metric, and the statistic to read: the worst case, or the sum of a count."""

    owners: tuple[type[Described], ...]
    statistic: str


_METRICS = {
    "CPUUtilization": _Metric((Instance, Database), "Maximum"),
    "mem_used_percent": _Metric((Instance,), "Maximum"),
    "FreeableMemory": _Metric((Database,), "Minimum"),
    "DatabaseConnections": _Metric((Database,), "Maximum"),
    "NetworkIn": _Metric((Instance,), "Sum"),
    "NetworkOut": _Metric((Instance,), "Sum"),
    "VolumeReadOps": _Metric((Volume,), "Sum"),
    "VolumeWriteOps": _Metric((Volume,), "Sum"),
    "RequestCount": _Metric((Balancer,), "Sum"),
    "NewFlowCount": _Metric((Balancer,), "Sum"),
    "BytesOutToDestination": _Metric((NatGateway,), "Sum"),
    "BytesOutToSource": _Metric((NatGateway,), "Sum"),
}
_SPELLINGS = {name.lower(): name for name in _METRICS}
_METRIC_NAME = re.compile(rf"-?(?<![a-z])({'|'.join(_SPELLINGS)})(?![a-z])-?", re.IGNORECASE)
_EC2_ID = re.compile(r"(?<![a-z0-9])(?:i|vol|nat)-[a-z0-9]+")
_BALANCER_DIMENSION = re.compile(r"(?<![a-z0-9-])(?:app|net)[/._]([a-z0-9-]+)[/._][0-9a-f]+(?![a-z0-9-])")
"""Matches a load balancer's id. In a file name, a dot or an underscore replaces each slash."""
_NAMESPACE = re.compile(r"\baws/[a-z0-9]+")
_PAIRS = (
    ("NetworkIn", "NetworkOut"),
    ("VolumeReadOps", "VolumeWriteOps"),
    ("BytesOutToDestination", "BytesOutToSource"),
)
_NETWORK, _OPERATIONS, _GATEWAY_BYTES = _PAIRS
_USUAL_PERIOD_S = 300
_DAY_S = 86_400


class _Result(NamedTuple):
    """One series, by statistic. The key is '' for get-metric-data, whose output does not name the statistic."""

    label: str
    statistics: dict[str, Points]
    status: str = "Complete"


def words(text: str) -> set[str]:
    """Split a label or file name into possible resource names. Hyphens do not split, because names contain them."""
    text = _NAMESPACE.sub(" ", _METRIC_NAME.sub(" ", text).lower())
    text = _BALANCER_DIMENSION.sub(r"\1", text)
    return {*re.split(r"[^a-z0-9-]+", text), *_EC2_ID.findall(text)}


class Metrics:
    """The last 90 days of every series in an export, by resource and metric."""

    def __init__(self, export: Export, report: Report) -> None:
        self._report = report
        self._series: dict[str, dict[str, Points]] = defaultdict(dict)
        self._named: dict[str, list[Described]] = defaultdict(list)
        for each in export.all(Described):
            self._named[(each.LoadBalancerName if isinstance(each, Balancer) else each.id).lower()].append(each)
        for path, document in export.documents:
            for result in _results(document):
                self._add(path, result)
        times = (time for series in self._series.values() for points in series.values() for time in points)
        self.end = max(times, default=0)
        for id, series in self._series.items():
            for name, points in series.items():
                series[name] = {time: each for time, each in points.items() if self.end - time < HISTORY_DAYS * _DAY_S}
                if points and not series[name]:
                    report.leave_out(f"{name} of {id}", f"it ends {HISTORY_DAYS} days or more before the newest data")
            for pair in _PAIRS:
                if len(missing := [name for name in pair if name not in series]) == 1:
                    report.warn(id, f"{missing[0]} is missing, so the activity is too low")

    def has(self, id: str, *names: str) -> bool:
        """Whether any of these metrics has a data point."""
        return any(self._series[id].get(name) for name in names)

    def was_queried(self, id: str) -> bool:
        """Whether the export has a series for the resource. An idle load balancer or volume has an empty series."""
        return bool(self._series[id])

    def days(self, id: str) -> float:
        """Return the length of the resource's CPU series, in days."""
        times = self._series[id]["CPUUtilization"]
        return (max(times) - min(times)) / _DAY_S

    def usage(self, id: str, minutes: int, memory_gib: float | None = None) -> dict[str, Any]:
        """Resample a resource's series to intervals of `minutes`, taking each interval's peak or, for counts, total."""
        series, step = self._series[id], minutes * 60

        def intervals(points: Points) -> list[list[float]]:
            ages: dict[int, list[float]] = defaultdict(list)
            for time, value in points.items():
                ages[(self.end - time) // step].append(value)
            return [ages[age] for age in range(max(ages, default=-1), -1, -1)]

        def peaks(points: Points, most: float = math.inf) -> list[float | None]:
            return [min(most, max(each)) if each else None for each in intervals(points)]

        memory = series.get("mem_used_percent", {})
        if memory_gib:
            free = series.get("FreeableMemory", {})
            memory = {time: max(0, 100 - 100 * each / (memory_gib * 2**30)) for time, each in free.items()}
        activity = peaks(series.get("DatabaseConnections") or _rates(series, _OPERATIONS))
        if rates := _rates(series, (*_NETWORK, *_GATEWAY_BYTES)):
            activity = [fmean(each) * step if each else None for each in intervals(rates)]
        if (requests := series.get("RequestCount", series.get("NewFlowCount"))) is not None:
            # A missing count means no traffic. Pad the first day with zeros, or its total would be extrapolated.
            totals = [sum(each) for each in intervals(requests)] or [0]
            activity = [*[0] * (-len(totals) % (_DAY_S // step)), *totals]
        found = {
            "cpu": peaks(series.get("CPUUtilization", {}), 100),
            "memory": peaks(memory, 100),
            "activity": activity,
        }
        usage = {name: [_rounded(each) for each in values] for name, values in found.items() if values}
        return {"interval_minutes": minutes, **usage} if usage else {}

    def _add(self, path: Path, result: _Result) -> None:
        place = f"{result.label!r} in {path}"
        match = _METRIC_NAME.search(result.label)
        if match is None and "" in result.statistics:  # Only get-metric-data lets its caller choose the label.
            match = _METRIC_NAME.search(path.stem)
        if match is None:
            self._report.leave_out(place, "neither its label nor its file's name has a metric that is read")
            return
        name = _SPELLINGS[match[1].lower()]
        metric = _METRICS[name]
        owner = self._owner(metric, place, result.label, path)
        if owner is None:
            self._report.leave_out(place, "its label, file and folder name no resource that was described")
            return
        if result.status not in ("Complete", "PartialData"):
            self._report.leave_out(place, f"CloudWatch gave it the status {result.status}")
            return
        points = result.statistics.get(metric.statistic, result.statistics.get(""))
        if points is None and metric.statistic != "Sum" and (points := result.statistics.get("Average")):
            self._report.warn(owner.id, f"{name} has the Average and not the {metric.statistic}, which hides peaks")
        if points is None and result.statistics:
            self._report.leave_out(place, f"it lacks the statistic {metric.statistic}")
            return
        known, worst = self._series[owner.id].setdefault(name, {}), min if metric.statistic == "Minimum" else max
        for time, value in (points or {}).items():
            known[time] = worst(value, known.get(time, value))

    def _owner(self, metric: _Metric, place: str, label: str, path: Path) -> Described | None:
        """Find a series' resource from its label, file name or folder name, in that order.

        If one of them contains an EC2 id that was not described, the search stops and returns None.
        """
        for text in (label, path.stem, path.absolute().parent.name):
            named = (each for word in sorted(words(text)) for each in self._named.get(word, ()))
            owners = [each for each in named if isinstance(each, metric.owners)]
            if len(owners) > 1:
                raise ExportError(f"{place} could be of {owners[0].id!r} or of {owners[1].id!r}; name only one of them")
            if owners or _EC2_ID.search(text):
                return owners[0] if owners else None
        return None


def _results(document: Document) -> Iterator[_Result]:
    for each in document.MetricDataResults:
        points = {int(time.timestamp()): value for time, value in zip(each.Timestamps, each.Values, strict=True)}
        yield _Result(each.Label or each.Id, {"": points}, each.StatusCode)
    if document.Datapoints is not None:
        statistics: dict[str, Points] = {}
        for point in document.Datapoints:
            for name, value in point:
                if isinstance(value, float):
                    statistics.setdefault(name, {})[int(point.Timestamp.timestamp())] = value
        yield _Result(document.Label, statistics)


def _rates(series: Mapping[str, Points], names: Sequence[str]) -> Points:
    """Return the sum of these counts as a rate per second.

    The output does not state its period, and older data may have a longer one. So each count is divided by the time to
    the nearest other data point.
    """
    rates: Points = defaultdict(float)
    for name in names:
        times = sorted(series.get(name, ()))
        gaps = [later - earlier for earlier, later in pairwise(times)]
        for index, time in enumerate(times):
            rates[time] += series[name][time] / min(gaps[max(0, index - 1) : index + 1], default=_USUAL_PERIOD_S)
    return rates


def _rounded(value: float | None) -> float | None:
    """Round to four significant digits, which keeps the fleet small without turning a tiny value into zero."""
    if value is None:
        return None
    rounded = float(f"{value:.4g}")
    return int(rounded) if rounded.is_integer() else rounded
