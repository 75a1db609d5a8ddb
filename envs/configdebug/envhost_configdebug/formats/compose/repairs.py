"""Candidate repairs for the findings of Compose's own rules."""

import re
from collections.abc import Iterator, Sequence

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit, closest
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.compose.syntax.parts import Project
from envhost_configdebug.formats.compose.syntax.references import Reference

_RESPELLINGS = {
    "interpolation": (r"\Z", "}"),
    "size": (r"(?i)i$", ""),
    "spaced": (r"\s*=\s*", "="),
    "relative": (r":", ":/"),
}


def repairs(text: str, root: Node, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
    if finding.code == "undefined":
        yield from _declare_or_rename(text, root, finding.data)
    elif finding.code == "cycle" and hints.get(f"services.{finding.data.service}.depends_on") == "[]":
        service = root["services"][finding.data.service]
        yield [edits.delete(text, service["depends_on"], service)]
    elif isinstance(finding.data, Violation):
        node = finding.data.node
        if finding.code in _RESPELLINGS:
            yield [edits.set_string(node, re.sub(*_RESPELLINGS[finding.code], node.raw, count=1))]
        elif finding.code == "dollar":
            yield [edits.set_string(node, finding.data.expected)]
        elif finding.code == "unquoted":
            yield [edits.set_source(node, f'"{node.raw}"')]
        elif finding.code == "test":
            form = "CMD" if len(node.items) > 1 else "CMD-SHELL"
            lead = ", " if node.style else "\n" + text[edits.line_start(text, node[0].start) : node[0].start]
            yield [Edit(node[0].start, node[0].start, f'"{form}"{lead}')]
        elif finding.code == "type" and len(node.fields) == 1 and finding.data.parent.items:
            ((name, value),) = node.fields.items()
            yield [edits.set_source(node, f"{name}={value.raw}")]


def renamings(finding: Finding, project: Project) -> Iterator[Sequence[Edit]]:
    """Treats an undefined name as a typo of a name that another file declares."""
    if finding.code == "undefined":
        known = project.names(finding.data.section)
        yield from ([finding.data.renamed(name)] for name in closest(finding.data.name, known, cutoff=0.8))


def _declare_or_rename(text: str, root: Node, reference: Reference) -> Iterator[Sequence[Edit]]:
    section = root[reference.section]
    yield from ([reference.renamed(name)] for name in closest(reference.name, section.fields, cutoff=0.8))
    if reference.section in ("volumes", "networks"):
        block = (section, reference.name, "") if section else (root, reference.section, f"\n  {reference.name}:")
        yield [edits.add_entry(text, *block)]
    yield from ([reference.renamed(name)] for name in closest(reference.name, section.fields, cutoff=0.6))
