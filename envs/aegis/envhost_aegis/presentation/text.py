"""Renders an observation as text for a model."""

from collections.abc import Iterator
from datetime import date

from envhost_aegis.episode.dossier import Dossier
from envhost_aegis.models import CaseFile, Lookup, Observation
from envhost_aegis.world.records import (
    Candidate,
    CashReport,
    Correction,
    FileNote,
    Party,
    Regulation,
    Stake,
    Transaction,
    WireMessage,
)
from envhost_aegis.world.rules import business_day, is_given
from envhost_aegis.world.screening import difference

_PRESENCE = {True: "present", False: "missing"}


def as_text(observation: Observation, previous: Observation | None = None) -> str:
    """Render an observation. If `previous` is given, omit what that observation already showed."""
    if not observation.cases_left:
        return f"{observation.feedback} The queue is empty."
    lines = _triage(observation) if observation.task == "triage" else _case(observation, previous)
    return "\n".join(filter(None, (observation.feedback, *lines)))


def _case(observation: Observation, previous: Observation | None) -> Iterator[str]:
    lookups = observation.lookups
    if previous and _continues(previous, observation):
        lookups = lookups[len(previous.lookups) :]
    else:
        yield from _opening(observation, previous)
    for lookup in lookups:
        yield f"Look-up {lookup.topic}, {lookup.subject}:"
        yield from list(_lookup(lookup)) or ["- nothing found"]
    yield f"Look-ups left: {observation.lookups_left}. Cases left: {observation.cases_left}."


def _continues(previous: Observation, observation: Observation) -> bool:
    """Whether `observation` shows the same case as `previous`, with the same or additional look-ups."""
    earlier = {"lookups": observation.lookups[: len(previous.lookups)], "lookups_left": previous.lookups_left}
    return previous == observation.model_copy(update=earlier | {"feedback": previous.feedback})


def _opening(observation: Observation, previous: Observation | None) -> Iterator[str]:
    """Render the start of a case. A rule whose text was shown for the previous case is listed by name only."""
    account, known_rules = observation.account_metadata, previous.retrieved_regs if previous else ()
    if previous and previous.bank_policy == observation.bank_policy:
        yield "Next case. The bank policy is the same."
    else:
        yield "Bank policy:"
        yield from (f"- {clause}" for clause in observation.bank_policy)
    yield "Rules retrieved (not all apply):"
    for rule in observation.retrieved_regs:
        yield f"- {rule.citation}, {rule.title}: as above." if rule in known_rules else _regulation(rule)
    yield f"Account {account.target_id}: {account.holder}, {account.tier}, open {account.age_days} days."
    yield from (f"Bank holiday: {day:%a} {day}." for day in observation.bank_holidays)
    yield from map(_transaction, observation.transactions)
    if observation.case_file:
        yield from _case_file(observation.case_file)


def _case_file(file: CaseFile) -> Iterator[str]:
    yield f"Rates: {rates(file)}."
    yield f"Stakes (the customer is {file.customer_id}):"
    yield from map(_stake, sorted(file.stakes, key=lambda each: (each.company != file.customer_id, each.company)))
    if file.related_accounts:
        yield "Related accounts:"
    for each in file.related_accounts:
        yield f"- {each.id} holder {each.holder}, {each.kind} only, limit ${each.daily_limit:,.2f} a business day"
    if file.cash_reports or file.notes:
        yield "On file:"
    yield from map(_cash_report, file.cash_reports)
    yield from (f"- {each.id} staff note about {', '.join(each.about)}" for each in file.notes)
    yield f"Trusted sources, the most trusted first: {', '.join(file.trusted_sources)}."
    if file.corrections:
        yield "Corrections:"
    yield from map(_correction, file.corrections)


def rates(file: CaseFile) -> str:
    return ", ".join(f"1 {currency} = ${rate:.2f}" for currency, rate in file.exchange_rates.items())


def _lookup(lookup: Lookup) -> Iterator[str]:
    yield from map(_party, lookup.parties)
    yield from map(_note, lookup.notes)
    yield from map(_cash_report, lookup.cash_reports)
    yield from map(_candidate, lookup.candidates)
    yield from map(_stake, lookup.stakes)
    yield from (f"{_transaction(each)} (account {each.account})" for each in lookup.transactions)
    yield from map(_regulation, lookup.regulations)
    yield from (f"- {each.id} {sender_details(each)}" for each in lookup.wire_messages)
    yield from map(_correction, lookup.corrections)


