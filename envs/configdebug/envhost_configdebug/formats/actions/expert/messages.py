"""Formats findings for the agent: all of actionlint's errors, or else the first failure at run time."""

import re
from collections.abc import Sequence
from dataclasses import replace

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.actions.syntax.workflow import Workflow

CYCLE = "cyclic dependencies"
_ADVICE = re.compile(r'(\. one uploads ".*|\. "[^"]*" is set|\. quote it|: it starts with .*| \[runtime\])')
_PROPERTIES = re.compile(r"(?<=object type )\{.*\}")


def shown(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Removes repeated errors, as actionlint does. A silent finding is shown only if there are no errors."""
    refused: dict[tuple[int, str], Finding] = {}
    for each in (each for each in findings if not each.silent):
        refused.setdefault((0 if each.message.startswith(CYCLE) else each.line, each.message), each)
    return list(refused.values()) or findings[:1]


def placed(finding: Finding, workflow: Workflow) -> Finding:
    """Moves a cycle's finding to the job's name, which is where actionlint reports it."""
    if not finding.message.startswith(CYCLE):
        return finding
    return replace(finding, line=workflow.root.at(finding.data.route[:2]).head.line)


def report(finding: Finding) -> str:
    if finding.silent:
        return _ADVICE.sub("", finding.message)
    message = _PROPERTIES.sub(lambda found: found[0].replace('"', "").replace(",", ";"), finding.message)
    return f"workflow.yml:{finding.line}: {message}"
