"""A finished case: its records, what the agent gets with it, and its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from envhost_aegis.cases.facts import Facts, NearMiss
from envhost_aegis.models import CaseFile, Lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import Account, Party, Regulation
from envhost_aegis.world.screening import Watchlist


@dataclass(frozen=True, slots=True)
class Case:
    """All that there is to know about one alert.

    `near_misses` are the rules that it only just fails to meet, the nearest first. A case of `expert` opens with its
    `file`, and `sealed` holds what the look-up of each id returns. `templates` names the patterns that it was
    drawn from.
    """

    account: Account
    customer: Party
    facts: Facts
    holidays: tuple[date, ...]
    regulations: tuple[Regulation, ...]
    policy: tuple[str, ...]
    lookups: int
    watchlist: Watchlist
    answer: Answer
    pivot: str
    near_misses: tuple[NearMiss, ...]
    file: CaseFile | None = None
    lookup_results: Mapping[str, Lookup] = field(default_factory=dict)
    templates: frozenset[str] = frozenset()
