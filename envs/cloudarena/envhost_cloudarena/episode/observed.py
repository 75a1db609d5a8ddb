"""Reconstructs resources and accounts from an observation, for the policies and the presentation."""

from collections.abc import Mapping

from envhost_cloudarena.episode.scenario import LISTED_FIELDS
from envhost_cloudarena.models import History, Listing, Observation
from envhost_cloudarena.world.account import NO_RECORDS, Account, Resource, Usage, with_derived_fields
from envhost_cloudarena.world.prices import by_name


def as_listed(observation: Observation, listing: Listing) -> Resource:
    """Return the resource as its last 14 days describe it."""
    return _resource(observation, listing, checked=False)


def as_checked(observation: Observation, listing: Listing, history: History | None = None) -> Resource:
    """Return the resource as its check describes it, if it has one. Unlike `checked_account`, this ignores records."""
    return _resource(observation, listing, checked=True, history=history)


def listed_account(observation: Observation) -> Account:
    """Return the account as its last 14 days describe it."""
    resources = (as_listed(observation, each) for each in observation.resources)
    return Account(resources, (), observation.reservations, observation.clusters)


def checked_account(observation: Observation, histories: Mapping[str, History]) -> Account:
    """Return the account as the checks so far describe it. Unchecked resources use their last 14 days."""
    resources = [as_checked(observation, each, histories.get(each.id)) for each in observation.resources]
    if observation.figures:
        resources = with_derived_fields(resources)
    dependencies = [(user, each) for each, figures in observation.figures.items() for user in figures.dependents]
    return Account(resources, dependencies, observation.reservations, observation.clusters)


def _resource(observation: Observation, listing: Listing, checked: bool, history: History | None = None) -> Resource:
    finding = observation.findings.get(listing.id) if checked else None
    figures = observation.figures.get(listing.id) if checked else None
    peaks = finding or figures or listing
    values = (listing.cpu_mean, peaks.cpu_peak, peaks.memory_peak, peaks.activity_peak)
    cpu_mean, cpu_peak, memory_peak, activity = (() if each is None else (each,) for each in values)
    return Resource(
        **{name: getattr(listing, name) for name in LISTED_FIELDS},
        usage=Usage(history.cpu_mean if history else cpu_mean, cpu_peak, memory_peak, activity),
        used_by=tuple(each.id for each in finding.dependents if each.in_use) if finding else (),
        holds_data=finding.holds_data if finding else False,
        failover=finding.failover if finding else None,
        records=figures or NO_RECORDS,
        offered=by_name(observation.prices, listing.engine),
    )
