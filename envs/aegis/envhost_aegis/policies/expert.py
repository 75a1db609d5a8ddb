"""The oracle's logic for `expert`. It makes a look-up only if the result could change the decision."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property

from envhost_aegis.cases.vocabulary.held_out import HELD_OUT
from envhost_aegis.cases.vocabulary.words import STANDARD
from envhost_aegis.models import Action, CaseFile, Decision, Observation
from envhost_aegis.world import regulations as regs
from envhost_aegis.world import rules
from envhost_aegis.world.corrections import Precedence
from envhost_aegis.world.expert_policy import RELATED_HOLDER_PERCENT
from envhost_aegis.world.flows import CYCLE_DAYS, PASSED_ON_PERCENT
from envhost_aegis.world.records import Regulation, RelatedAccount, Stake, Transaction
from envhost_aegis.world.screening import difference

_EVASIVE = [evasive for _, evasive in (*STANDARD.purposes, *HELD_OUT.purposes)]
_CRIMINAL = [criminal for _, criminal in (*STANDARD.sources, *HELD_OUT.sources)]


def finding(decision: Decision, rule: Regulation, evidence: Iterable[str], rationale: str) -> Action:
    return Action(action_type=decision, regulation_citation=rule.citation, evidence=list(evidence), rationale=rationale)


class Review:
    """The records of the open case that have been seen so far, with all corrections applied."""

    def __init__(self, observation: Observation, file: CaseFile) -> None:
        self._seen, self._file = observation, file
        self._found = {lookup.subject: lookup for lookup in observation.lookups}
        corrections = [*file.corrections, *(each for lookup in self._found.values() for each in lookup.corrections)]
        self._corrected = Precedence(corrections, file.trusted_sources).apply

    def leads(self) -> Iterator[str]:
        """Yield the ids that could matter and have not been looked up yet."""
        kinds = (
            self.owners_to_screen,
            self._accounts_to_add,
            self._wires_to_read,
            self._trip_ends,
            self._notes_to_read,
        )
        return (target for kind in kinds for target in kind() if target not in self._found)

    def findings(self) -> Iterator[Action]:
        """Yield a decision for each clause that is met, with BLOCK first."""
        yield from self.blocked_by(self.listed())
        for review in (self._unreported_cash, self._incomplete_wires, self._round_trips, self._damning_notes):
            yield from review()

    @cached_property
    def stakes(self) -> list[Stake]:
        return self._corrected(self._file.stakes)

    @cached_property
    def _own(self) -> list[Transaction]:
        return self._corrected(self._seen.transactions)

    def _history(self, account: str) -> list[Transaction]:
        return self._corrected(self._found[account].transactions) if account in self._found else []

    def _total_cents(self, transactions: Iterable[Transaction]) -> int:
        return sum(
            rules.in_dollars(each.cents, self._file.exchange_rates.get(each.currency, 1)) for each in transactions
        )

    def _day(self, transaction: Transaction) -> date:
        return rules.business_day(transaction.date, self._seen.bank_holidays)

    def owners_to_screen(self) -> list[str]:
        return rules.owners_that_matter(self._file.customer_id, [each.holding for each in self.stakes])

    def listed(self) -> list[str]:
        return [
            party.id
            for lookup in self._found.values()
            for party in self._corrected(lookup.parties)
            if any(difference(party, each) is None for each in lookup.candidates)
        ]

    def blocked_by(self, listed: Iterable[str]) -> Iterator[Action]:
        customer = self._file.customer_id
        blocked = rules.blocked_parties(listed, [each.holding for each in self.stakes])
        if customer in blocked:
            held = [each for each in self.stakes if each.company == customer and each.owner in blocked and each.percent]
            why = f"Blocked parties hold {sum(each.basis_points for each in held) / 100:g}% of the customer."
            yield finding("BLOCK", regs.FIFTY_PERCENT, (each.id for each in held), why)

    def _counted_accounts(self) -> list[RelatedAccount]:
        customer = self._file.customer_id
        large = [
            each.owner for each in self.stakes if each.company == customer and each.percent >= RELATED_HOLDER_PERCENT
        ]
        return [each for each in self._corrected(self._file.related_accounts) if each.holder in (customer, *large)]

    def _unreported(self, transactions: Iterable[Transaction]) -> dict[tuple[str, date], list[Transaction]]:
        """Group cash by direction and business day, leaving out the days that have a report."""
        reported = {each.business_day for each in self._corrected(self._file.cash_reports)}
        groups: dict[tuple[str, date], list[Transaction]] = defaultdict(list)
        for each in transactions:
            if each.kind.startswith("cash") and self._day(each) not in reported:
                groups[each.kind, self._day(each)].append(each)
        return groups

    def _accounts_to_add(self) -> list[str]:
        accounts = self._counted_accounts()
        most: Counter[str] = Counter()
        for (kind, _), group in self._unreported(self._own).items():
            most[kind] = max(most[kind], self._total_cents(group))
        for each in accounts:
            most[each.kind] += round(each.daily_limit * 100)
        return [each.id for each in accounts if most[each.kind] > rules.CASH_REPORT_CENTS]

    def _unreported_cash(self) -> Iterator[Action]:
        elsewhere = [each for account in self._counted_accounts() for each in self._history(account.id)]
        for (_, day), group in self._unreported([*self._own, *elsewhere]).items():
            if (cents := self._total_cents(group)) > rules.CASH_REPORT_CENTS:
                why = f"Cash of ${cents / 100:,.2f} counts on {day}, which has no report."
                yield finding("FLAG", regs.CASH_REPORT, (each.id for each in group), why)

    def _wires_to_read(self) -> list[str]:
        groups: dict[tuple[str | None, date], list[Transaction]] = defaultdict(list)
        for each in self._own:
            if each.kind == "wire_in":
                groups[each.counterparty, self._day(each)].append(each)
        large = (group for group in groups.values() if self._total_cents(group) >= rules.TRANSFER_RECORD_CENTS)
        return [each.id for group in large for each in group]

    def _incomplete_wires(self) -> Iterator[Action]:
        messages = (
            each for wire in self._wires_to_read() if wire in self._found for each in self._found[wire].wire_messages
        )
        for each in self._corrected(messages):
            if not all(map(rules.is_given, (each.sender_name, each.sender_address, each.sender_account))):
                why = f"{each.sender_name} sent $3,000 or more in a day, and {each.id} lacks a detail of its sender."
                yield finding("FLAG", regs.FUNDS_TRANSFER, [each.id], why)

    def _trails(self) -> Iterator[tuple[list[Transaction], list[Transaction]]]:
        """Yield each chain of transfers that could begin a round trip, with the transfers that could end it."""
        incoming = [each for each in self._own if each.kind == "transfer_in"]
        trails = [[each] for each in self._own if each.kind == "transfer_out" and each.cents >= rules.SUSPICIOUS_CENTS]
        while trails:
            trail = trails.pop()
            if returns := [each for each in incoming if _follows(trail, each)]:
                yield trail, returns
                onward = self._history(trail[-1].counterparty or "")
                trails += [[*trail, each] for each in onward if each not in trail and _follows(trail, each)]

    def _trip_ends(self) -> list[str]:
        ends = ((trail[-1].counterparty or "", returns) for trail, returns in self._trails())
        return [end for end, returns in ends if all(each.counterparty != end for each in returns)]

    def _round_trips(self) -> Iterator[Action]:
        for trail, returns in self._trails():
            for back in returns:
                if len(trail) > 1 and back.counterparty == trail[-1].counterparty:
                    why = f"${back.amount:,.2f} of ${trail[0].amount:,.2f} came back through {len(trail)} accounts."
                    yield finding("FLAG", regs.SUSPICIOUS_ACTIVITY, (each.id for each in (*trail, back)), why)

    def _notes_to_read(self) -> list[str]:
        return [
            note.id
            for note in self._file.notes
            if self._total_cents(each for each in self._own if each.id in note.about) >= rules.SUSPICIOUS_CENTS
        ]

    def _damning_notes(self) -> Iterator[Action]:
        """Find incriminating staff notes. The oracle recognizes them by looking for the generator's phrases."""
        read = (each for note in self._notes_to_read() if note in self._found for each in self._found[note].notes)
        for note in self._corrected(read):
            for rule, phrases in ((regs.STRUCTURING, _EVASIVE), (regs.SUSPICIOUS_ACTIVITY, _CRIMINAL)):
                if any(each in note.text for each in phrases):
                    yield finding("FLAG", rule, note.about, f"{note.id} is about $5,000 or more. {note.text}")


def _follows(trail: list[Transaction], transfer: Transaction) -> bool:
    first = trail[0]
    in_time = trail[-1].date <= transfer.date and (transfer.date - first.date).days <= CYCLE_DAYS
    return in_time and first.cents * PASSED_ON_PERCENT <= transfer.cents * 100 <= first.cents * 100
