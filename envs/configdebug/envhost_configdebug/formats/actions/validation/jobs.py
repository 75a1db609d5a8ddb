"""The rules of jobs and steps: ids, `needs`, runners, matrices, and what each kind of step may hold."""

import re
from collections.abc import Hashable, Iterator
from itertools import islice
from math import prod

from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.documents.syntax.nodes import ABSENT, Node
from envhost_configdebug.formats.actions.syntax import known
from envhost_configdebug.formats.actions.syntax.shapes import CONTROL_STEPS
from envhost_configdebug.formats.actions.syntax.workflow import (
    Problem,
    Workflow,
    by_lower,
    is_dynamic,
    is_one_expression,
    listed,
    with_inner,
)
from envhost_configdebug.formats.actions.validation.structure import duplicates, missing, quoted
from envhost_configdebug.formats.actions.validation.typecheck import listing

_NOT_IN_A_CALL = "runs-on steps environment outputs env defaults timeout-minutes container continue-on-error snapshot"
_SHELLS: dict[str, tuple[str, ...]] = {
    "": ("bash", "cmd", "powershell", "pwsh", "python", "sh"),
    "windows": ("bash", "cmd", "powershell", "pwsh", "python"),
    **dict.fromkeys(["linux", "macos"], ("bash", "pwsh", "python", "sh")),
}
_SYSTEMS = known.RUNNERS | known.NEWER_RUNNERS
_MAX_COMBINATIONS = 256
_CALLED_WORKFLOW = re.compile(r"\./[^@]+|[^./][^/]*/[^/]+/[^@]+@.+")
_ACTION = re.compile(r"\./.*|docker://.*[^:]|[^/@]+/[^/@]+(/[^@]*)?@.+", re.DOTALL)
_REMOVED_COMMAND = re.compile(r"::(?:(set-output|save-state|set-env) +name=[A-Za-z][\w-]*|(add-path))::\S")


def problems(workflow: Workflow) -> Iterator[Problem]:
    yield from _variables(workflow.root["env"])
    yield from _shell(workflow.root["defaults"]["run"]["shell"], "")
    for job in workflow.root["jobs"].fields.values():
        yield from _identifier(job.head, "job")
        if job.fields:
            yield from _needs(job, workflow.jobs)
            yield from _matrix(job["strategy"]["matrix"])
            yield from _call(job) if job["uses"] else _ordinary(job)
    yield from _cycle(workflow.jobs)


def _identifier(name: Node, what: str) -> Iterator[Problem]:
    if name.raw and not is_dynamic(name) and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name.raw):
        why = "it must start with a letter or _ and contain only alphanumeric characters, -, or _"
        yield Problem(name, f"invalid {what} ID {quoted(name)}. {why}", "id")


def _variables(env: Node) -> Iterator[Problem]:
    for name, value in env.fields.items():
        if re.search(r"[&= \t]", name) and "${{" not in name:
            why = "'&', '=' and spaces should not be contained"
            yield Problem(value, f"environment variable name {quoted(value.head)} is invalid. {why}", "env-var")


def _needs(job: Node, jobs: dict[str, Node]) -> Iterator[Problem]:
    yield from duplicates(listed(job["needs"]), '"needs" section', "job-needs")
    for needed in listed(job["needs"]):
        if needed.raw.lower() not in jobs:
            message = f"job {quoted(job.head)} needs job {quoted(needed)} which does not exist in this workflow"
            yield Problem(needed, message, "job-needs", "job", job)


def _cycle(jobs: dict[str, Node]) -> Iterator[Problem]:
    """Reports every edge of one cycle, because removing any of them is a repair."""
    finished: set[str] = set()
    for start in jobs:
        trail = {} if start in finished else {start: iter(listed(jobs[start]["needs"]))}
        taken: dict[str, Node] = {}
        while trail:
            current = next(reversed(trail))
            taken[current] = next(trail[current], ABSENT)
            following = taken[current].raw.lower()
            if not taken[current]:
                finished.add(trail.popitem()[0])
            elif following in trail:
                ring = list(trail)[list(trail).index(following) :]
                shown = " -> ".join(f'"{name[:40]}"' for name in (*ring[:10], following))
                message = f'cyclic dependencies in "needs" job configurations are detected. detected cycle is {shown}'
                yield from (Problem(taken[name], message, "job-needs", "forbidden") for name in ring)
                return
            elif following in jobs and following not in finished:
                trail[following] = iter(listed(jobs[following]["needs"]))


def rows(matrix: Node) -> dict[str, list[Node]]:
    """Returns the values of each matrix variable. A row that is an expression counts as a single value."""
    found = {name: row.items or [row] for name, row in by_lower(matrix).items() if name not in ("include", "exclude")}
    added: dict[str, list[Node]] = {}
    for combination in matrix["include"].items:
        for name, value in by_lower(combination).items():
            added.setdefault(name, []).append(value)
    return {name: found.get(name, []) + added.get(name, []) for name in found | added}


