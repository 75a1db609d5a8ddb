import csv
from datetime import date

import pytest
from faker import Faker
from pydantic import ValidationError

from envhost import InvalidOptions, play
from envhost_aegis.matching.births import birth_span
from envhost_aegis.ofac import read_sdn
from envhost_aegis.world.records import ListEntry, Party
from envhost_aegis.world.screening import Watchlist, difference
from harness.tools import outside_data
from tests.aegis.desk import ENV, TASKS, Desk

SAME = [
    ("Jelena Petrović", "PETROVIC, Yelena"),
    ("Aleksei Zhukov", "Алексей Жуков"),
    ("Vardar Metals d.o.o.", "VARDAR METALS DOO"),
    ("Limited Liability Company Norvik", "NORVIK L.L.C."),
    ("Mahmoud Qasim", "KASIM, Mahmood"),
    ("Unit Twenty-One", "UNIT 21"),
    ("Solbakk AS", "Solbakk Aksjeselskap"),
    ("Polmet Sp. z o.o.", "Polmet Spółka z ograniczoną odpowiedzialnością"),
    ("Kabushiki Kaisha Hoshino", "HOSHINO K.K."),
    ("华信有限公司", "Hua Xin Co., Ltd."),
    ("张伟", "Wei Zhang"),
]
ALIKE = [
    ("Ingrid Halvorsen", "Ingird Halvorsen"),
    ("T. Okonkwo", "Tobias Okonkwo"),
    ("Pavel Brandauer", "Pavel Ivanovich Brandauer"),
    ("BlueHeron Marine", "Blue Heron Marine"),
    ("NRF", "Northern Relief Front"),
    ("A.Q. Durrani", "Abdul Qadir Durrani"),
    ("JRR Pemberton", "John Ronald Reuel Pemberton"),
    ("Marlow Bros. Mfg.", "Marlow Brothers Manufacturing"),
    ("Karim El Mansouri", "Karim Ahmed Mansuri"),
    ("Colonel Viktor Drozd", "DROZD, Viktor Petrovich"),
    ("Noureddine Cherif", "Nur al-Din Sharif"),
    ("يوسف عبد الله الحربي", "Yousef Abdullah Al Harbi"),
    ("李建华", "Jianhua Li"),
]


def watchlist(entries):
    return Watchlist({str(number): ListEntry(**entry) for number, entry in enumerate(entries)})


def found(listed, name):
    return [listed.candidate(hit) for hit in listed.search(name)]


@pytest.mark.parametrize(("query", "name"), SAME + ALIKE)
def test_a_variant_finds_its_entry_and_only_the_same_name_scores_100(query, name):
    [candidate] = found(watchlist({"name": each} for _, each in SAME + ALIKE), query)
    assert candidate.name == name
    assert (candidate.score == 100) == ((query, name) in SAME)


@pytest.mark.parametrize(
    ("query", "name"),
    [("Brian Cooper", "B R C S.A."), ("Jan van der Berg", "Piet van der Meulen"), ("Nicholas Smith", "Nicolás Maduro")],
)
def test_initials_particles_or_a_given_name_alone_make_no_candidate(query, name):
    assert not found(watchlist([{"name": name}]), query)


def test_a_syllable_that_is_also_a_legal_form_stays_in_a_name():
    [candidate] = found(watchlist([{"name": "Kim Se Young"}]), "Kim Young")
    assert candidate.score < 100


