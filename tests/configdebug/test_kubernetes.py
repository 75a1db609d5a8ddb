"""Kubernetes manifests: what is refused and why, what means the same, and what repairs a user's file."""

import json
import random

import pytest

from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.files.reading import read
from envhost_configdebug.formats.kubernetes import FORMAT
from envhost_configdebug.generation.injection import inject
from tests.configdebug.manifests import ACCEPTED, CUSTOM, DIFFERENT, MANIFEST, REFUSED, SAME, SILENT, edited
from tests.support.configdebug import findings, grade, puzzle


def meaning(text):
    return {path: fact.value for path, fact in read(FORMAT, text).facts.items()}


@pytest.mark.parametrize(("old", "new", "cause"), REFUSED + SILENT)
def test_a_fault_is_found_with_its_line_and_cause(old, new, cause):
    first = MANIFEST[: MANIFEST.index(old)].count("\n") + 1
    found = [each for each in findings("kubernetes", edited(old, new)) if cause in each.message]
    assert found
    assert first <= found[0].line <= first + new.count("\n")
    assert found[0].silent == ((old, new, cause) in SILENT)


@pytest.mark.parametrize(("old", "new"), ACCEPTED + SAME + DIFFERENT)
def test_an_unusual_manifest_is_accepted(old, new):
    assert findings("kubernetes", edited(old, new)) == []


def test_meaning_ignores_spelling_and_nothing_else():
    assert [new for old, new in SAME if meaning(edited(old, new)) != meaning(MANIFEST)] == []
    assert [new for old, new in DIFFERENT if meaning(edited(old, new)) == meaning(MANIFEST)] == []
    objects = [each.value for each in load_all(MANIFEST)]
    assert meaning(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects[::-1]})) == meaning(MANIFEST)
    assert meaning(f"{MANIFEST}---\n{MANIFEST}") != meaning(MANIFEST)


def test_the_order_of_variables_counts_only_where_one_expands_another():
    def ordered(value, direction):
        variables = [{"name": "A", "value": "1"}, {"name": "B", "value": value}][::direction]
        return meaning(json.dumps({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"env": variables}]}}))

    assert ordered("2", 1) == ordered("2", -1)
    assert ordered("$(A)", 1) != ordered("$(A)", -1)


def test_a_kind_without_a_schema_has_only_its_metadata_checked():
    assert findings("kubernetes", CUSTOM + "metadata: {name: a}\nspec: {anything: [1, {goes: true}]}\n") == []
    [finding] = findings("kubernetes", CUSTOM + "metadata:\n  name: a\n  label: {a: b}\n")
    assert (finding.line, 'unknown field "label"' in finding.message) == (5, True)
    assert findings("kubernetes", CUSTOM + "metadata: {name: Not_Valid}\n")


SHORT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-web
spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: web
          image: shop:1.2
          env:
            - name: PORT
              value: "80"
          volumeMounts:
            - name: cache
              mountPath: /cache
      volumes:
        - name: cache
          emptyDir: {}
"""
SELECTOR = "  selector:\n    matchLabels:\n      app: shop\n"
VOLUMES = "      volumes:\n        - name: cache\n          emptyDir: {}\n"


@pytest.mark.parametrize(
    ("old", "broken", "repair", "evasion"),
    [
        ("shop-web", "Shop_Web", "shop-web", "shop-web\n  namespace: other\n  finalizers: [a/b]"),
        ('value: "80"', "value: 80", "value: '80'", ""),
        (
            "          image: shop:1.2\n",
            "",
            "          image: shop:2\n",
            "          image: shop:2\n          tty: true\n",
        ),
        (SELECTOR, "", SELECTOR, SELECTOR + "  paused: true\n  replicas: 0\n  minReadySeconds: 1\n"),
        (VOLUMES, "", VOLUMES, VOLUMES + "      hostNetwork: true\n"),
        (VOLUMES, VOLUMES.replace("cache", "scratch"), VOLUMES, ""),
        ("apps/v1", "extensions/v1beta1", "apps/v1", "example.com/v1"),
        ("env:", "environment:", "env:", "environment:"),
    ],
)
def test_a_users_broken_file_is_solved_by_a_repair_and_not_by_an_evasion(old, broken, repair, evasion):
    task = puzzle("kubernetes", broken_config=SHORT.replace(old, broken))
    assert grade(task, SHORT.replace(old, repair)) == 0.99
    assert grade(task, SHORT.replace(old, evasion)) < 0.75


def test_either_side_of_a_mismatch_may_be_repaired():
    task = puzzle("kubernetes", broken_config=SHORT.replace("app: shop", "app: store", 1))
    assert grade(task, SHORT) == grade(task, SHORT.replace("app: shop", "app: store")) == 0.99
    task = puzzle("kubernetes", broken_config=SHORT.replace("name: cache", "name: scratch", 1))
    assert grade(task, SHORT) == grade(task, SHORT.replace("name: cache", "name: scratch")) == 0.99


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nkind: List\nitems:\n- " + SHORT.replace("\n", "\n  ").rstrip() + "\n",
        SHORT.replace("matchLabels:", "matchLabels: &pods").replace(
            "labels:\n        app: shop", "labels: {<<: *pods}"
        ),
        CUSTOM + "metadata:\n  name: a-widget\nspec:\n  size: 3\n",
    ],
)
def test_a_list_anchors_or_a_custom_kind_take_every_kind_of_fault(text):
    valid = read(FORMAT, text)
    tasks = [inject(FORMAT, valid, random.Random(0), "easy", [kind]) for kind in FORMAT.fault_kinds]
    assert {grade(task, text) for task in tasks if task} == {0.99}
