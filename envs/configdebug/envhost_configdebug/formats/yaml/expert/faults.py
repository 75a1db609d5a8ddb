"""The faults of meaning that only YAML allows, and their repairs."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.expert.faults import HARMS, Settings, is_merged
from envhost_configdebug.documents.expert.format import ANCHORS
from envhost_configdebug.documents.expert.rules import Rule
from envhost_configdebug.documents.syntax.edits import set_source
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.yaml.expert.writing import write_value

_MERGE = re.compile(r"<<: \*([\w-]+)")


def repairs(text: str, root: Node, rule: Rule) -> Iterator[Sequence[Edit]]:
    """Restores a folded block.

    For a merged setting, merges an anchor with the correct value, or corrects the anchor.
    """
    node, parent = root.at(rule.route), root.at(rule.route[:-1])
    if node.style == ">":
        yield [Edit(node.start, node.start + 1, "|")]
    if is_merged(node, parent):
        for merge in _MERGE.finditer(text, parent.start, parent.end):
            fitting = (name for name, anchor in root[ANCHORS].fields.items() if rule.holds(anchor[rule.route[-1]]))
            yield from ([Edit(*merge.span(1), name)] for name in fitting)
        yield [set_source(node, write_value(rule.right))]


def _ruled(tree: Settings) -> Iterator[Node]:
    return (tree.roots[0].at(rule.route) for rule in tree.rules)


def _wrong_anchor(text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    anchors = tree.roots[0][ANCHORS].fields if tree.rules else {}
    for merge in _MERGE.finditer(text):
        for name, anchor in anchors.items():
            if name != merge[1] and anchor.fields.keys() == anchors[merge[1]].fields.keys():
                yield Fault([Edit(*merge.span(1), name)])


def _edited_anchor(text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    for kind, changes in tree.mistakes:
        (route, wrong), *others = changes.items()
        node = tree.roots[0].at(route)
        if HARMS[kind] and not others and is_merged(node, tree.roots[0].at(route[:-1])):
            yield Fault([set_source(node, write_value(wrong))])


def _lost_quotes(text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    """Rewrites a string as a number, as some tools do: `"1.10"` becomes 1.1, and `"0042"` becomes 42."""
    for node in _ruled(tree):
        if node.style == '"' and re.fullmatch(r"\d+(\.\d+)?", node.raw):
            yield Fault([set_source(node, str(float(node.raw) if "." in node.raw else int(node.raw)))])


def _folded_block(text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    for at in (node.start for node in _ruled(tree) if node.style == "|"):
        yield Fault([Edit(at, at + 1, ">")], alternatives=[[Edit(at, at + 1, "|-")]])


def _value_as_comment(text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    return (Fault([set_source(node, node.raw)]) for node in _ruled(tree) if node.style == '"' and " #" in node.raw)


KINDS: list[FaultKind[Any]] = [
    FaultKind("lost-quotes", "expert", _lost_quotes),
    FaultKind("wrong-anchor", "expert", _wrong_anchor, "A section merges the defaults of another class of section."),
    FaultKind("edited-anchor", "expert", _edited_anchor, "Every section that merges the anchor misbehaves."),
    FaultKind("folded-block", "expert", _folded_block, "Lines that must stay apart are joined into one."),
    FaultKind("value-as-comment", "expert", _value_as_comment, "A string is cut off at its ` #`."),
]