def is_open(matrix: Node) -> bool:
    """Returns whether an expression may add variables to the matrix."""
    return any(map(is_dynamic, (matrix, matrix["include"], *matrix["include"].items)))


def _content(node: Node) -> Hashable:
    return node.raw if node.is_scalar else frozenset((step, _content(child)) for step, child in node.children())


def _matrix(matrix: Node) -> Iterator[Problem]:
    own = [row for name, row in matrix.fields.items() if name not in ("include", "exclude")]
    for row in own:
        seen: dict[Hashable, Node] = {}
        for value in row.items:
            if (first := seen.setdefault(_content(value), value)) is not value:
                message = f"duplicate value {quoted(value)} is found in matrix {quoted(row.head)}"
                yield Problem(value, message, "matrix", "duplicate", clashes_with=first)
    if not matrix["exclude"] and prod(len(row.items) for row in own[:100]) > _MAX_COMBINATIONS:
        yield Problem(matrix, f"a matrix may make at most {_MAX_COMBINATIONS} jobs", "matrix", silent=True)
    if matrix["exclude"].items and not is_open(matrix):
        yield from _exclusions(matrix)


def _exclusions(matrix: Node) -> Iterator[Problem]:
    taken = {name: {value.raw: None for value in values} for name, values in rows(matrix).items()}
    dynamic = {name for name, values in taken.items() if any("${{" in value for value in values)}
    for combination in matrix["exclude"].items:
        for name, value in by_lower(combination).items():
            if name not in taken:
                message = (
                    f'{quoted(value.head)} in "exclude" section is not among the matrix variables {listing(taken)}'
                )
                yield Problem(value, message, "matrix", "unknown-key", taken)
            elif value.raw not in taken[name] and name not in dynamic and not is_dynamic(value):
                message = (
                    f'value {quoted(value)} in "exclude" does not match in matrix {quoted(value.head)} combinations'
                )
                message += f". possible values are {listing(taken[name])}"
                yield Problem(value, message, "matrix", "enum", taken[name], advisory=True)


def _call(job: Node) -> Iterator[Problem]:
    for key in (key for key in _NOT_IN_A_CALL.split() if job[key]):
        yield Problem(
            job[key], f'when a reusable workflow is called with "uses", "{key}" is not available', code="forbidden"
        )
    uses = job["uses"]
    if uses.raw and not is_dynamic(uses) and not _CALLED_WORKFLOW.fullmatch(uses.raw):
        why = 'is not following the format "owner/repo/path/to/workflow.yml@ref" nor "./path/to/workflow.yml"'
        yield Problem(uses, f'reusable workflow call {quoted(uses)} at "uses" {why}', "workflow-call")


def _ordinary(job: Node) -> Iterator[Problem]:
    yield from (missing(job, key, f"job {quoted(job.head)}") for key in ("runs-on", "steps") if not job[key])
    for key in (key for key in ("with", "secrets") if job[key]):
        yield Problem(job[key], f'"{key}" is only available for a reusable workflow call with "uses"', code="forbidden")
    labels = listed(job["runs-on"]["labels"] or job["runs-on"])
    yield from _runners(labels, job["strategy"]["matrix"])
    systems = {_SYSTEMS.get(label.raw.lower(), "") for label in labels} - {""}
    system = systems.pop() if len(systems) == 1 else ""
    yield from _shell(job["defaults"]["run"]["shell"], system)
    yield from _variables(job["env"])
    for container in (job["container"], *job["services"].fields.values()):
        yield from _variables(container["env"])
        if (password := container["credentials"]["password"]).raw and not is_one_expression(password):
            message = '"password" should be specified via secrets, not put in directly'
            yield Problem(password, message, "credentials", advisory=True)
    steps = [step for each in job["steps"].items for step in with_inner(each) if step.fields]
    yield from duplicates([step["id"] for step in steps if step["id"].raw], "step IDs of the job", "id")
    ids: dict[str, None] = {}
    for step in steps:
        yield from _identifier(step["id"], "step")
        yield from _variables(step["env"])
        if any(step[key] for key in CONTROL_STEPS):
            yield from _control_step(step, ids)
        else:
            yield from _action_step(step) if step["uses"] and not step["run"] else _script_step(step, system)
        ids[step["id"].raw.lower()] = None


