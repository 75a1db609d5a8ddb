"""Checks each value against its shape, and reports YAML features that GitHub does not support."""

import re
from collections.abc import Iterator

import yaml

from envhost_configdebug.common.base import Finding
from envhost_configdebug.common.text import Lines
from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.syntax.shapes import ANYTHING, EVENTS, Shape
from envhost_configdebug.formats.actions.syntax.workflow import Problem, Site, is_one_expression, takes
from envhost_configdebug.formats.actions.validation.typecheck import listing

_EXPECTED = {"bool": ("boolean", (bool,)), "number": ("number", (int, float))}


def problems(site: Site) -> Iterator[Problem]:
    node, shape = site.node, site.shape
    if shape is None:
        yield _unknown_key(site)
    elif node.is_scalar:
        if shape is not ANYTHING and (problem := _scalar_problem(site, shape)):
            yield problem
    elif not takes(shape, node):
        found = "sequence" if isinstance(node.value, list) else "mapping"
        yield _wrong_type(site, shape, f"{found} node")
    else:
        if not (node.value or shape.may_be_empty or shape.required):
            yield Problem(node, f"{_name(site)} section should not be empty", code="empty")
        if isinstance(node.value, dict):
            yield from (missing(node, key, f"{_name(site)} section") for key in shape.required if not node[key])
        if shape.values:
            yield from duplicates([child.head for child in node.fields.values()], f"{_name(site)} section")


def missing(owner: Node, key: str, where: str) -> Problem:
    return Problem(owner, f'"{key}" is missing in {where}', code="required", expected=key)


def duplicates(names: list[Node], where: str, rule: str = "syntax-check") -> Iterator[Problem]:
    seen: dict[str, Node] = {}
    for name in names:
        if first := seen.get(name.raw.lower()):
            message = f"{quoted(name)} is duplicated in {where}. note that case is ignored"
            yield Problem(name, message, rule, "duplicate", clashes_with=first)
        seen.setdefault(name.raw.lower(), name)


def quoted(node: Node) -> str:
    return '"' + node.raw[:80].replace("\n", "\\n") + '"'


def _name(site: Site) -> str:
    return '"' + next((step[:80] for step in reversed(site.route) if isinstance(step, str)), "workflow") + '"'


def _unknown_key(site: Site) -> Problem:
    key, known = quoted(site.node.head), list(site.around.keys)
    if meant := TypoIndex(site.around.newer_keys).meant_by(site.node.head.raw):
        known.append(meant)
    section = _name(site._replace(route=site.route[:-1]))
    message = f"unexpected key {key} for {section} section. expected {'one of ' + listing(known) if known else 'none'}"
    if site.around.keys is EVENTS:
        return Problem(site.node, f"unknown Webhook event {key}", "events", "unknown-key", known)
    return Problem(site.node, message, code="unknown-key", expected=known)


def _scalar_problem(site: Site, shape: Shape) -> Problem | None:
    node = site.node
    if not shape.scalar:
        if node.value is not None:
            return _wrong_type(site, shape, f"the scalar {quoted(node)}")
        if shape.may_be_empty and not shape.items:
            return None
        return Problem(node, f"{_name(site)} section should not be empty", code="empty")
    if not node.raw and (shape.choices or not shape.may_be_empty):
        return Problem(node, f"{_name(site)} should not be empty", code="empty")
    if shape.choices and node.raw not in shape.choices + shape.newer_choices:
        message = f"invalid value {quoted(node)} for {_name(site)}. available values are {listing(shape.choices)}"
        return Problem(node, message, code="enum", expected=shape.choices)
    if shape.scalar in ("string", "condition", "any") or is_one_expression(node):
        return None
    if type(node.value) not in _EXPECTED.get(shape.scalar, ("", ()))[1]:
        return _wrong_type(site, shape, f"plain text node {quoted(node)}")
    if shape.scalar == "number" and (not node.value > 0 or (site.route[-1] == "max-parallel" and "." in node.raw)):
        return Problem(node, f"value at {_name(site)} must be a whole number greater than zero: {node.raw}")
    return None


def _wrong_type(site: Site, shape: Shape, found: str) -> Problem:
    forms = ["string"] * (shape.scalar in ("string", "condition"))
    forms += [_EXPECTED[shape.scalar][0]] if shape.scalar in _EXPECTED else []
    forms += ["array"] * bool(shape.items) + ["object"] * bool(shape.keys or shape.values)
    wanted = " or ".join(forms).replace("array", "sequence").replace("object", "mapping") or "nothing"
    return Problem(site.node, f"expected {wanted} for {_name(site)} but found {found}", code="type", expected=forms)


def unsupported_yaml(text: str) -> Iterator[Finding]:
    """Reports each merge key and each unused anchor. The text must parse."""
    if not re.search(r"(?<![^\s\[{,])(<<\s*:|&[\w-])", text):
        return
    lines = Lines(text)
    unused: dict[str, int] = {}
    for event in yaml.parse(text.encode(errors="replace"), yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            unused.pop(event.anchor or "", None)
        elif isinstance(event, yaml.NodeEvent) and event.start_mark:
            if event.anchor:
                unused[event.anchor] = lines.number(event.start_mark.index)
            if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style:
                message = 'GitHub Actions does not support YAML merge key "<<" [syntax-check]'
                yield Finding(lines.number(event.start_mark.index), message)
    for name, line in unused.items():
        yield Finding(line, f'anchor "{name[:80]}" is defined but not used [syntax-check]', advisory=True)
