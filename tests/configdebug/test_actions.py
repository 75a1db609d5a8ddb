"""GitHub Actions workflows: what is refused and why, what means the same, and what repairs a user's file."""

import pytest

from envhost_configdebug.common import cron
from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.files.reading import read
from envhost_configdebug.formats.actions import FORMAT
from tests.configdebug.workflows import ACCEPTED, DIFFERENT, REFUSED, SAME, SILENT, WORKFLOW, echo, edited
from tests.support.configdebug import findings, grade, puzzle


def meaning(text):
    return {path: fact.value for path, fact in read(FORMAT, text).facts.items()}


@pytest.mark.parametrize(("old", "new", "cause"), REFUSED + SILENT)
def test_a_fault_is_found_with_its_line_and_cause(old, new, cause):
    first = WORKFLOW[: WORKFLOW.index(old)].count("\n") + 1
    found = [each for each in findings("github-actions", edited(old, new)) if cause in each.message]
    assert found
    assert first <= found[0].line <= first + new.count("\n")
    assert found[0].silent == ((old, new, cause) in SILENT)


@pytest.mark.parametrize(("old", "new"), ACCEPTED + SAME + DIFFERENT)
def test_an_unusual_workflow_is_accepted(old, new):
    assert findings("github-actions", edited(old, new)) == []


def test_meaning_ignores_spelling_and_nothing_else():
    assert [new for old, new in SAME if meaning(edited(old, new)) != meaning(WORKFLOW)] == []
    assert [new for old, new in DIFFERENT if meaning(edited(old, new)) == meaning(WORKFLOW)] == []
    assert meaning("on: push\n") == meaning("on: [push]\n") == meaning("on:\n  push:\n") != meaning("on: fork\n")
    assert meaning("on: {push: {tags: [a, '!b']}}\n") != meaning("on: {push: {tags: ['!b', a]}}\n")


SHORT = """\
on: push
jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: make check
  ship:
    needs: verify
    runs-on: ubuntu-latest
    steps:
      - run: make dist
"""
CHECK = "      - run: make check\n"


@pytest.mark.parametrize(
    ("old", "broken", "repair", "evasion"),
    [
        ("needs: verify", "needs: checks", "needs: [verify]", ""),
        ("checkout@v4", "checkout@v2", "checkout@v5", "checkout@v5\n        if: failure()"),
        ("  verify:\n", "  verify:\n    needs: ship\n", "  verify:\n", "  verify:\n    name: a\n    env: {A: b}\n"),
        ("verify\n    runs-on: ubuntu-latest", "verify", "verify\n    runs-on: macos-15", "verify"),
        (CHECK, CHECK + "        if: github.ref = 'a'\n", CHECK + "        if: github.ref_name == 'a'\n", CHECK),
        (CHECK, CHECK + "        workdir: a\n", CHECK + "        working-directory: a\n", CHECK),
        (
            CHECK,
            "      - run: echo ${{ github.head_ref }}\n",
            "      - run: echo $BRANCH\n        env:\n          BRANCH: ${{ github.head_ref }}\n",
            "",
        ),
        (CHECK, "        run: make check\n", CHECK, ""),
    ],
)
def test_a_users_broken_file_is_solved_by_a_repair_and_not_by_an_evasion(old, broken, repair, evasion):
    task = puzzle("github-actions", broken_config=SHORT.replace(old, broken))
    assert grade(task, SHORT.replace(old, repair)) == 0.99
    assert grade(task, SHORT.replace(old, evasion)) < 0.75


def test_either_side_of_a_stale_need_may_be_repaired():
    task = puzzle("github-actions", broken_config=SHORT.replace("needs: verify", "needs: checks"))
    assert grade(task, SHORT.replace("verify", "checks")) == 0.99


@pytest.mark.parametrize("source", ["(" * 5000, "!" * 5000, "a" + ".b" * 5000, "1 == " * 4000, "a || " * 9000 + "a"])
def test_a_huge_expression_is_a_finding(source):
    [finding] = findings("github-actions", edited(*echo(source)))
    assert "deeper than 50" in finding.message or "longer than" in finding.message


def test_a_long_chain_of_needs_is_followed_to_its_cycle():
    jobs = "".join(f"  j{n}: {{needs: j{(n + 1) % 1500}, uses: ./a.yml}}\n" for n in range(1500))
    assert {"cyclic" in each.message for each in findings("github-actions", f"on: push\njobs:\n{jobs}")} == {True}


def test_a_matrix_variable_named_cron_is_no_schedule():
    text = SHORT.replace("needs: verify", "strategy:\n      matrix:\n        cron: ${{fromJSON(vars.TIMES)}}")
    assert grade(puzzle("github-actions", config=text), text) == 0.99


def test_schedules_select_the_right_times():
    assert cron.parse("10/20 1-5/2 1,15 dec *")[:4] == ((10, 30, 50), (1, 3, 5), (1, 15), (12,))
    assert [cron.parse(each).shortest_gap_minutes() for each in ("0 3 * * *", "2,58 0,23 * * *")] == [1440, 4]


def test_only_a_slip_of_the_fingers_is_taken_for_another_name():
    names = TypoIndex(["orders-v1", "app-a", "config"])
    assert [names.meant_by(word) for word in ("confg", "conffig", "cnofig")] == ["config"] * 3
    assert [names.meant_by(word) for word in ("config", "configs", "orders-v2", "app-b")] == [None] * 4
