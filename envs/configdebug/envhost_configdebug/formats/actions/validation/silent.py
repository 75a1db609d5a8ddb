"""Finds mistakes that both GitHub and actionlint accept, and that appear only when the workflow runs."""

import re
from collections.abc import Iterator

from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.syntax.expression import Expr, ExpressionError
from envhost_configdebug.formats.actions.syntax.shapes import EVENTS
from envhost_configdebug.formats.actions.syntax.workflow import Problem, Site, Workflow
from envhost_configdebug.formats.actions.validation.scopes import has_expression, parts_of
from envhost_configdebug.formats.actions.validation.structure import quoted

_VERSION_KEY = re.compile(
    r"version|python|ruby|julia|toolchain|\b(go|php|node|rust|perl|elixir|scala)\b", re.IGNORECASE
)
_EVENT_NAMES = (*EVENTS, "dynamic")


def is_version(site: Site) -> bool:
    """Returns whether a scalar is a version that changes when it is read as a number, such as 3.10."""
    if not re.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+", site.node.raw):
        return False
    key = next((step for step in reversed(site.route) if isinstance(step, str)), "")
    return bool(_VERSION_KEY.search(key)) or ("matrix" in site.route and site.node.raw[0] != "0")


def artifact_names(workflow: Workflow, direction: str) -> list[Node]:
    """Returns the `name` of each step that uploads, or downloads, an artifact of this run."""
    steps = (step for job in workflow.jobs.values() for step in job["steps"].items if not step["with"]["run-id"])
    names = (step["with"]["name"] for step in steps if step["uses"].raw.startswith(f"actions/{direction}-artifact@"))
    return [name for name in names if name.raw]


def written_names(script: Node) -> list[str]:
    """Returns the names that a script may write to $GITHUB_OUTPUT or $GITHUB_ENV."""
    return re.findall(r"(?<![\w-])([\w-]++)(?:=|<<)", script.raw.lower()) if "GITHUB_" in script.raw else []


def problems(workflow: Workflow) -> Iterator[Problem]:
    uploaded = TypoIndex(name.raw for name in artifact_names(workflow, "upload"))
    for name in artifact_names(workflow, "download"):
        if meant := uploaded.meant_by(name.raw):
            message = f'no step uploads an artifact named {quoted(name)}, so the download fails. one uploads "{meant}"'
            yield Problem(name, message, "runtime", "replace", meant, silent=True)
    variables = TypoIndex(_variables(workflow))
    outputs = {
        (name, step["id"].raw.lower()): TypoIndex(written_names(step["run"]))
        for name, job in workflow.root["jobs"].fields.items()
        for step in job["steps"].items
        if step["id"]
    }
    for site in workflow.sites:
        if isinstance(site.node.value, float) and is_version(site):
            message = f"{site.node.raw} is read as the number {site.node.value}, which is another version. quote it"
            yield Problem(site.node, message, "runtime", "type", ["string"], silent=True)
        elif has_expression(site):
            for node in _nodes(site):
                if mistake := _typo(node, site, variables, outputs) or _never_equal(node):
                    message, written, meant_names = mistake
                    yield Problem(site.node, message, "runtime", "name", (written, meant_names), silent=True)


def suspicions(workflow: Workflow) -> Iterator[Problem]:
    """Reports names that this file never sets.

    Another workflow or an action may set them, so they are only suspicious.
    """
    uploaded = [name.raw for name in artifact_names(workflow, "upload")]
    is_known = uploaded and not any("${{" in name for name in uploaded)
    for name in artifact_names(workflow, "download") if is_known else ():
        if name.raw not in uploaded and "${{" not in name.raw:
            message = f"no step uploads an artifact named {quoted(name)}, so the download fails"
            yield Problem(name, message, "runtime", "enum", uploaded, silent=True)
    variables = dict.fromkeys(_variables(workflow))
    if any(site.route[-1:] == ("env",) and site.node.raw for site in workflow.sites):
        return
    for site in filter(has_expression, workflow.sites):
        for node in _nodes(site):
            if node.op == "property" and node.args == (Expr("context", "env"),) and node.text not in variables:
                message = f'nothing in this workflow sets "{node}", so it is empty'
                yield Problem(site.node, message, "runtime", "incomplete", silent=True)


_Mistake = tuple[str, str, tuple[str, ...]]
"""A message, the wrong word, and the words that may have been intended."""


def _variables(workflow: Workflow) -> Iterator[str]:
    for site in workflow.sites:
        if site.route[-2:-1] == ("env",):
            yield str(site.route[-1]).lower()
        elif site.route[-1:] == ("run",):
            yield from written_names(site.node)


def _nodes(site: Site) -> list[Expr]:
    try:
        found = [part for part in parts_of(site) if isinstance(part, Expr)]
    except ExpressionError:
        return []
    for node in found:
        found += node.args
    return found


def _typo(node: Expr, site: Site, variables: TypoIndex, outputs: dict[tuple[str, str], TypoIndex]) -> _Mistake | None:
    match node:
        case Expr("property", name, (Expr("context", "env"),)):
            meant = variables.meant_by(name)
        case Expr(
            "property", name, (Expr("property", "outputs", (Expr("property", step, (Expr("context", "steps"),)),)),)
        ):
            meant = outputs.get((str(site.route[:2][-1]), step), TypoIndex(())).meant_by(name)
        case _:
            return None
    return (f'nothing sets "{node}", so it is always empty. "{meant}" is set', name, (meant,)) if meant else None


def _never_equal(node: Expr) -> _Mistake | None:
    if node.op not in ("==", "!="):
        return None
    subject, literal = sorted(node.args, key=lambda arg: arg.op == "string")
    if literal.op != "string" or not literal.text or subject.args != (Expr("context", "github"),):
        return None
    word = literal.text[:80]
    if subject.text == "ref" and not word.lower().startswith("refs/"):
        return f"github.ref is never '{word}': it starts with refs/heads/ or refs/tags/", word, (f"refs/heads/{word}",)
    if subject.text == "event_name" and word.lower() not in _EVENT_NAMES:
        return f"github.event_name is never '{word}': there is no such event", word, _EVENT_NAMES
    return None
