"""What is particular to GitHub Actions workflows at the `expert` level."""

import re

import pytest

from envhost_configdebug.files.reading import MeteredReader, read
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.formats import expert_format
from envhost_configdebug.formats.actions.expert import needs
from tests.configdebug.checked_formats import error_of, messages_after_odd_attempts, paid, with_fault

CONDITION = "github.event_name == 'push' && startsWith(github.ref, 'refs/tags/v')"
FILE = """\
on:
  push:
    branches: [main]
    tags: ["v*"]
  schedule:
    - cron: "15 3 * * 2"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    outputs:
      tag: ${{ steps.git.outputs.tag }}
      day: ${{ steps.clock.outputs.day }}
    defaults:
      run:
        working-directory: app
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - name: Describe
        id: git
        run: echo "tag=$(git describe --tags)" >> "$GITHUB_OUTPUT"
      - id: clock
        run: echo "day=$(date +%F)" >> $GITHUB_OUTPUT
      - uses: actions/upload-artifact@v4
        with: {name: bundle, path: app/dist}
  test:
    runs-on: ubuntu-latest
    services:
      db:
        image: postgres:17
        ports: ["15432:5432"]
    steps:
      - id: cache
        uses: actions/cache@v4
        with: {path: node_modules, key: modules}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: npm ci
      - run: npm test -- --db localhost:15432
      - uses: actions/upload-artifact@v4
        with: {name: coverage, path: coverage}
  ship:
    needs: [build, test]
    if: github.event_name == 'push' && startsWith(github.ref, 'refs/tags/v')
    runs-on: ubuntu-latest
    environment: live
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: bundle
      - name: Release
        run: gh release create ${{ needs.build.outputs.tag }} --notes ${{ needs.build.outputs.day }}
      - name: Tell
        continue-on-error: true
        run: ./tell.sh ${{ secrets.CHAT }}
"""
FORMAT = expert_format("github-actions").with_requirements(
    {
        needs.GATE.format("ship"): "test",
        needs.ARTIFACT.format("ship"): "build",
        needs.SECRET.format("ship"): "CHAT",
        needs.ENVIRONMENT.format("ship"): "live",
        needs.RUNS.format("ship"): needs.TAGS,
        needs.FOLDER.format("build"): "app",
        needs.TIME.format("build"): "1 h 30 min",
        needs.SCHEDULE: "Tuesdays at 03:15 UTC",
        needs.IGNORED_FAILURE: "Tell",
    }
)


def changed(old, new, text=FILE):
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("[build, test]", "[test]", 'workflow.yml:58: property "build" is not defined in object type {test}'),
        ("      tag: ${{ steps.git.outputs.tag }}\n", "", 'property "tag" is not defined in object type {day}'),
        ("needs.build.outputs.tag", "steps.git.outputs.tag", 'property "git" is not defined in object type {}'),
        ("  test:\n", "  test:\n    needs: ship\n", "workflow.yml:31: cyclic dependencies"),
        ("[build, test]", "[build]", 'Job "ship" started too early'),
        ("  name: bundle", "  name: coverage", 'Job "ship" failed: the files that it works on are not there'),
        ("secrets.CHAT", "secrets.MAIL", 'Job "ship" passed, with an error in "Tell": HTTP 401'),
        ("environment: live", "environment: trial", 'Job "ship" asked the wrong people to approve it'),
        ("directory: app", "directory: docs", 'Job "build" failed: No such file or directory'),
        ("contents: write", "contents: read", 'Job "ship" failed in "Release": HTTP 403'),
        ("minutes: 90", "minutes: 5400", 'Job "build" hung'),
        ("15 3 * * 2", "3 15 * * 2", "scheduled run did not start on time"),
        ("steps.git.outputs", "steps.clock.outputs", 'Job "ship" failed: a command was given an empty "tag"'),
        ('"$GITHUB_OUTPUT"', '"$GITHUB_ENV"', 'Job "ship" failed: a command was given an empty "tag"'),
        (" && ", " || ", 'Job "ship" ran in a push run of refs/heads/main'),
        ("refs/tags/", "refs/heads/", 'Job "ship" was skipped in a push run of refs/tags/v2.4.1'),
        ("!= 'true'", "== 'true'", 'Job "test" failed after its lock file changed'),
        ("15432:5432", "5432:15432", 'Job "test" failed: connect ECONNREFUSED 127.0.0.1:15432'),
        ("depth: 0", "depth: 1", "No names found, cannot describe anything"),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(right, wrong, error):
    broken = changed(right, wrong)
    assert error in error_of(FORMAT, broken)
    repaired = repair_steps(MeteredReader(FORMAT), read(FORMAT, broken), {})[-1]
    assert repaired.findings == []
    assert repaired.facts == read(FORMAT, FILE).facts


def test_an_ignored_failure_hides_the_fault_that_it_was_added_for():
    task = with_fault(FORMAT, FILE, "masked-failure")
    assert error_of(FORMAT, task.broken.text).startswith('Job "ship" passed')
    half = task.broken.text.replace("continue-on-error: true", "continue-on-error: false", 1)
    assert error_of(FORMAT, half).startswith('Job "ship" failed in "Release"')
    assert paid(task, half) == 0.01
    assert paid(task, changed("      contents: read", "      contents: write", half)) == 0.99


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("${{ startsWith(github.ref, 'refs/tags/') && github.event_name == 'push' }}", 0.99),
        ("github.event_name == 'push' && github.ref_type == 'tag'", 0.99),
        ("success() && github.ref_type == 'tag' && !(github.event_name == 'workflow_dispatch')", 0.99),
        ("startsWith(github.ref, 'refs/tags/v')", 0.01),
        ("github.event_name == 'push' && github.ref_name == 'v2.4.1'", 0.01),
        (f"always() && {CONDITION}", 0.01),
    ],
)
def test_any_condition_is_paid_that_lets_exactly_the_required_runs_through(condition, expected):
    assert paid(with_fault(FORMAT, FILE, "wrong-condition"), changed(CONDITION, condition)) == expected


@pytest.mark.parametrize(
    ("kind", "original", "other", "expected"),
    [
        ("dropped-gate", r"\[build, test\]", "\n      - test\n      - build", 0.99),
        ("cron-fields", r"15 3 \* \* 2", "15 03 * * TUE", 0.99),
        ("reversed-ports", "15432", "5432", 0.99),
        ("reversed-ports", "15432:", "5432:", 0.01),
        ("inverted-cache-test", r"(steps\.cache.*)", r"${{ \1 }}", 0.99),
        ("read-only-token", "permissions:\n      contents: write", "permissions: write-all", 0.01),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(kind, original, other, expected):
    repaired = re.sub(original, other, FILE)
    assert repaired != FILE
    assert paid(with_fault(FORMAT, FILE, kind), repaired) == expected


def test_a_value_that_was_written_to_the_environment_may_be_read_from_there():
    task = with_fault(FORMAT, FILE, "written-to-env")
    name = re.search(r'"(\w+)=.*GITHUB_ENV', task.broken.text)[1]
    assert paid(task, re.sub(rf"steps\.\w+\.outputs\.{name}", f"env.{name}", task.broken.text)) == 0.99


def test_odd_attempts_raise_nothing_and_get_no_suggestion():
    messages = messages_after_odd_attempts("github-actions", range(10))
    assert len(messages) > 50
    assert [each for each in messages if re.search("did you mean|quote it", each)] == []
