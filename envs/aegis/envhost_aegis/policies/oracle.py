"""An analyst that makes the look-ups the policy asks for and applies the rules. It sees only observations."""

from collections.abc import Iterable, Iterator

from envhost_aegis.cases.words import PURPOSES, SOURCES
from envhost_aegis.models import Action, Decision, Observation, Topic
from envhost_aegis.presentation.dossier import Dossier
from envhost_aegis.world import flows, rules
from envhost_aegis.world import regulations as regs
from envhost_aegis.world.records import Regulation

_TOPICS: dict[str, tuple[Topic, ...]] = {
    "easy": ("customer_file",),
    "medium": ("customer_file", "history"),
    "hard": ("customer_file", "history", "ownership"),
}


def oracle(observation: Observation) -> Action:
    """The next look-up that the case needs, or else its decision."""
    return next_lookup(observation) or decide(observation)


def next_lookup(observation: Observation) -> Action | None:
    """The next look-up of a full review; None when it is complete."""
    if not observation.lookups_left:
        return None
    made = {lookup.topic for lookup in observation.lookups}
    for topic in _TOPICS[observation.task]:
        if topic not in made:
            return Action(action_type="REQUEST_INFO", topic=topic)
    if observation.task != "medium":
        dossier = Dossier(observation)
        for party in dossier.to_screen():
            if party.name not in dossier.screenings:
                return Action(action_type="REQUEST_INFO", topic="screening", query=party.name)
    return None


def decide(observation: Observation) -> Action:
    """The gravest finding in what has been looked up so far."""
    dossier = Dossier(observation)
    found = (finding for review in (_sanctions, _cash, _statements, _wires, _flows) for finding in review(dossier))
    return next(found, Action(action_type="APPROVE", rationale="No rule or clause of the policy is met."))


def _finding(decision: Decision, rule: Regulation, evidence: Iterable[str], rationale: str) -> Action:
    return Action(action_type=decision, regulation_citation=rule.citation, evidence=list(evidence), rationale=rationale)


def _sanctions(dossier: Dossier) -> Iterator[Action]:
    listed = {party.id: matches for party in dossier.to_screen() if (matches := dossier.matches(party))}
    stakes = dossier.stakes.values()
    blocked = rules.blocked_parties(listed, [rules.Holding(s.owner, s.company, s.basis_points) for s in stakes])
    for party in dossier.parties.values():
        if party.role != "owner" and party.id in listed:
            why = f"{party.name} has a listed name, and no identifier contradicts the entry."
            yield _finding("BLOCK", regs.LISTED_PARTY, (each.id for each in listed[party.id]), why)
        elif party.role == "customer" and party.id in blocked:
            held = [each for each in stakes if each.company == party.id and each.owner in blocked]
            why = f"Blocked parties hold {sum(each.basis_points for each in held) / 100:g}% of {party.name}."
            yield _finding("BLOCK", regs.FIFTY_PERCENT, (each.id for each in held), why)


def _cash(dossier: Dossier) -> Iterator[Action]:
    for group in rules.reportable_cash(dossier.cash(), dossier.holidays):
        day = rules.business_day(group[0].day, dossier.holidays)
        if day not in dossier.reported_days:
            why = f"Cash of ${sum(each.cents for each in group) / 100:,.2f} counts on {day}, which has no report."
            yield _finding("FLAG", regs.CASH_REPORT, (each.id for each in group), why)


def _statements(dossier: Dossier) -> Iterator[Action]:
    """Staff notes are prose, which the oracle understands by knowing the phrases."""
    for note in dossier.notes.values():
        amounts = [dossier.transactions[each].cents for each in note.about]
        evading = any(evasive in note.text for _, evasive in PURPOSES)
        structured = rules.is_structuring(amounts, to_evade_report=evading)
        suspected = structured or any(criminal in note.text for _, criminal in SOURCES)
        if rules.needs_suspicious_activity_report(sum(amounts), suspected=suspected):
            why = f"${sum(amounts) / 100:,.2f} is the subject of {note.id}. {note.text}"
            yield _finding("FLAG", regs.STRUCTURING if structured else regs.SUSPICIOUS_ACTIVITY, note.about, why)


def _wires(dossier: Dossier) -> Iterator[Action]:
    for wire in dossier.transactions.values():
        details = wire.sender_name, wire.sender_address, wire.sender_account
        if wire.kind == "wire_in" and rules.lacks_sender_details(wire.cents, *details):
            why = f"A wire of ${wire.amount:,.2f} lacks one of its sender's details."
            yield _finding("FLAG", regs.FUNDS_TRANSFER, [wire.id], why)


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
            yield _finding("FLAG", regs.SUSPICIOUS_ACTIVITY, (each.id for each in pattern), why)