def _note(note: FileNote) -> str:
    return f"- {note.id} {note.text}" + (f" About {', '.join(note.about)}." if note.about else "")


def _cash_report(report: CashReport) -> str:
    return f"- {report.id} cash report filed for {report.business_day}"


def _stake(stake: Stake) -> str:
    return f"- {stake.id} {stake.owner} owns {stake.percent:g}% of {stake.company}"


def _correction(correction: Correction) -> str:
    return f"- {correction.id} {correction.date} {correction.source}: {statement(correction)}"


def statement(correction: Correction) -> str:
    """Render what a correction says. A transaction's date includes the weekday, as it does in the transaction."""
    if not correction.field:
        return f"withdraws {correction.subject}"
    weekday = f"{date.fromisoformat(correction.value):%a} " if correction.field == "date" else ""
    return f"{correction.subject} {correction.field.replace('_', ' ')} is {weekday}{correction.value}"


def _regulation(rule: Regulation) -> str:
    return f"- {rule.citation}, {rule.title}: {rule.text}"


def _party(party: Party) -> str:
    born = f", born {party.birth_date}" if party.birth_date else ""
    return f"- {party.id} {party.role} {party.name}, {party.country}{born}"


def _candidate(candidate: Candidate) -> str:
    parts = [f"- {candidate.id} {candidate.name}"]
    if candidate.weak_alias or candidate.matched_name != candidate.name:
        parts.append(f"hit on {'weak alias' if candidate.weak_alias else 'alias'} {candidate.matched_name}")
    if candidate.birth_dates:
        parts.append(f"born {' or '.join(candidate.birth_dates)}")
    return "; ".join([*parts, *candidate.countries, f"name score {candidate.score}"])


def details(transaction: Transaction) -> str:
    """Return a transaction's sender details, branch or counterparty."""
    if any(_sender(transaction).values()):
        return sender_details(transaction)
    return transaction.branch or transaction.counterparty or ""


def sender_details(wire: Transaction | WireMessage) -> str:
    return ", ".join(f"sender {field}: {value or 'none'}" for field, value in _sender(wire).items())


def amount(transaction: Transaction) -> str:
    unit = "$" if transaction.currency == "USD" else f"{transaction.currency} "
    return f"{unit}{transaction.amount:,.2f}"


def _sender(wire: Transaction | WireMessage) -> dict[str, str | None]:
    return {"name": wire.sender_name, "address": wire.sender_address, "account": wire.sender_account}


def _transaction(each: Transaction) -> str:
    note = f' "{each.note}"' if each.note else ""
    return f"- {each.id} {each.date:%a} {each.date} {each.kind} {amount(each)} {details(each)}{note}"


def _triage(observation: Observation) -> Iterator[str]:
    """Render a short summary for very small models. It states the result of each comparison, but not the decision."""
    dossier = Dossier(observation)
    cash, wire = sorted(observation.transactions, key=lambda each: each.kind)
    yield f"Customer: {observation.account_metadata.holder}"
    yield f'Note: "{wire.note}"' if wire.note else ""
    report = _PRESENCE[business_day(cash.date) in dossier.reported_days]
    yield f"{cash.id} cash ${cash.amount:,.2f}, report {report}"
    sender = _PRESENCE[all(map(is_given, _sender(wire).values()))]
    yield f"{wire.id} wire ${wire.amount:,.2f}, sender details {sender}"
    for party in dossier.to_screen():
        yield _screened(dossier, party)


def _screened(dossier: Dossier, party: Party) -> str:
    matches = dossier.matches(party)
    stake = next((each for each in dossier.stakes.values() if each.owner == party.id), None)
    if stake:
        return f"{stake.id} {'a listed' if matches else 'an unlisted'} party owns {stake.percent:g}%"
    if matches:
        dated = party.birth_date and matches[0].birth_dates
        ids = " ".join(each.id for each in matches)
        return f"{ids} sanctions list hit, {'birth date' if dated else 'name'} matches"
    candidates = dossier.screenings[party.name]
    return f"{candidates[0].id} sanctions list hit, {difference(party, candidates[0])}" if candidates else "No list hit"
