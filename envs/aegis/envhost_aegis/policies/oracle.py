"""The oracle, which makes the look-ups that the bank's policy requires and applies the rules."""

from collections.abc import Iterator

from envhost_aegis.cases.vocabulary.words import PURPOSES, SOURCES
from envhost_aegis.episode.dossier import Dossier
from envhost_aegis.models import Action, Observation, Topic
from envhost_aegis.policies.expert import Review, finding
from envhost_aegis.world import flows, rules
from envhost_aegis.world import regulations as regs

_TOPICS: dict[str, tuple[Topic, ...]] = {
    "easy": ("customer_file",),
    "medium": ("customer_file", "history"),
    "hard": ("customer_file", "history", "ownership"),
}
_TOPICS_BY_ID: dict[str, Topic] = {"P": "screening", "N": "customer_file"}


def oracle(observation: Observation) -> Action:
    """Return the next look-up that the case needs or, if there is none, the decision."""
    return next_lookup(observation) or decide(observation)


def next_lookup(observation: Observation) -> Action | None:
    """Return the next look-up that the case needs, or None."""
    return next(lookups_needed(observation), None)


def lookups_needed(observation: Observation) -> Iterator[Action]:
    """Yield the look-ups that are known to be needed and have not been made. Yields nothing if none are left."""
    if not observation.lookups_left:
        return
    if observation.case_file:
        for lead in Review(observation, observation.case_file).leads():
            yield Action(action_type="REQUEST_INFO", target_id=lead, topic=_TOPICS_BY_ID.get(lead[0], "history"))
        return
    made = {lookup.topic for lookup in observation.lookups}
    for topic in _TOPICS[observation.task]:
        if topic not in made:
            yield Action(action_type="REQUEST_INFO", topic=topic)
    if observation.task != "medium":
        dossier = Dossier(observation)
        for party in dossier.to_screen():
            if party.name not in dossier.screenings:
                yield Action(action_type="REQUEST_INFO", topic="screening", query=party.name)


def decide(observation: Observation) -> Action:
    """Return the most severe decision that the records seen so far support."""
    if observation.case_file:
        found = Review(observation, observation.case_file).findings()
    else:
        dossier = Dossier(observation)
        found = (each for review in (_sanctions, _cash, _statements, _wires, _flows) for each in review(dossier))
    return next(found, Action(action_type="APPROVE", rationale="No rule or clause of the policy is met."))


def _sanctions(dossier: Dossier) -> Iterator[Action]:
    listed = {party.id: matches for party in dossier.to_screen() if (matches := dossier.matches(party))}
    stakes = dossier.stakes.values()
    blocked = rules.blocked_parties(listed, [each.holding for each in stakes])
    for party in dossier.parties.values():
        if party.role != "owner" and party.id in listed:
            why = f"{party.name} has a listed name, and no identifier contradicts the entry."
            yield finding("BLOCK", regs.LISTED_PARTY, (each.id for each in listed[party.id]), why)
        elif party.role == "customer" and party.id in blocked:
            held = [each for each in stakes if each.company == party.id and each.owner in blocked]
            why = f"Blocked parties hold {sum(each.basis_points for each in held) / 100:g}% of {party.name}."
            yield finding("BLOCK", regs.FIFTY_PERCENT, (each.id for each in held), why)


def _cash(dossier: Dossier) -> Iterator[Action]:
    for group in rules.reportable_cash(dossier.cash(), dossier.holidays):
        day = rules.business_day(group[0].day, dossier.holidays)
        if day not in dossier.reported_days:
            why = f"Cash of ${sum(each.cents for each in group) / 100:,.2f} counts on {day}, which has no report."
            yield finding("FLAG", regs.CASH_REPORT, (each.id for each in group), why)


def _statements(dossier: Dossier) -> Iterator[Action]:
    """Find incriminating staff notes. The oracle recognizes them by looking for the generator's phrases."""
    for note in dossier.notes.values():
        amounts = [dossier.transactions[each].cents for each in note.about]
        evading = any(evasive in note.text for _, evasive in PURPOSES)
        structured = rules.is_structuring(amounts, to_evade_report=evading)
        suspected = structured or any(criminal in note.text for _, criminal in SOURCES)
        if rules.needs_suspicious_activity_report(sum(amounts), suspected=suspected):
            why = f"${sum(amounts) / 100:,.2f} is the subject of {note.id}. {note.text}"
            yield finding("FLAG", regs.STRUCTURING if structured else regs.SUSPICIOUS_ACTIVITY, note.about, why)


def _wires(dossier: Dossier) -> Iterator[Action]:
    for wire in dossier.transactions.values():
        details = wire.sender_name, wire.sender_address, wire.sender_account
        if wire.kind == "wire_in" and rules.lacks_sender_details(wire.cents, *details):
            why = f"A wire of ${wire.amount:,.2f} lacks one of its sender's details."
            yield finding("FLAG", regs.FUNDS_TRANSFER, [wire.id], why)


def _flows(dossier: Dossier) -> Iterator[Action]:
    transfers = []
    for each in dossier.transactions.values():
        if each.kind.startswith("transfer") and each.counterparty:
            ends = (
                (each.counterparty, each.account) if each.kind == "transfer_in" else (each.account, each.counterparty)
            )
            transfers.append(flows.Transfer(each.id, each.date, *ends, each.cents))
    for name, find in (("fan-in", flows.fan_in), ("fan-out", flows.fan_out), ("cycle", flows.cycle)):
        if pattern := find(dossier.account, transfers):
            why = f"{len(pattern)} transfers form a {name} within the policy's limits."
            yield finding("FLAG", regs.SUSPICIOUS_ACTIVITY, (each.id for each in pattern), why)