def test_a_search_gives_five_entries_at_most_each_once_and_best_first():
    entries = [{"name": f"Orlan Shipping {n}", "aliases": [f"Orlan Shiping {n}"]} for n in range(40)]
    candidates = found(watchlist(entries), "Orlan Shipping 33")
    assert len({each.id for each in candidates}) == len(candidates) == 5
    assert candidates[0].name == "Orlan Shipping 33"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, None),
        ({"name": "Goran Petrov"}, None),
        ({"birth_date": None}, None),
        ({"birth_date": date(1982, 12, 31)}, None),
        ({"birth_date": date(1983, 1, 1)}, "birth date differs"),
        ({"birth_date": date(1970, 1, 13)}, "birth date differs"),
        ({"country": "Malta"}, "country differs"),
        ({"name": "Goran Varda"}, "name differs"),
        ({"name": "The Heron"}, "weak alias only"),
    ],
)
def test_what_clears_a_candidate(change, expected):
    entry = {
        "name": "VARDAR, Goran",
        "aliases": ["PETROFF, Goran"],
        "weak_aliases": ["HERON"],
        "birth_dates": ["12 Jan 1970", "circa 1980"],
        "countries": ["Serbia", "Cyprus"],
    }
    same = Party(id="P", name="Goran Vardar", role="customer", country="Cyprus", birth_date=date(1970, 1, 12))
    party = same.model_copy(update=change)
    assert difference(party, found(watchlist([entry]), party.name)[0]) == expected


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("12 Jan 1970", "1970-01-12", "1970-01-12"),
        ("1970-01-12", "1970-01-12", "1970-01-12"),
        ("Feb 1972", "1972-02-01", "1972-02-29"),
        ("1970", "1970-01-01", "1970-12-31"),
        ("circa 1970", "1968-01-01", "1972-12-31"),
        ("circa 07 Jul 1966", "1964-01-01", "1968-12-31"),
        ("1968 to 1972", "1968-01-01", "1972-12-31"),
        ("circa 1960-1962", "1958-01-01", "1964-12-31"),
        ("01 Mar 1961 to 28 Feb 1962", "1961-03-01", "1962-02-28"),
    ],
)
def test_birth_dates_in_the_forms_of_the_list(text, first, last):
    assert birth_span(text) == (date.fromisoformat(first), date.fromisoformat(last))


def test_labelled_pairs_are_found_and_strangers_are_not():
    with outside_data("names.csv").open(encoding="utf-8") as file:
        pairs = [(row["name1"], row["name2"]) for row in csv.DictReader(file) if row["is_match"] == "true"]
    listed = watchlist([*read_sdn(outside_data("ofac")), *({"name": second} for _, second in pairs)])
    faker = Faker()
    faker.seed_instance(0)
    recalled = sum(second in [each.name for each in found(listed, first)] for first, second in pairs)
    clear = sum(not listed.search(faker.name()) for _ in range(500))
    print(f"{recalled} of {len(pairs)} partners found; {clear} of 500 strangers clear")
    assert recalled >= 0.95 * len(pairs)
    assert clear >= 0.95 * 500


def assert_fair(entries, task):
    played = [play(ENV, ENV.oracle(), task, seed=seed, options={"sanctions_list": entries}) for seed in range(2)]
    assert [each.score for each in played] == [1.0] * 2
    lookups = [lookup for each in played for step in each.outcomes for lookup in step.observation.lookups]
    shown = {candidate.name for lookup in lookups for candidate in lookup.candidates}
    assert shown <= {entry["name"] for entry in entries}
    assert shown or task in ("medium", "triage")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "entries",
    [
        [{"name": "Zorblax"}],
        [{"name": "Иван Сидоров", "birth_dates": ["1900 to 2010"]}, {"name": "山田 太郎"}, {"name": "LTD"}],
        [{"name": "A, B, C d.o.o.", "weak_aliases": ["A B C"], "countries": ["Malta"]}] * 2,
    ],
)
def test_a_small_or_odd_list_gives_fair_cases(entries, task):
    assert_fair(entries, task)


@pytest.mark.parametrize("task", ["easy", "hard"])
def test_the_published_list_gives_fair_cases(task):
    assert_fair(read_sdn(outside_data("ofac")), task)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([], "at least 1"),
        ([{"name": "?"}], r"sanctions_list\.0\.name"),
        ([{"name": "Ana", "birth_dates": ["01/02/1970"]}], "cannot read the birth date '01/02/1970'"),
        ([{"name": "Ana", "birth_dates": ["1972 to 1970"]}], "ends before it begins"),
        ([{"name": "Ana Vardar"}] * 6, "at most 5 entries share"),
    ],
)
def test_an_unusable_list_is_refused_with_the_cause(entries, message):
    with pytest.raises((ValidationError, InvalidOptions), match=message):
        Desk.of("easy", sanctions_list=entries)
