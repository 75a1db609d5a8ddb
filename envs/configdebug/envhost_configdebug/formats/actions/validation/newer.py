"""Finds syntax that GitHub supports and actionlint rejects."""

from envhost_configdebug.common.base import ParseError
from envhost_configdebug.common.text import Lines
from envhost_configdebug.formats.actions.syntax import known, workflow
from envhost_configdebug.formats.actions.syntax.shapes import CONTROL_STEPS
from envhost_configdebug.formats.actions.syntax.workflow import Site, is_one_expression
from envhost_configdebug.formats.actions.validation import validate
from envhost_configdebug.formats.actions.validation.typecheck import NEWER_IN_JOB


def lines_with_newer_syntax(text: str) -> set[int]:
    """Returns the lines of the newer constructs that pass our own rules. actionlint's errors on them are ignored."""
    try:
        tree = workflow.read(text)
    except ParseError:
        return set()
    lines = Lines(text)
    nodes = [site.parent if _changes_its_step(site) else site.node for site in tree.sites[1:] if _is_newer(site)]
    spans = [range(node.head.line, lines.number(node.end - 1) + 1) for node in nodes]
    faulty = {finding.line for finding in validate.findings(tree) if not finding.silent} if spans else set()
    return {line for span in spans if faulty.isdisjoint(span) for line in span}


def _changes_its_step(site: Site) -> bool:
    """Returns whether actionlint would report the whole step, as it does for a missing `run` or a missing input."""
    return site.route[-1] in (*CONTROL_STEPS, "with")


def _is_newer(site: Site) -> bool:
    route, node, _, shape, around, _ = site
    if shape is None:
        return False
    return (
        route[-1] in around.newer_keys
        or node.raw in shape.newer_choices
        or node.raw.lower() in known.NEWER_RUNNERS
        or any(f"job.{name}" in node.raw for name in NEWER_IN_JOB)
        or (is_one_expression(node) and (shape.computable or bool(shape.keys)))
    )
