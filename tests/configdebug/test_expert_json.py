"""JSON at the `expert` level, and what it shares with YAML: the systems, their rules and their messages."""

import json
import random

import pytest

from envhost_configdebug.common.base import Sample
from envhost_configdebug.common.text import apply
from envhost_configdebug.documents.expert.systems import SYSTEMS
from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.files.reading import read
from tests.configdebug.checked_formats import error_of, mutated
from tests.configdebug.monitoring_settings import IN_PRODUCTION, YAML, drawn, monitoring
from tests.configdebug.planned_formats import changed, every_fault, oracle_repair, paid

FILE = json.dumps({key: value for key, value in load_all(YAML)[0].value.items() if key != "x-defaults"}) + "\n"
FORMAT = monitoring("json")
REFUSED = "Schema validation errors were encountered.\n  config.json::$."
SHOWS = '["till", "finder", "post"]'
ON_CALL, THE_REST = '{"when": "level=page", "send_to": "pager"}', '{"when": "any", "send_to": "queue"}'
MUTED = {'"samples": 12, "muted": false': '"samples": 1, "muted": true'}

each_system = pytest.mark.parametrize("title", SYSTEMS)
each_format = pytest.mark.parametrize("file_type", ["json", "yaml"])


def test_a_file_that_meets_its_requirements_has_no_finding():
    assert error_of(FORMAT, FILE) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        (
            ', "password_path": "/vault/shop"',
            "",
            REFUSED + "remote_write: 'password_path' is a dependency of 'username'",
        ),
        (
            '"/pager", "via": "webhook"',
            '"/pager", "via": "sms"',
            REFUSED + "receivers.pager: 'phone' is a required property",
        ),
        ("0.05", "5", REFUSED + "alerts.Till.warn_above: 5 is greater than the maximum of 1"),
        ('"post"]', '"till"]', REFUSED + "status_page.shows: ['till', 'finder', 'till'] has non-unique elements"),
        ("504", "21", IN_PRODUCTION + "graphs end sooner than agreed"),
        ("126", "18", IN_PRODUCTION + "compaction failed: no space left on device"),
        ("22:30", "05:30", IN_PRODUCTION + "queries slow down at the wrong hour each day"),
        ("metrics.prod", "metrics.staging", IN_PRODUCTION + "the long-term graphs have no new samples"),
        ('"target": "till"', '"target": "post"', IN_PRODUCTION + "the query for till_ratio returns no data"),
        ('"samples": 8', '"samples": 32', IN_PRODUCTION + "Depot fired long after customers noticed"),
        (', "post"]', "]", IN_PRODUCTION + "customers miss a service on the status page"),
        ('"post"]', '"post", "depot"]', IN_PRODUCTION + "the status page shows an internal service"),
        (
            f"{ON_CALL}, {THE_REST}",
            f"{THE_REST}, {ON_CALL}",
            IN_PRODUCTION + "one receiver gets alerts that are another's, which gets none",
        ),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(right, wrong, error):
    broken = changed(FILE, {right: wrong})
    assert error_of(FORMAT, broken) == error
    assert json.loads(oracle_repair(FORMAT, broken)) == json.loads(FILE)


def test_a_workaround_hides_the_fault_that_it_was_made_for():
    broken = changed(FILE, MUTED)
    assert error_of(FORMAT, broken) == IN_PRODUCTION + "the checkout failed all night, and no alert came"
    half = changed(broken, {"true": "false"})
    assert error_of(FORMAT, half) == IN_PRODUCTION + "Till fires on every blip"
    assert paid(FORMAT, FILE, broken, half) == 0.01


def test_a_file_without_an_entry_that_the_requirements_name_does_not_pass():
    assert "is gone from scrape_targets" in error_of(FORMAT, changed(FILE, {"depot:1": "elsewhere:1"}))


@pytest.mark.parametrize(
    ("fault", "repair", "expected"),
    [
        ({SHOWS: '["finder", "post"]'}, {SHOWS: '["finder", "post", "till"]'}, 0.99),
        ({SHOWS: '["finder", "post"]'}, {SHOWS: '["finder", "post", "till", "depot"]'}, 0.01),
        ({"0.2,": "0.8,"}, {"0.2,": "0.20,"}, 0.99),
        ({"126": "84"}, {"126": "84", '_day": 6': '_day": 4'}, 0.01),
        (
            {'"/pager", "via": "webhook"': '"/pager", "via": "sms"'},
            {'"/pager", "via": "webhook"': '"/pager", "via": "sms", "phone": "1"'},
            0.01,
        ),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(fault, repair, expected):
    assert paid(FORMAT, FILE, changed(FILE, fault), changed(FILE, repair)) == expected


@pytest.mark.slow
@each_format
@each_system
def test_every_fault_shows_and_the_requirements_lead_back_to_the_file(file_type, title):
    text, format = drawn(file_type, title)
    valid = {path: fact.value for path, fact in read(format, text).facts.items()}
    for kind, fault in every_fault(format, text):
        broken = apply(text, fault.edits)
        assert error_of(format, broken), (kind.name, fault)
        repaired = read(format, oracle_repair(format, broken))
        assert {path: fact.value for path, fact in repaired.facts.items()} == valid, (kind.name, fault)


@pytest.mark.slow
@each_format
def test_a_refusal_is_in_the_words_of_check_jsonschema(file_type):
    text, format = drawn(file_type, "monitoring server")
    broken = [apply(text, fault.edits) for kind, fault in every_fault(format, text) if not kind.harm]
    verdicts = format.judge([Sample(each, schema=format.schema.schema) for each in broken], {})
    assert len(broken) > 10
    for each, verdict in zip(broken, verdicts, strict=True):
        assert error_of(format, each).splitlines()[1].strip() in verdict.message


@pytest.mark.slow
@each_format
@each_system
def test_odd_attempts_raise_nothing(file_type, title):
    text, format = drawn(file_type, title)
    rng = random.Random(0)
    attempts = [mutated(text, rng) for _ in range(20)]
    assert len({error_of(format, each) for each in attempts}) > 5
    assert any(oracle_repair(format, each) != each for each in attempts)
