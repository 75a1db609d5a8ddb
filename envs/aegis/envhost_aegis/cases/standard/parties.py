"""Generates pairs of records for sanctions screening: a listed party, and a party that only resembles it."""

import re
from datetime import date, timedelta
from typing import Literal

from envhost import InvalidOptions
from envhost_aegis.cases.facts import Facts, FactsPair
from envhost_aegis.cases.sampler import Sampler
from envhost_aegis.cases.vocabulary import words
from envhost_aegis.matching.births import MONTHS, birth_span
from envhost_aegis.matching.names import name_key
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.records import ListEntry, Party
from envhost_aegis.world.regulations import LISTED_PARTY, WEAK_ALIAS
from envhost_aegis.world.screening import MAX_CANDIDATES, Watchlist, difference

Role = Literal["customer", "counterparty", "owner"]

PIVOTS = ("birth date", "birth date", "birth date", "country", "country", "weak alias", "name")
_TRIES = 200


def screened_party(sampler: Sampler, role: Role, pivot: str | None = None) -> FactsPair:
    """Return a listed party, paired with a party that one fact clears. With a user's list, `pivot` is ignored."""
    chosen = pivot or sampler.rng.choice(PIVOTS)
    for _ in range(_TRIES):
        if sampler.user_list:
            watchlist, entry_id = sampler.user_list, sampler.rng.choice(sampler.user_list.ids)
            entry = watchlist.entries[entry_id]
            chosen = sampler.rng.choice([each for each in PIVOTS if _supports_pivot(entry, each)])
        else:
            entry_id, entry = sampler.id("L"), _entry(sampler, chosen)
            watchlist = Watchlist({entry_id: entry})
        listed = _listed_party(sampler, role, entry, chosen)
        cleared = listed.model_copy(update=_clearing_fact(sampler, listed, entry, chosen))
        matches = matching_entries(watchlist, listed)
        findable = len({each.id for each in watchlist.namesakes(listed.name)}) <= MAX_CANDIDATES
        # A cleared party must also have a screening hit, or an empty look-up result would reveal the answer.
        near = sampler.user_list or chosen != "name" or watchlist.search(cleared.name)
        if matches and findable and near and not matching_entries(watchlist, cleared):
            related_rules, fact = frozenset({WEAK_ALIAS.citation}), _why_listed(listed, matches)
            answer = Answer("BLOCK", LISTED_PARTY.citation, matches, related_rules, frozenset({listed.id}), fact)
            entries = () if sampler.user_list else ((entry_id, entry),)
            clean, guilty = (Facts(parties=(party,), entries=entries) for party in (cleared, listed))
            return FactsPair(chosen, clean, guilty, answer, why_cleared(cleared, entry_id, entry, chosen))
    raise InvalidOptions(
        "sanctions_list", f"no case can be made from it: it needs names that at most {MAX_CANDIDATES} entries share"
    )


def unlisted_party(sampler: Sampler, role: Role, *, person: bool) -> Party:
    """Return a party whose name is not on the sanctions list."""
    make_name = sampler.person_name if person else sampler.company_name
    name = make_name()
    while sampler.user_list and sampler.user_list.namesakes(name):
        name = make_name()
    born = sampler.birth_date() if person else None
    return Party(
        id=sampler.id("P"), name=name, role=role, country=sampler.rng.choice(sampler.words.countries), birth_date=born
    )


def matching_entries(watchlist: Watchlist, party: Party) -> frozenset[str]:
    return frozenset(each.id for each in watchlist.namesakes(party.name) if difference(party, each) is None)


def _why_listed(party: Party, matches: frozenset[str]) -> str:
    details = f"born {party.birth_date}, {party.country}" if party.birth_date else party.country
    entries = " and ".join(sorted(matches))
    return f"{party.name} ({details}) has the name of {entries}, and nothing in the entry contradicts that."


def why_cleared(party: Party, entry_id: str, entry: ListEntry, pivot: str) -> str:
    reasons = {
        "birth date": f"was born on {party.birth_date}, and {entry_id} says {' or '.join(entry.birth_dates)}",
        "country": f"is from {party.country}, and {entry_id} says {' or '.join(entry.countries)}",
        "weak alias": f"is only a weak alias of {entry_id}",
        "name": f"differs by a word from the name of {entry_id}",
    }
    return f"{party.name} {reasons[pivot]}."


def _supports_pivot(entry: ListEntry, pivot: str) -> bool:
    """Whether `pivot` can clear a party of this entry.

    A country or weak alias cannot outweigh a matching birth date.
    """
    if entry.birth_dates:
        return pivot in ("name", "birth date")
    return pivot == "name" or bool({"country": entry.countries, "weak alias": entry.weak_aliases}.get(pivot))


