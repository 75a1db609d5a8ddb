"""Candidate repairs for a workflow's findings."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit, closest
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.schemas.schema_faults import schema_repairs
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.documents.syntax.yaml_syntax import syntax_repairs
from envhost_configdebug.formats.actions.syntax import known
from envhost_configdebug.formats.actions.syntax.workflow import Workflow

_EXPRESSION_REPAIRS = (
    (r"(\${{[^{}]*)}(?!})", r"\1}}"),
    (r"(?<![=!<>])\s=\s", " == "),
    (r"===", "=="),
    (r'"([^"\'{}\n]*)"(?=[^{}\n]*}})', r"'\1'"),
    (r'(?<=[=,(] )"([^"\'{}\n]*)"', r"'\1'"),
    (r"\sand\s", " && "),
    (r"\sor\s", " || "),
)


def repairs(text: str, tree: Workflow | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
    yield from syntax_repairs(text, finding)
    yield from schema_repairs(text, finding, hints)
    if tree is None or not isinstance(finding.data, Violation):
        return
    _, node, parent, expected = finding.data
    source = edits.source(text, node)
    match finding.code:
        case "name":
            yield from ([edits.set_source(node, new)] for new in _renamed(source, *expected))
        case "syntax-of-expression":
            repaired = (re.sub(pattern, new, source) for pattern, new in _EXPRESSION_REPAIRS)
            yield from ([edits.set_source(node, new)] for new in repaired if new != source)
        case "braces":
            yield [edits.set_string(node, "${{ " + re.sub(r"\${{ *| *}}", "", node.raw).strip() + " }}")]
        case "command":
            new = re.sub(r'"::[a-z-]+ name=([\w-]+)::([^"\n]*)"', rf'"\1=\2" >> "${expected}"', source)
            yield [edits.set_source(node, new)]
        case "replace":
            yield [edits.set_string(node, expected)]
        case "version":
            yield from ([edits.set_string(node, each)] for each in known.versions(node.raw, retired=False))
        case "job":
            others = [name for name, job in tree.root["jobs"].fields.items() if job is not expected][:200]
            yield from ([edits.set_string(node, name)] for name in closest(node.raw, others) or others[:1])
        case "two-steps":
            yield from _split(text, expected)
        case "forbidden" if node is not parent:
            yield [edits.delete(text, node, parent)]


def _renamed(source: str, written: str, known_names: Sequence[str]) -> Iterator[str]:
    word = re.compile(rf"(?<![\w$/-]){re.escape(written)}(?![\w-])", re.IGNORECASE)
    for name in closest(written, known_names, cutoff=0.6) or known_names[:1]:
        for found in islice(word.finditer(source), 5):
            yield source[: found.start()] + (name.upper() if found[0].isupper() else name) + source[found.end() :]


def _split(text: str, step: Node) -> Iterator[Sequence[Edit]]:
    """Separates two merged steps, by starting a new step at one of the keys."""
    for child in list(step.fields.values())[1:]:
        at = child.head.start
        if text[at - 2 : at] == "  " and child.head.raw in ("name", "uses", "run"):
            yield [Edit(at - 2, at, "- ")]
