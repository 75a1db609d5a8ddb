"""The staff notes enquiry. Reading a note takes a look-up, and only a note about $5,000 or more can matter."""

from datetime import timedelta

from envhost_aegis.cases.expert.enquiry import Enquiry
from envhost_aegis.cases.expert.sampler import ExpertSampler, Templates
from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.cases.sampler import dollars, ids_of
from envhost_aegis.cases.standard.cash import purpose_facts, source_facts
from envhost_aegis.models import Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import FileNote, Transaction
from envhost_aegis.world.regulations import STRUCTURING, SUSPICIOUS_ACTIVITY
from envhost_aegis.world.rules import SUSPICIOUS_CENTS

NOTES = Templates(
    {"checks in dollars": (False, False)},
    {"checks in other currencies": (True, False), "notes that share a check": (False, True)},
)
"""For each template: whether the checks are foreign, and whether an irrelevant note shares a check with the other."""


def notes(sampler: ExpertSampler, cash: list[Transaction]) -> Enquiry:
    """Return the enquiry. If `cash` is not empty, the deciding note may be about that cash instead of checks."""
    template, (foreign, shared) = sampler.template(NOTES)
    enquiry = Enquiry(template, leads=1)
    checks = _checks(sampler, enquiry, SUSPICIOUS_CENTS + sampler.rng.randint(25, 120_00), 2, foreign=foreign)
    sources = sampler.rng.choice(sampler.words.sources)
    note_id = _note(sampler, enquiry, checks, sampler.words.naming_source, sources)
    enquiry.clearing_fact, fact = source_facts(note_id, sources, sampler.total_cents(checks))
    enquiry.answer = Answer("FLAG", SUSPICIOUS_ACTIVITY.citation, ids_of(checks), fact=f"as corrected, {fact}")
    if cash and sampler.chance(0.6):
        enquiry.decoys.append(enquiry.near_miss)
        enquiry.leads += 1
        purposes = sampler.rng.choice(sampler.words.purposes)
        enquiry.clearing_fact, fact = purpose_facts(
            _note(sampler, enquiry, cash, sampler.words.limiting_cash, purposes), purposes
        )
        related = frozenset({SUSPICIOUS_ACTIVITY.citation})
        enquiry.answer = Answer("FLAG", STRUCTURING.citation, ids_of(cash), related, fact=f"as corrected, {fact}")
    enquiry.clearing_fact = f"as corrected, {enquiry.clearing_fact}"
    deciding = enquiry.if_guilty

    for about, parts in ((checks[:1], 1) if shared else ([], 2), ([], 1)):
        rest = SUSPICIOUS_CENTS - sampler.rng.randint(25, 120_00) - sampler.total_cents(about)
        small = [*about, *_checks(sampler, enquiry, rest, parts, foreign=foreign)]
        _note(sampler, enquiry, small, sampler.words.naming_source, sampler.rng.choice(sampler.words.sources))
        if sampler.chance(0.5):
            enquiry.lookup_results |= enquiry.if_guilty
        reason = f"as corrected, they come to {dollars(sampler.total_cents(small))}, which is under $5,000."
        enquiry.decoys.append(NearMiss(SUSPICIOUS_ACTIVITY.citation, ids_of(small), reason))
    enquiry.if_guilty = deciding
    return enquiry


def _checks(sampler: ExpertSampler, enquiry: Enquiry, cents: int, parts: int, *, foreign: bool) -> list[Transaction]:
    true = []
    for part in sampler.split(cents, parts):
        day = sampler.monday + timedelta(sampler.rng.randint(-6, 8))
        check = sampler.transaction("check_in", day, part, counterparty=sampler.person_name())
        true.append(sampler.in_currency(check, sampler.rng.choice(list(sampler.rates))) if foreign else check)
    entered = [sampler.show(enquiry, each, "amount", sampler.misstated(each.amount), 0.25) for each in true]
    enquiry.shown.append(Facts(tuple(entered)))
    return true


def _note(
    sampler: ExpertSampler,
    enquiry: Enquiry,
    about: list[Transaction],
    openings: tuple[str, ...],
    endings: tuple[str, str],
) -> str:
    """Add a note whose text has conflicting corrections, and return its id. Its guilty version goes in `if_guilty`."""
    opening = sampler.rng.choice(openings)
    innocent, damning = (f"The customer {opening} {ending}." for ending in endings)
    note = FileNote(id=sampler.id("N"), text=innocent, about=tuple(sorted(ids_of(about))))
    clean, guilty = (
        Lookup(topic="customer_file", subject=note.id, notes=(record,), corrections=tuple(corrections))
        for record, corrections in sampler.dispute(note, "text", damning)
    )
    enquiry.shown.append(Facts(notes=(note.model_copy(update={"text": ""}),)))
    enquiry.lookup_results[note.id] = clean
    enquiry.if_guilty = {note.id: guilty}
    return note.id
