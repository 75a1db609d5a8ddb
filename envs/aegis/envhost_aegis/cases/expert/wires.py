"""The wires enquiry: wires in several currencies, of which only some total enough to need the sender's details."""

from collections.abc import Sequence

from envhost_aegis.cases.expert.enquiry import Enquiry
from envhost_aegis.cases.expert.sampler import Disputed, ExpertSampler, Templates
from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.cases.sampler import dollars, ids_of
from envhost_aegis.models import Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import Transaction, WireMessage
from envhost_aegis.world.regulations import FUNDS_TRANSFER
from envhost_aegis.world.rules import TRANSFER_RECORD_CENTS

WIRES = Templates({"one wire": 1, "two wires in a day": 2}, {"three wires in a day": 3})
"""For each template, how many wires from one sender are needed to reach the threshold."""

_ROUNDING_MARGIN = 25
"""The minimum distance in cents between a total and the threshold, so that rounding cannot change the answer."""


def wires(sampler: ExpertSampler) -> Enquiry:
    template, count = sampler.template(WIRES)
    enquiry = Enquiry(template, leads=count)
    group = _wires(sampler, enquiry, _near_threshold(sampler, +1), [sampler.rng.choice((0, 0, -1, 1))] * count)
    for wire in group:
        clean, guilty, field = _messages(sampler, wire)
        enquiry.lookup_results[wire.id] = clean
    enquiry.if_guilty = {wire.id: guilty}
    total = f"{wire.counterparty} sent {dollars(sampler.total_cents(group))} in one business day"
    enquiry.clearing_fact = f"{total}, but as corrected no sender's detail is missing."
    fact = f"as corrected, {total}, and {wire.id} has no real {field.replace('_', ' ')}."
    evidence = frozenset({wire.id})
    enquiry.answer = Answer("FLAG", FUNDS_TRANSFER.citation, evidence, related_ids=ids_of(group) - evidence, fact=fact)

    small = _wires(
        sampler, enquiry, _near_threshold(sampler, -1), [sampler.rng.choice((0, 0, -1, 1))] * sampler.rng.randint(1, 2)
    )
    first = sampler.rng.choice((-1, 0))
    apart = _wires(sampler, enquiry, _near_threshold(sampler, +1), [first, first + 1])
    for decoys, reason in (
        (
            small,
            f"as corrected, that sender's wires come to {dollars(sampler.total_cents(small))}, which is under $3,000.",
        ),
        (apart, "as corrected, they count on different business days, and each is under $3,000."),
    ):
        enquiry.decoys.append(NearMiss(FUNDS_TRANSFER.citation, ids_of(decoys), reason))
        for decoy in decoys:
            whole, lacking, _ = _messages(sampler, decoy)
            enquiry.lookup_results[decoy.id] = lacking if sampler.chance(0.5) else whole
    return enquiry


def _near_threshold(sampler: ExpertSampler, side: int) -> int:
    return TRANSFER_RECORD_CENTS + side * sampler.rng.randint(_ROUNDING_MARGIN, 90_00)


def _wires(sampler: ExpertSampler, enquiry: Enquiry, cents: int, offsets: Sequence[int]) -> list[Transaction]:
    """Generate one sender's wires on the business days `offsets`. The sender's details are left for a look-up."""
    sender, true = sampler.company_name(), []
    for offset, part in zip(offsets, sampler.split(cents, len(offsets)), strict=True):
        wire = sampler.transaction(
            "wire_in", sampler.dated_for(sampler.business_day(offset)), part, counterparty=sender
        )
        true.append(wire := sampler.in_currency(wire, sampler.rng.choice(("USD", *sampler.rates))))
        if sampler.chance(0.5):
            entered = sampler.show(enquiry, wire, "amount", sampler.misstated(wire.amount), 0.25)
        else:
            other_day = sampler.business_day(offset + sampler.rng.choice((-1, 1)))
            entered = sampler.show(enquiry, wire, "date", sampler.dated_for(other_day), 0.25)
        enquiry.shown.append(Facts((entered,)))
    return true


def _messages(sampler: ExpertSampler, wire: Transaction) -> tuple[Lookup, Lookup, str]:
    """Return a wire's look-up result with all details, the result with one detail missing, and that detail's name."""
    details = sampler.sender_details(wire.counterparty or "")
    field = sampler.rng.choice(("sender_address", "sender_account"))
    placeholder = sampler.rng.choice(sampler.words.placeholders).upper()
    whole, lacking = sampler.dispute(WireMessage(id=wire.id, **details), field, placeholder)
    return _lookup(whole), _lookup(lacking), field


def _lookup(disputed: Disputed[WireMessage]) -> Lookup:
    message, corrections = disputed
    return Lookup(topic="history", subject=message.id, wire_messages=(message,), corrections=tuple(corrections))