def _control_step(step: Node, earlier: dict[str, None]) -> Iterator[Problem]:
    kind = next(key for key in CONTROL_STEPS if step[key])
    for key, value in step.fields.items():
        if key not in (kind, "name", "id", "continue-on-error"):
            yield Problem(value, f'unexpected key {quoted(value.head)} for a step with "{kind}"', code="forbidden")
    for target in listed(step[kind]) if kind in ("wait", "cancel") else ():
        if target.raw.lower() not in earlier:
            message = f'"{kind}" names {quoted(target)}, which is not the ID of an earlier step'
            yield Problem(target, message, "id", "enum", [name for name in islice(earlier, 100) if name])


def _runners(labels: list[Node], matrix: Node) -> Iterator[Problem]:
    plain = [label for label in labels if not is_dynamic(label)]
    variables = {
        found[1].lower(): None
        for label in labels
        if (found := re.fullmatch(r"\${{\s*matrix\.([\w-]+)\s*}}", label.raw))
    }
    taken = rows(matrix) if variables else {}
    for label in plain + [value for name in variables for value in taken.get(name, ())]:
        if label.raw and not is_dynamic(label) and label.raw.lower() not in _SYSTEMS:
            meant = TypoIndex(known.NEWER_RUNNERS).meant_by(label.raw)
            message = f"label {quoted(label)} is unknown. known ones are such as ubuntu-latest or windows-2025"
            yield Problem(label, message, "runner-label", "enum", [meant] if meant else known.RUNNERS, advisory=True)
    placed = [label for label in plain if _SYSTEMS.get(label.raw.lower())]
    for label in placed[1:]:
        first, other = placed[0].raw.lower(), label.raw.lower()
        if _SYSTEMS[first] != _SYSTEMS[other] or ("-" in first and "-" in other and first != other):
            message = f"label {quoted(label)} conflicts with label {quoted(placed[0])}. to run on each, use a matrix"
            yield Problem(label, message, "runner-label", "forbidden", clashes_with=placed[0])


def _shell(shell: Node, system: str) -> Iterator[Problem]:
    names = _SHELLS[system]
    if shell.raw and "{0}" not in shell.raw and not is_dynamic(shell) and shell.raw.lower() not in names:
        message = (
            f"shell name {quoted(shell)} is invalid{system and ' on '}{system}. available names are {listing(names)}"
        )
        yield Problem(shell, message, "shell-name", "enum", names)


def _script_step(step: Node, system: str) -> Iterator[Problem]:
    if not step["run"]:
        message = 'step must run script with "run" section or run action with "uses" section'
        yield Problem(step, message, code="required", expected="uses" if step["with"] else "run")
        return
    for key in (key for key in ("uses", "with") if step[key]):
        yield Problem(
            step[key],
            f'unexpected key "{key}" for step to run shell command with "run"',
            code="two-steps",
            expected=step,
        )
    yield from _shell(step["shell"], system)
    if found := _REMOVED_COMMAND.search(step["run"].raw):
        file = {"set-output": "GITHUB_OUTPUT", "save-state": "GITHUB_STATE", "set-env": "GITHUB_ENV"}.get(
            found[1], "GITHUB_PATH"
        )
        message = (
            f'workflow command "{found[1] or found[2]}" was deprecated. use `echo "name=value" >> "${file}"` instead'
        )
        yield Problem(step["run"], message, "deprecated-commands", "command", file, advisory=True)


def _action_step(step: Node) -> Iterator[Problem]:
    uses, given = step["uses"], by_lower(step["with"])
    for key in (key for key in ("shell", "working-directory") if step[key]):
        yield Problem(step[key], f'unexpected key "{key}" for step to execute action with "uses"', code="forbidden")
    if uses.raw and not is_dynamic(uses) and not _ACTION.fullmatch(uses.raw):
        why = "its format is wrong" if "@" in uses.raw else "ref is missing"
        message = f'specifying action {quoted(uses)} in invalid format because {why}. the format is "owner/repo@ref"'
        yield Problem(uses, message, "action", "version")
    action = known.action(uses.raw)
    if action.retired:
        message = (
            f"the runner of {quoted(uses)} action is too old to run on GitHub Actions. update the action's version"
        )
        yield Problem(uses, message, "action", "version", advisory=True)
    for name, value in given.items():
        if name not in action.inputs and "*" not in action.inputs:
            message = f"input {quoted(value.head)} is not defined in action {quoted(uses)}. available inputs are"
            message += f" {listing(action.inputs)}"
            yield Problem(value, message, "action", "unknown-key", action.inputs, advisory=True)
        elif name in action.deprecated:
            message = f"avoid using deprecated input {quoted(value.head)} in action {quoted(uses)}"
            yield Problem(value, message, "action", "unknown-key", action.inputs, advisory=True)
    for name in (name for name in action.required if name not in given and not is_one_expression(step["with"])):
        message = f'missing input "{name}" which is required by action {quoted(uses)}'
        yield Problem(step["with"] or uses, message, "action", "required" if step["with"] else "incomplete", name)
