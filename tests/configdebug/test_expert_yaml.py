"""What is particular to YAML at the `expert` level. `test_expert_json` covers what the two formats share."""

import pytest

from tests.configdebug.checked_formats import error_of
from tests.configdebug.monitoring_settings import IN_PRODUCTION, YAML, monitoring
from tests.configdebug.planned_formats import changed, oracle_repair, paid

FORMAT = monitoring("yaml")
DEPOT = "<<: *relaxed\n    address: depot"
WRONG_ANCHOR = {DEPOT: "<<: *frequent\n    address: depot"}
EDITED_ANCHOR = {"every_seconds: 240": "every_seconds: 4"}
LOST_QUOTES = {'"0769"': "769"}
CUT_OFF = {'"Follow #status"': "Follow #status"}
FOLDED = {"txt: |": "txt: >"}
OVERRIDES = {f"    address: {name}": f"    every_seconds: 240\n    address: {name}" for name in ("depot", "post")}


def test_a_file_that_meets_its_requirements_has_no_finding():
    assert error_of(FORMAT, YAML) == ""


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (WRONG_ANCHOR, IN_PRODUCTION + "depot:1 is scraped too often"),
        (EDITED_ANCHOR, IN_PRODUCTION + "depot:1 is scraped too often"),
        (CUT_OFF, IN_PRODUCTION + "customers ask where to follow an outage"),
        (FOLDED, IN_PRODUCTION + "search engines index what robots.txt should forbid"),
        (LOST_QUOTES, "config.yaml::$.remote_write.tenant_id: 769 is not of type 'string'"),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(fault, error):
    broken = changed(YAML, fault)
    assert error_of(FORMAT, broken).endswith(error)
    assert paid(FORMAT, YAML, broken, oracle_repair(FORMAT, broken)) == 0.99


@pytest.mark.parametrize(
    ("fault", "repair", "expected"),
    [
        (WRONG_ANCHOR, {DEPOT: "every_seconds: 240\n    give_up_ms: 120000\n    address: depot"}, 0.99),
        (WRONG_ANCHOR, {DEPOT: "<<: *frequent\n    every_seconds: 240\n    address: depot"}, 0.01),
        (EDITED_ANCHOR, EDITED_ANCHOR | OVERRIDES, 0.99),
        (LOST_QUOTES, {'"0769"': "'0769'"}, 0.99),
        (LOST_QUOTES, {'"0769"': '"769"'}, 0.01),
        (CUT_OFF, {'"Follow #status"': ">-\n    Follow #status"}, 0.99),
        (FOLDED, {"|\n    User-agent: *\n    Disallow: /old": r'"User-agent: *\nDisallow: /old\n"'}, 0.99),
        (FOLDED, {"txt: |": "txt: |-"}, 0.99),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(fault, repair, expected):
    assert paid(FORMAT, YAML, changed(YAML, fault), changed(YAML, repair)) == expected
