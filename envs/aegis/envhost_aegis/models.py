"""Aegis's options, action, observation and state."""

import datetime
from typing import Any, Literal

from pydantic import Field, field_validator

from envhost import Model
from envhost_aegis.world.records import (
    Account,
    Candidate,
    CashReport,
    Correction,
    FileNote,
    ListEntry,
    Party,
    Regulation,
    RelatedAccount,
    Stake,
    Transaction,
    WireMessage,
)
from envhost_aegis.world.screening import Hit

MAX_CASES = 100

Decision = Literal["APPROVE", "FLAG", "BLOCK"]
Topic = Literal["customer_file", "screening", "ownership", "history", "regulation"]


class Options(Model):
    """What a reset may choose."""

    cases: int = Field(default=10, ge=1, le=MAX_CASES, description="How many cases to decide. Triage always has one.")
    sanctions_list: tuple[ListEntry, ...] | None = Field(
        default=None,
        min_length=1,
        description="Your own sanctions list, in place of a generated one. Each entry needs only a name.",
        examples=[
            [
                {"name": "VARDAR, Goran", "birth_dates": ["12 Jan 1970"], "aliases": ["PETROV, Goran"]},
                {"name": "BLUE HERON SHIPPING LTD", "kind": "entity", "countries": ["Malta"]},
            ]
        ],
    )


class Action(Model):
    """A decision on the case shown, or a look-up."""

    action_type: Literal["APPROVE", "FLAG", "BLOCK", "REQUEST_INFO"] = Field(
        description="APPROVE, FLAG or BLOCK decides the case. REQUEST_INFO spends a look-up."
    )
    target_id: str | None = Field(
        default=None,
        max_length=100,
        description="By default, the account under review. Only a look-up may name another account, party or record.",
    )
    regulation_citation: str | None = Field(
        default=None, max_length=2000, description="The one rule that calls for FLAG or BLOCK, such as 31 CFR 1010.314."
    )
    evidence: list[str] | None = Field(
        default=None, max_length=500, description="Ids of the transactions or records that prove it, and no others."
    )
    rationale: str | None = Field(default=None, max_length=20_000, description="Why, in a sentence or two.")
    topic: Topic | None = Field(
        default=None,
        description=(
            "What to look up: customer_file (the default: parties, notes and cash reports), screening (a name against "
            "the sanctions list), ownership, history (linked accounts) or regulation. On expert, name only a target."
        ),
    )
    query: str | None = Field(
        default=None,
        max_length=200,
        description="For screening, one name (the target's by default). For regulation, keywords or a citation.",
    )

    @field_validator("topic", mode="before")
    @classmethod
    def _read_topic(cls, topic: Any) -> Any:
        return topic.strip().lower().replace(" ", "_") or None if isinstance(topic, str) else topic


class Lookup(Model):
    """What one look-up returned. `subject` is the id or the query that it was about."""

    topic: Topic
    subject: str
    parties: tuple[Party, ...] = ()
    notes: tuple[FileNote, ...] = ()
    cash_reports: tuple[CashReport, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    stakes: tuple[Stake, ...] = ()
    transactions: tuple[Transaction, ...] = ()
    regulations: tuple[Regulation, ...] = ()
    wire_messages: tuple[WireMessage, ...] = ()
    corrections: tuple[Correction, ...] = ()


class CaseFile(Model):
    """What a case of `expert` shows beside its transactions. A note's text is empty until it is looked up."""

    customer_id: str
    trusted_sources: tuple[str, ...] = Field(description="The most trusted is first.")
    exchange_rates: dict[str, float] = Field(description="Dollars for one unit of each currency.")
    stakes: tuple[Stake, ...]
    related_accounts: tuple[RelatedAccount, ...]
    cash_reports: tuple[CashReport, ...]
    notes: tuple[FileNote, ...]
    corrections: tuple[Correction, ...]


class Observation(Model):
    """The case that the next action decides. After the last one, `cases_left` is 0 and no record is shown."""

    task: str
    cases_left: int
    feedback: str = Field(default="", description="What became of the last action.")
    account_metadata: Account
    transactions: tuple[Transaction, ...] = ()
    bank_holidays: tuple[datetime.date, ...] = ()
    bank_policy: tuple[str, ...] = ()
    retrieved_regs: tuple[Regulation, ...] = Field(default=(), description="Rules that may or may not apply.")
    lookups: tuple[Lookup, ...] = Field(default=(), description="What the look-ups on this case returned.")
    lookups_left: int = 0
    case_file: CaseFile | None = Field(default=None, description="Only `expert` has one.")


class Request(Model):
    """A look-up as a state keeps it. A screening keeps its hits, so that a long list is searched only once."""

    topic: Topic
    subject: str
    hits: tuple[Hit, ...] = ()


class Tally(Model):
    """How the closed cases ended. `wrong_severity` is FLAG for BLOCK, or the reverse."""

    right: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    wrong_severity: int = 0
    undecided: int = 0


class State(Model):
    """The place in the queue, and what has been spent on the open case."""

    case: int = 0
    requests: tuple[Request, ...] = ()
    lookups_used: int = 0
    misdirected: int = 0
    reward: float = 0.0
    tally: Tally = Tally()


class Progress(Tally):
    """What the state route shows."""

    current_tier: str = ""
    cases_closed: int = 0
    cases_total: int = 0
