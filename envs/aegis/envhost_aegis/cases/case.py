"""A generated case, with its records and its correct answer."""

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
    """One compliance alert, including everything that is hidden from the agent.

    Attributes:
        lookups: How many look-ups the agent may make.
        pivot: The name of the fact that decides the case, such as "birth date".
        near_misses: The rules that the case almost meets, the closest first.
        file: The records that an `expert` case shows at the start.
        lookup_results: In `expert`, the result of looking up each id.
        templates: In `expert`, the names of the patterns that the case was generated from.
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
