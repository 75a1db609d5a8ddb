"""Extracts a workflow's facts. Short and long forms, and equivalent spellings of expressions, give the same facts."""

from collections.abc import Hashable

from envhost_configdebug.common import cron
from envhost_configdebug.common.base import Fact, Facts, Path
from envhost_configdebug.documents.syntax.nodes import Node, Route, add_facts, leaf
from envhost_configdebug.formats.actions.syntax.expression import ExpressionError
from envhost_configdebug.formats.actions.syntax.workflow import Site, Workflow
from envhost_configdebug.formats.actions.validation.scopes import has_expression, parts_of

_ORDERED = ("options",)


def facts_of(workflow: Workflow) -> Facts:
    facts: Facts = {}
    paths: dict[Route, Path] = {(): ()}
    walked = {site.route[:-1] for site in workflow.sites[1:]}
    for site in workflow.sites:
        route, node, shape = site.route, site.node, site.shape
        if route:
            paths[route] = (*paths[route[:-1]], _step(site))
        path, line = paths[route], node.head.line
        if len(route) == 2 and route[0] == "on":
            facts[path] = Fact(True, line)
            if not node.fields and (node.value is None or not node.key or node.value == {}):
                continue
        if route in walked:
            continue
        if not node.is_scalar:
            add_facts(facts, node, path)
        elif shape and shape.items and node.raw and shape.scalar != "array":
            facts[(*path, _member(site))] = Fact(True, line)  # one value in place of a list
        elif _is_member(site):
            facts[path] = Fact(True, line)
        elif shape and shape.scalar == "string" and shape.required:
            facts[(*path, shape.required[0])] = Fact(_value(site), line)  # `container: node` for `{image: node}`
        else:
            facts[path] = Fact(_value(site), line)
    return facts


def _is_member(site: Site) -> bool:
    """Returns whether the value is a scalar in an unordered list. A filter list with a negated pattern is ordered."""
    route = site.route
    if not route or isinstance(route[-1], str) or not site.node.raw or site.route[-2:-1] == _ORDERED:
        return False
    return not (route[0] == "on" and any(item.raw[:1] == "!" for item in site.parent.items[:50]))


def _step(site: Site) -> Hashable:
    step = site.route[-1]
    if _is_member(site):
        return _member(site)
    return step.lower() if isinstance(step, str) and site.route[-2:-1] in (("jobs",), ("with",)) else step


def _member(site: Site) -> Hashable:
    value = _value(site)
    return value.lower() if isinstance(value, str) and {"needs", "runs-on"} & {*site.route[2:3]} else value


def _value(site: Site) -> Hashable:
    node = site.node
    try:
        if has_expression(site):
            pieces = (part if isinstance(part, str) else f"${{{{ {part} }}}}" for part in parts_of(site))
            return leaf("".join(pieces).rstrip())
        if site.route[-1:] == ("cron",):
            return cron.parse(node.raw)
    except (ExpressionError, cron.CronError):
        return node.raw
    return leaf(_as_text(node).rstrip())


def _as_text(node: Node) -> str:
    """Converts a scalar to the string that an action or a script receives. For example, 3.10 becomes "3.1"."""
    value = node.value
    if isinstance(value, str) or value is None:
        return value or ""
    return str(value).lower().removesuffix(".0")
