"""Collects the records in an observation, for the policies and the text."""

from envhost_aegis.models import Observation
from envhost_aegis.world.records import Candidate, Party
from envhost_aegis.world.rules import Cash
from envhost_aegis.world.screening import difference


class Dossier:
    """All records of the open case that the agent has seen, without duplicates."""

    def __init__(self, observation: Observation) -> None:
        lookups = observation.lookups
        found = [each for lookup in lookups for each in lookup.transactions]
        self.account = observation.account_metadata.target_id
        self.holidays = observation.bank_holidays
        self.transactions = {each.id: each for each in (*observation.transactions, *found)}
        self.parties = {each.id: each for lookup in lookups for each in lookup.parties}
        self.notes = {each.id: each for lookup in lookups for each in lookup.notes}
        self.stakes = {each.id: each for lookup in lookups for each in lookup.stakes}
        if observation.case_file:
            self.stakes |= {each.id: each for each in observation.case_file.stakes}
        self.reported_days = {each.business_day for lookup in lookups for each in lookup.cash_reports}
        self.screenings = {lookup.subject: lookup.candidates for lookup in lookups if lookup.topic == "screening"}

    def cash(self) -> list[Cash]:
        return [
            Cash(each.id, each.date, each.kind == "cash_in", each.cents)
            for each in self.transactions.values()
            if each.kind.startswith("cash")
        ]

    def to_screen(self) -> list[Party]:
        """Return the known parties that have no owner."""
        owned = {each.company for each in self.stakes.values()}
        return [each for each in self.parties.values() if each.id not in owned]

    def matches(self, party: Party) -> list[Candidate]:
        """Return the list entries found so far that match `party`."""
        return [each for each in self.screenings.get(party.name, ()) if difference(party, each) is None]
