"""The records of a case, as the agent sees them, and the entries of a sanctions list."""

import datetime
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from envhost import Model
from envhost_aegis.matching.births import birth_span
from envhost_aegis.matching.names import name_key
from envhost_aegis.world.rules import Holding

_PLAIN_LETTER = re.compile("[A-Za-z0-9]")

Kind = Literal["cash_in", "cash_out", "wire_in", "transfer_in", "transfer_out", "check_in", "card"]
CASH_KINDS: tuple[Kind, Kind] = ("cash_in", "cash_out")


class Transaction(Model):
    """A movement on `account`. A transfer's `counterparty` is another account here; any other's is a name."""

    id: str
    date: datetime.date
    account: str
    kind: Kind
    amount: float
    currency: str = "USD"
    note: str = ""
    counterparty: str | None = None
    branch: str | None = None
    sender_name: str | None = None
    sender_address: str | None = None
    sender_account: str | None = None

    @property
    def cents(self) -> int:
        """The amount in whole cents."""
        return round(self.amount * 100)


class Account(Model):
    """The account under review. `tier` is the product that the customer holds, not the task."""

    target_id: str
    holder: str
    age_days: int
    tier: str


class Party(Model):
    """A person or a company, as the bank has identified them."""

    id: str
    name: str
    role: Literal["customer", "counterparty", "owner"]
    country: str
    birth_date: datetime.date | None = None


class FileNote(Model):
    """What a member of staff recorded, and the transactions that it concerns."""

    id: str
    text: str
    about: tuple[str, ...] = ()


class CashReport(Model):
    """A currency transaction report that has been filed."""

    id: str
    business_day: datetime.date


class Stake(Model):
    """The party `owner` holds `percent` of the party `company`."""

    id: str
    owner: str
    company: str
    percent: float

    @property
    def basis_points(self) -> int:
        """The stake in hundredths of a percent."""
        return round(self.percent * 100)

    @property
    def holding(self) -> Holding:
        return Holding(self.owner, self.company, self.basis_points)


class Correction(Model):
    """What `source` said on `date`: that the record `subject` should have `value` in `field`.

    With no `field`, it withdraws the correction `subject`. The bank's policy says which corrections count.
    """

    id: str
    date: datetime.date
    source: str
    subject: str
    field: str = ""
    value: str = ""


class RelatedAccount(Model):
    """Another account, which takes cash one way only, up to `daily_limit` in a business day. `holder` is a party."""

    id: str
    holder: str
    kind: Kind
    daily_limit: float


class WireMessage(Model):
    """What came with the wire `id` about its sender."""

    id: str
    sender_name: str
    sender_address: str
    sender_account: str


class Regulation(Model):
    """A rule, in this project's words."""

    citation: str
    title: str
    text: str


def _searchable(name: str) -> str:
    if not (_PLAIN_LETTER.search(name) or name_key(name)):
        raise ValueError("a name needs at least one letter or digit")
    return name


def _readable(birth_date: str) -> str:
    birth_span(birth_date)
    return birth_date


Name = Annotated[str, Field(max_length=500), AfterValidator(_searchable)]


class ListEntry(Model):
    """A party on a sanctions list. Only `name` is required."""

    name: Name
    aliases: tuple[Name, ...] = ()
    weak_aliases: tuple[Name, ...] = ()
    birth_dates: tuple[Annotated[str, AfterValidator(_readable)], ...] = Field(
        default=(), description="Such as `12 Jan 1970`, `1970-01-12`, `Jan 1970`, `circa 1970` or `1968 to 1972`."
    )
    countries: tuple[str, ...] = ()
    kind: str = Field(default="", description="Such as `individual`, `entity` or `vessel`.")
    programs: tuple[str, ...] = ()
    reference: str = Field(default="", description="The publisher's number for the record.")


class Candidate(Model):
    """A list entry with a name like the one screened. `score` (0 to 100) compares the names and nothing else."""

    id: str
    name: str
    matched_name: str
    weak_alias: bool
    score: int
    birth_dates: tuple[str, ...]
    countries: tuple[str, ...]
