"""Files past the limits are turned away, and nothing that a file names is opened."""

import gc
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from envhost import InvalidOptions
from envhost_configdebug.models import Action
from harness.tools import ROOT
from tests.support.configdebug import ENV, FORMATS, each_format, findings, puzzle

YAML_TYPES = ("yaml", "compose", "kubernetes", "github-actions")
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
PAST_LIMITS = {
    "flow": ("[" * 100_000, "100 levels"),
    "block": ("".join(" " * depth + "a:\n" for depth in range(150)), "100 levels"),
    "deep by alias": ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(120)), "100 levels"),
    "aliases": (ALIASES, "aliases expand"),
    "merges": (
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
        "aliases",
    ),
    "long string": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 5000}]\n", "aliases expand"),
}
BOUNDED = [("json", "flow"), *((name, case) for name in YAML_TYPES for case in PAST_LIMITS)]


def attempt(file_type, text):
    scenario = (puzzle(file_type, difficulty="easy"),)
    return ENV.step(scenario, ENV.reset(scenario)[0], Action(fixed_config=text))[1]


@each_format
def test_a_file_past_256_kib_is_turned_away(file_type):
    outcome = attempt(file_type, FORMATS[file_type].minimal + "é" * 140_000)
    assert outcome.metadata["grade"] == 0.01
    assert "larger than 256 KiB" in outcome.observation.error_message


@pytest.mark.parametrize(("file_type", "case"), BOUNDED)
def test_depth_and_alias_expansion_are_bounded(file_type, case):
    text, cause = PAST_LIMITS[case]
    outcome = attempt(file_type, text)
    assert outcome.metadata["grade"] == 0.01
    assert cause in outcome.observation.error_message


@pytest.mark.parametrize("file_type", ["json", "yaml"])
def test_a_hundred_levels_are_allowed(file_type):
    assert findings(file_type, "[" * 100 + "1" + "]" * 100) == []
    assert "100 levels" in findings(file_type, "[" * 101 + "]" * 101)[0].message


def turn_all_away_within(spare_bytes):
    """Caps this process's memory for good, so it is for a child process."""
    cases = [(name, "é" * 4_000_000, "larger than 256 KiB") for name in FORMATS]
    cases += [(name, *PAST_LIMITS[case]) for name, case in BOUNDED]
    for name in FORMATS:
        attempt(name, "")  # loads the format's tables
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + spare_bytes
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    with pytest.raises(MemoryError):
        bytearray(4 * spare_bytes)
    for name, text, cause in cases:
        assert cause in attempt(name, text).observation.error_message, (name, cause)


def test_they_are_turned_away_under_a_cap_on_memory():
    script = "from tests.configdebug.test_limits import turn_all_away_within; turn_all_away_within(64 << 20)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_the_collector_rests_while_a_large_file_is_read_and_only_then(monkeypatch):
    running = []
    monkeypatch.setattr(type(FORMATS["json"]), "validate", lambda *_: running.append(gc.isenabled()) or [])
    for text in ("[1]", f"[{'1, ' * 10_000}1]", "[" * 100_000):
        findings("json", text)
    assert (running, gc.isenabled()) == ([True, False], True)


@pytest.fixture
def pipe(tmp_path):
    """A path that blocks whoever opens it, so that the test's time limit catches a reader."""
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.mark.timeout(60)
def test_no_include_or_env_file_is_opened(pipe):
    text = f"include: [{pipe}]\nservices:\n  web:\n    env_file: {pipe}\n    extends: {{file: {pipe}, service: a}}\n"
    assert findings("compose", text) == []
    assert findings("json", f'{{"$ref": "file://{pipe}", "$schema": "file://{pipe}"}}') == []


@pytest.mark.timeout(60)
@pytest.mark.parametrize("key", ["$ref", "$dynamicRef", "$schema"])
def test_no_reference_in_a_schema_is_followed(key, pipe):
    with pytest.raises(InvalidOptions, match="schema"):
        puzzle("json", config='{"a": 1}', schema={key: f"file://{pipe}"})


def test_a_yaml_tag_constructs_nothing(tmp_path):
    assert findings("yaml", f"a: !!python/object/apply:os.mkdir [{tmp_path}/made]\n") == []
    assert list(tmp_path.iterdir()) == []
