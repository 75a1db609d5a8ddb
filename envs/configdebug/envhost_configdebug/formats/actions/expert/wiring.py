"""Finds and edits the outputs, artifacts and dependencies that connect jobs and steps."""

import re
from collections.abc import Iterator, Sequence

from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.syntax.workflow import Workflow, listed

STEP_OUTPUT = re.compile(r"\bsteps\.([\w-]+)\.outputs\.([\w-]+)")
JOB_OUTPUT = re.compile(r"\bneeds\.([\w-]+)\.outputs\.([\w-]+)")
SECRET = re.compile(r"\bsecrets\.(?!GITHUB_TOKEN)(\w+)")
_ASSIGNED = re.compile(r"(?<![\w-])([\w-]++)=")
_WRITES = {
    "id-token": r"^(aws-actions/configure-aws-credentials|google-github-actions/auth|pypa/gh-action-pypi-publish)@",
    "pages": r"^actions/deploy-pages@",
    "security-events": r"^github/codeql-action/(analyze|upload-sarif)@",
    "packages": r"\bdocker push \S*ghcr\.io",
    "contents": r"\bgh release (create|upload)\b",
    "pull-requests": r"\bgh pr comment\b",
    "issues": r"\bgh issue create\b",
}
_WRITE = re.compile("|".join(f"(?P<{scope.replace('-', '_')}>{sign})" for scope, sign in _WRITES.items()))


def jobs_of(workflow: Workflow) -> dict[str, Node]:
    return workflow.root["jobs"].fields


def needed(job: Node) -> list[str]:
    return [each.raw for each in listed(job["needs"])]


def waited_for(workflow: Workflow, job: Node) -> list[str]:
    """Returns the jobs that this job depends on, directly or indirectly."""
    found: dict[str, None] = {}
    queue = needed(job)
    for name in queue:
        if name not in found:
            found[name] = None
            queue += needed(workflow.root["jobs"][name])
    return list(found)


def mentions(node: Node, pattern: re.Pattern[str]) -> Iterator[tuple[Node, re.Match[str]]]:
    """Yields each match in the values below the node, with the value that holds it."""
    below = [node]
    for each in below:
        if each.raw:
            yield from ((each, found) for found in pattern.finditer(each.raw))
        else:
            below += each.items or each.fields.values()


def writers(job: Node, file: str = "GITHUB_OUTPUT") -> dict[str, dict[str, Node]]:
    """Returns, for each name that the job writes to the file, the scripts that write it, by the ids of their steps."""
    found: dict[str, dict[str, Node]] = {}
    for step in (each for each in job["steps"].items if each["id"].raw):
        for line in step["run"].raw.split("\n"):
            for name in _ASSIGNED.findall(line.rpartition(file)[0]):
                found.setdefault(name, {})[step["id"].raw] = step["run"]
    return found


def artifact(job: Node, direction: str) -> Node:
    """Returns the name of the job's first artifact. `direction` is "upload" or "download"."""
    steps = (step for step in job["steps"].items if step["uses"].raw.startswith(f"actions/{direction}-artifact@"))
    return next(steps, job["steps"][-1])["with"]["name"]


def writes(job: Node) -> Iterator[tuple[Node, str]]:
    """Yields each step that needs write access, and the permission's name."""
    for step in job["steps"].items:
        if found := _WRITE.search(step["uses"].raw or step["run"].raw):
            yield step, str(found.lastgroup).replace("_", "-")


def title(step: Node) -> str:
    return (step["name"].raw or step["uses"].raw or step["run"].raw).partition("\n")[0][:80]


def reworded(text: str, node: Node, old: str, new: str) -> Edit:
    return edits.set_source(node, edits.source(text, node).replace(old, new))


def added(text: str, mapping: Node, entry: str, before: int = -1) -> list[Edit]:
    """Inserts a one-line entry before the entry at index `before`. An empty mapping is left unchanged."""
    if not mapping.fields:
        return []
    following = list(mapping.fields.values())[before].head
    return [Edit(following.start, following.start, f"{entry}\n{' ' * edits.column(text, following)}")]


def with_needs(text: str, job: Node, names: Sequence[str]) -> list[Edit]:
    if not job["needs"]:
        return added(text, job, f"needs: [{', '.join(names)}]", before=0)
    if not names:
        return [edits.delete(text, job["needs"], job)]
    return [Edit(job["needs"].head.end, job["needs"].end, f": [{', '.join(names)}]")]


def swapped(text: str, first: Node, second: Node) -> list[Edit]:
    """Exchanges two steps, line for line."""
    one, other = ((edits.line_start(text, each.start), edits.line_end(text, each.end)) for each in (first, second))
    return [Edit(*one, text[slice(*other)]), Edit(*other, text[slice(*one)])]
