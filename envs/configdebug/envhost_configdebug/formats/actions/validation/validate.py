"""Collects all the findings of a workflow, and formats them as actionlint would."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.common.text import closest
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.formats.actions.syntax.workflow import Problem, Site, Workflow
from envhost_configdebug.formats.actions.validation import jobs, scopes, silent, structure, triggers

_MAX_TYPO_SEARCHES = 10
_FACTS_FOR_A_MISSING_PART = 4


def findings(workflow: Workflow, suspicious: bool = False) -> Iterator[Finding]:
    yield from structure.unsupported_yaml(workflow.text)
    problems = [
        *(problem for site in workflow.sites for problem in structure.problems(site)),
        *triggers.problems(workflow.root["on"]),
        *jobs.problems(workflow),
        *scopes.problems(workflow),
        *silent.problems(workflow),
        *(silent.suspicions(workflow) if suspicious else ()),
    ]
    sites = {node: site for site in workflow.sites for node in (site.node, site.node.head)} if problems else {}
    for count, problem in enumerate(problems):
        yield _finding(problem, sites.get(problem.node, workflow.sites[0]), count >= _MAX_TYPO_SEARCHES)


def _finding(problem: Problem, site: Site, skip_typo_search: bool) -> Finding:
    node, message, rule, code, expected, is_silent, is_advisory, other = problem
    stray = code == "unknown-key" and (skip_typo_search or _is_stray(site, expected))
    return Finding(
        node.head.line,
        f"{message} [{rule}]",
        code,
        Violation(site.route, node, site.parent, expected),
        is_silent,
        is_advisory,
        may_delete=stray or code in ("forbidden", "duplicate", "empty"),
        may_add=_FACTS_FOR_A_MISSING_PART if code in ("empty", "required", "incomplete") else 0,
        other_lines=(other.head.line,) if other else (),
    )


def _is_stray(site: Site, known: list[str]) -> bool:
    """Returns whether an unknown key may be deleted: it is a scalar, and neither a typo nor a step's input."""
    if not site.node.is_scalar or site.parent["uses"]:
        return False
    key = site.node.head.raw
    return not closest(key, known, cutoff=0.6) and not any(each[:4] == key[:4] for each in known)