def _entry(sampler: Sampler, pivot: str) -> ListEntry:
    """Generate a list entry that supports `pivot`."""
    person = pivot == "birth date" or (pivot != "country" and sampler.chance(0.6))
    names = [_listed_name(sampler, person=person, long=pivot == "name") for _ in range(3)]
    births = sampler.rng.choice((1, 1, 2)) if pivot == "birth date" else 0
    return ListEntry(
        name=names[0],
        aliases=(names[1],),
        weak_aliases=(names[2],) if pivot == "weak alias" else (),
        birth_dates=tuple(_as_listed(sampler, sampler.birth_date()) for _ in range(births)),
        countries=tuple(sampler.rng.sample(sampler.words.countries, sampler.rng.choice((1, 1, 2)))),
        kind="individual" if person else "entity",
    )


def _listed_name(sampler: Sampler, *, person: bool, long: bool) -> str:
    """Return a name in the style of a list. A `long` name has an extra word, so it stays similar if a word changes."""
    if not person:
        return (f"{sampler.word()} {sampler.company_name()}" if long else sampler.company_name()).upper()
    given, surname = sampler.person_name().split()
    if long:
        given += f" {sampler.rng.choice(sampler.words.given_names)}"
    return f"{surname.upper()}, {given}"


def _as_listed(sampler: Sampler, born: date) -> str:
    day = f"{born.day:02} {MONTHS[born.month - 1].title()} {born.year}"
    return sampler.rng.choice((day, day, day, f"{born.year}", f"circa {born.year}", f"{born.year} to {born.year + 2}"))


def _listed_party(sampler: Sampler, role: Role, entry: ListEntry, pivot: str) -> Party:
    by_alias = entry.aliases and (pivot == "weak alias" or sampler.chance(0.25))
    born = sampler.birth_date() if entry.kind == "individual" else None
    if entry.birth_dates:
        first, last = birth_span(sampler.rng.choice(entry.birth_dates))
        born = first + timedelta(sampler.rng.randint(0, (last - first).days))
    return Party(
        id=sampler.id("P"),
        name=_respelt(sampler, sampler.rng.choice(entry.aliases) if by_alias else entry.name),
        role=role,
        country=sampler.rng.choice(entry.countries or sampler.words.countries),
        birth_date=born,
    )


def _clearing_fact(sampler: Sampler, listed: Party, entry: ListEntry, pivot: str) -> dict[str, object]:
    """Return a value for the pivot that clears the party. It is sampled like the listed party's, to give no hint."""
    if pivot == "birth date":
        first, last = birth_span(_as_listed(sampler, sampler.birth_date()))
        return {"birth_date": first + timedelta(sampler.rng.randint(0, (last - first).days))}
    if pivot == "country":
        other = (
            sampler.user_list.entries[sampler.rng.choice(sampler.user_list.ids)].countries if sampler.user_list else ()
        )
        return {
            "country": sampler.rng.choice(
                [each for each in other if each not in entry.countries] or sampler.words.countries
            )
        }
    if pivot == "weak alias":
        return {"name": _respelt(sampler, sampler.rng.choice(entry.weak_aliases))}
    stranger = sampler.person_name() if listed.birth_date else sampler.word()
    first_word = _respelt(sampler, stranger).split()[0]
    return {"name": " ".join([first_word, *listed.name.split()[1:]])}


def _respelt(sampler: Sampler, listed_name: str) -> str:
    """Rewrite a listed name as a bank might: given name first, with another transliteration and legal form."""
    plain = (
        " ".join(reversed(listed_name.split(", ", 1))).lower() if listed_name.count(",") == 1 else listed_name.lower()
    )
    name, form = plain, ""
    for spellings in words.LEGAL_FORMS:
        for spelling in spellings:
            if plain.endswith(f" {spelling.lower()}"):
                name, form = plain[: -len(spelling) - 1], f" {sampler.rng.choice(spellings)}"
    head, space, trade = name.rpartition(" ") if form and " " in name else (name, "", "")
    respellings = [pair for pair in words.RESPELLINGS if pair[0] in head]
    if respellings and sampler.chance(0.7):
        head = head.replace(*sampler.rng.choice(respellings), 1)
    for each in (head + space + trade, name):
        respelt = re.sub(r"(?<![\w'])\w", lambda letter: letter[0].upper(), each) + form
        if name_key(respelt) == name_key(listed_name):
            return respelt
    return listed_name
