"""Parses a workflow, and pairs each value with its expected shape. `validation.structure` checks the shapes."""

from typing import Any, NamedTuple

from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.documents.syntax.yaml_reader import load
from envhost_configdebug.formats.actions.syntax.shapes import ANYTHING, WORKFLOW, Shape


class Site(NamedTuple):
    """A value in a workflow. `shape` is None under an unknown key, and `around` is the parent's shape."""

    route: Route
    node: Node
    parent: Node
    shape: Shape | None
    around: Shape
    contexts: frozenset[str]


class Problem(NamedTuple):
    """An error at a node, with the name of the actionlint rule that reports it.

    `code` and `expected` have the same meaning as for a `Violation`, or select the repair to try.
    """

    node: Node
    message: str
    rule: str = "syntax-check"
    code: str = "invalid"
    expected: Any = None
    silent: bool = False
    advisory: bool = False
    clashes_with: Node | None = None


class Workflow(NamedTuple):
    text: str
    root: Node
    sites: list[Site]
    jobs: dict[str, Node]  # by id in lower case, as GitHub compares them


def read(text: str) -> Workflow:
    root = load(text)
    sites: list[Site] = []
    _walk(Site((), root, root, WORKFLOW, WORKFLOW, frozenset()), sites)
    return Workflow(text, root, sites, by_lower(root["jobs"]))


def _walk(site: Site, found: list[Site]) -> None:
    found.append(site)
    route, node, _, shape, _, contexts = site
    if shape is None or node.is_scalar or not takes(shape, node):
        return
    for step, child in node.children():
        inner = shape.items if isinstance(step, int) else shape.under(step)
        if shape is ANYTHING:
            inner = shape
        own = inner.contexts if inner and inner.contexts is not None else contexts
        if inner and inner.computable and is_one_expression(child):
            inner = Shape(inner.scalar or ("array" if inner.items else "object"), computable=True)
        _walk(Site((*route, step), child, node, inner, shape, own), found)


def takes(shape: Shape, collection: Node) -> bool:
    """Returns whether the shape allows this list or mapping."""
    if shape is ANYTHING:
        return True
    if isinstance(collection.value, list):
        return shape.items is not None
    return bool(shape.keys or shape.values) or not (shape.scalar or shape.items)


def with_inner(step: Node) -> list[Node]:
    """Returns a step, and those that it runs in parallel."""
    return [step, *step["parallel"].items]


def by_lower(mapping: Node) -> dict[str, Node]:
    return {key.lower(): child for key, child in mapping.fields.items()}


def listed(node: Node) -> list[Node]:
    """Returns the scalars of a value that may be either one scalar or a list."""
    return [each for each in node.items or [node] if each.raw]


def is_dynamic(node: Node) -> bool:
    return "${{" in node.raw


def is_one_expression(node: Node) -> bool:
    text = node.raw.strip()
    return text.startswith("${{") and text.endswith("}}") and text.count("${{") == 1
