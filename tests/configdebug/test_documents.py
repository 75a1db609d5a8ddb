"""The YAML and JSON readers, the writer and the edits, against PyYAML and the standard library."""

import json
import random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from envhost_configdebug.common.base import ParseError
from envhost_configdebug.common.text import apply
from envhost_configdebug.documents.syntax import edits, json_reader, writer, yaml_reader
from envhost_configdebug.documents.syntax.nodes import written
from tests.support.configdebug import findings, grade, puzzle

STRINGS = st.text("ab :#-'\"\n\\{[,é🙂10.", max_size=6) | st.sampled_from(["yes", "null", "3.10", "22:22", "1e3", "~"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(STRINGS, inner, max_size=3),
)
ANCHORS = """\
défauts: &defaults
  retries: 3
  zone: "nord 🙂"
first:
  <<: *defaults
  retries: 5
second: *defaults
"""


@given(st.dictionaries(STRINGS, DATA, min_size=1), st.integers(0, 99))
def test_what_is_written_is_read_back_the_same(data, seed):
    for text in writer.rewritten([data], random.Random(seed)):
        assert yaml_reader.load(text).value == yaml.safe_load(text) == data


@pytest.mark.parametrize("text", ["22:22", "1:1.", "0:10.5", "+1:10", "1_0:10"])
def test_what_yaml_1_1_reads_in_base_60_is_written_in_quotes(text):
    assert yaml.safe_load(writer.dump([text])) == [text]


@given(DATA, st.sampled_from([None, 2]))
def test_json_is_read_as_the_standard_library_reads_it(data, indent):
    text = json.dumps(data, indent=indent)
    root = json_reader.load(text)
    assert root.value == data
    assert all(json.loads(edits.source(text, node)) == node.value for _, node, _ in written(root))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('{\n"a": NaN}', 2, "Expecting value"),
        ('{"a": 1,\n"a": 2}', 2, "Duplicate key"),
        ('{"a": 1,\n}', 1, "trailing comma"),
        ('{"a": 1\n"b": 2}', 1, "Expecting ','"),
        ("[01]", 1, "Expecting value"),
        ("[1]\n[2]", 2, "Extra data"),
    ],
)
def test_json_is_strict(text, line, cause):
    with pytest.raises(ParseError, match=cause) as refusal:
        json_reader.load(text)
    assert refusal.value.finding.line == line


@pytest.mark.parametrize(("text", "cause"), [("a:\n\tb: 1\n", "a tab"), ("a:\xa01\nb: 2\n", "no-break space")])
def test_a_cause_that_cannot_be_seen_is_named(text, cause):
    assert cause in findings("yaml", text)[0].message


def test_scalars_have_the_types_of_yaml_1_2():
    text = "[on, no, 22:22, 2024-01-01, 1e3, 0o17, 0x1f, ~, '1', !!str 2]"
    assert yaml_reader.load(text).value == ["on", "no", "22:22", "2024-01-01", 1000.0, 15, 31, None, "1", "2"]
    assert yaml_reader.load("[on, no]", old_booleans=True).value == [True, False]


def test_anchors_and_merge_keys_are_resolved_and_edited_where_they_are_written():
    root = yaml_reader.load(ANCHORS)
    assert root.value == yaml.safe_load(ANCHORS)
    assert [edits.source(ANCHORS, node) for _, node, _ in written(root) if node.is_scalar] == ["3", '"nord 🙂"', "5"]


def test_a_file_with_anchors_may_come_back_expanded():
    task = puzzle("yaml", config=ANCHORS)
    assert grade(task, json.dumps(yaml.safe_load(ANCHORS), ensure_ascii=False)) == 0.99


def test_types_and_tags_are_part_of_the_meaning():
    valid = "a: 1\nb: !Ref bucket\nc: true\nd: x\n"
    task = puzzle("yaml", config=valid)
    assert grade(task, valid) == 0.99
    assert all(grade(task, valid.replace(*change)) < 0.7 for change in (("!Ref ", ""), ("true", "1"), ("1", "'1'")))


@pytest.mark.parametrize(
    "text", ["l:\n- a: 1  # one\n  b: [x, y]\n- c: {d: 2, e: 3}\n  f: |\n    z\n", '{"a": [1, 2], "b": 3}\n']
)
def test_deleting_and_adding_change_only_their_own_entry(text):
    for route, node, parent in written(yaml_reader.load(text)):
        expected = yaml_reader.load(text)
        del expected.at(route[:-1]).value[route[-1]]
        after = yaml_reader.load(apply(text, [edits.delete(text, node, parent)]))
        assert after.value == (expected.value or None)
        if parent.fields:
            after = yaml_reader.load(apply(text, [edits.add_entry(text, parent, "new", "7")]))
            assert after.at(route[:-1]).value == parent.value | {"new": 7}


def test_a_schemas_finding_has_the_line_of_its_cause():
    text = "version: 2\nupdates:\n  - package-ecosystem: pip\n    directory: /\n    schedule:\n      interval: dayly\n"
    (finding,) = findings("yaml", text, "dependabot")
    assert (finding.line, finding.message.partition(":")[0]) == (6, "updates[0].schedule.interval")
    (finding,) = findings("yaml", "a: 1\n007:\n  b: x\n", {"additionalProperties": {"properties": {"b": False}}})
    assert finding.line == 3
