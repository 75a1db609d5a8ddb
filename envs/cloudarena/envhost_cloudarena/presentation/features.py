"""Converts the resource under review to a feature vector. A flag is 1 or -1, and an unchecked value is 0."""

import math
from typing import get_args

from envhost_cloudarena.episode.observed import as_checked, as_listed
from envhost_cloudarena.models import Figures, Finding, Listing, Observation
from envhost_cloudarena.scoring.simulation import overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import Kind, Resource

_KINDS: tuple[Kind, ...] = get_args(Kind)
_CHECK_FEATURES = 9
FEATURE_SIZE = len(_KINDS) + 16 + _CHECK_FEATURES


def features(observation: Observation) -> list[float]:
    """Return the feature vector. It is all zeros once the episode has ended."""
    listing = next((each for each in observation.resources if each.id == observation.under_review), None)
    if listing is None:
        return [0.0] * FEATURE_SIZE
    holder = observation.changes.get(listing.attached_to or "")
    count = len(observation.resources)
    return [
        *(float(listing.kind == kind) for kind in _KINDS),
        min(1.0, listing.monthly_usd / max(observation.monthly_bill_usd, 1.0)),
        min(1.0, math.log10(1 + listing.monthly_usd) / 4),
        _percentage(listing.cpu_mean),
        _percentage(listing.cpu_peak),
        _percentage(listing.memory_peak),
        _flag(as_listed(observation, listing).in_use),
        _flag(listing.tags.get("env") == "prod"),
        {"critical": 1.0, "deprecated": -1.0}.get(listing.tags.get("status", ""), 0.0),
        _flag(listing.reserved),
        _flag(listing.autoscaling_group is not None),
        _flag(listing.replica_of is not None),
        _flag(listing.attached_to is not None and (holder is None or holder.status != "deleted")),
        observation.resources_left / count,
        min(1.0, observation.checks_left / count),
        _flag(observation.checks_left > 0),
        _flag(observation.is_checked(listing.id)),
        *_checked(observation, listing),
    ]


def _checked(observation: Observation, listing: Listing) -> list[float]:
    if finding := observation.findings.get(listing.id):
        return _verdicts(as_checked(observation, listing), finding)
    if figures := observation.figures.get(listing.id):
        return _figures(figures)
    return [0.0] * _CHECK_FEATURES


def _figures(figures: Figures) -> list[float]:
    """Return the features of an `expert` check. Those for the load class and for "one size down fits" are always 0."""
    return [
        _percentage(figures.cpu_peak),
        _percentage(figures.memory_peak),
        *[0.0] * 3,
        _flag(bool(figures.dependents or figures.outside_users)),
        _flag(bool(figures.standby_for)),
        _flag(figures.written_days_ago is not None),
        0.0,
    ]


def _verdicts(resource: Resource, finding: Finding) -> list[float]:
    smaller = rules.one_size_down(resource)
    return [
        _percentage(finding.cpu_peak),
        _percentage(finding.memory_peak),
        *(_flag(finding.load == load) for load in ("idle", "light", "heavy")),
        _flag(bool(resource.used_by)),
        _flag(finding.failover is not None),
        _flag(finding.holds_data),
        _flag(smaller is not None and overload(resource, smaller) is None),
    ]


def _flag(value: bool) -> float:
    return 1.0 if value else -1.0


def _percentage(value: float | None) -> float:
    return 0.0 if value is None else min(1.0, value / 50 - 1)
