"""Finds run-time failures: places where a workflow contradicts itself or one of its requirements."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from envhost_configdebug.common import cron
from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.expert import conditions, needs, wiring
from envhost_configdebug.formats.actions.expert.wiring import reworded, title
from envhost_configdebug.formats.actions.syntax.workflow import Workflow

Findings = Iterator[Finding]
SYMPTOM = "symptom"
"""The code of these findings. Their `data` is a list of candidate repairs."""
_SERVICE_PORTS = {"postgres": "5432", "mysql": "3306", "redis": "6379", "mongo": "27017", "rabbitmq": "5672"}
ON_MISS, ON_HIT = "cache-hit != 'true'", "cache-hit == 'true'"
_REFUSALS = {
    "id-token": "Unable to get ACTIONS_ID_TOKEN_REQUEST_URL env variable",
    "packages": "denied: installation not allowed to Write organization package",
}
_MAX_IN_A_JOB = 20
_JOB = re.compile(r'"(.*)"')


def problems(workflow: Workflow, requirements: Hints) -> Findings:
    for subject, wanted in requirements.items():
        name = _JOB.search(subject)
        job = workflow.root["jobs"][name[1]] if name else workflow.root
        if job:
            yield from _REQUIRED[_JOB.sub('"{}"', subject)](workflow, job, wanted)
    yield from _empty_outputs(workflow)
    for job in wiring.jobs_of(workflow).values():
        for rule in (_permissions, _service_ports, _history, _installs):
            yield from rule(workflow, job)


def _symptom(where: Node, job: Node, message: str, *guesses: Sequence[Edit]) -> Finding:
    return Finding(where.head.line, f'Job "{job.head.raw}" {message}', SYMPTOM, guesses, silent=True)


def _failure(step: Node, job: Node, error: str, repair: Sequence[Edit]) -> Finding:
    """Reports a failing step. If the step has `continue-on-error`, the job passes and only logs the error."""
    outcome = "passed, with an error" if step["continue-on-error"].value is True else "failed"
    return _symptom(step, job, f'{outcome} in "{title(step)}": {error}', repair)


def _empty_outputs(workflow: Workflow) -> Findings:
    """Reports an output that is read from a step that does not write it.

    The symptom names the first job that uses it.
    """
    jobs = wiring.jobs_of(workflow).values()
    readers = {found.groups(): job for job in reversed(jobs) for _, found in wiring.mentions(job, wiring.JOB_OUTPUT)}
    for job in jobs:
        scripts = {step["id"].raw for step in job["steps"].items if step["run"].raw}
        outputs, variables = wiring.writers(job), wiring.writers(job, "GITHUB_ENV")
        uses = {found.groups(): node for node, found in wiring.mentions(job, wiring.STEP_OUTPUT) if found[1] in scripts}
        empty = [(step, name) for step, name in uses if step not in outputs.get(name, {})]
        for step, name in empty[:_MAX_IN_A_JOB]:
            if script := variables.get(name, {}).get(step):
                repair = reworded(workflow.text, script, "GITHUB_ENV", "GITHUB_OUTPUT")
            elif writer := next(iter(outputs.get(name, {})), None):
                old, new = (f"steps.{each}.outputs.{name}" for each in (step, writer))
                repair = reworded(workflow.text, uses[step, name], old, new)
            else:
                continue
            reader = readers.get((job.head.raw, name), job)
            yield _symptom(reader, reader, f'failed: a command was given an empty "{name}"', [repair])


def _permissions(workflow: Workflow, job: Node) -> Findings:
    granted = job["permissions"] or workflow.root["permissions"]
    for step, scope in wiring.writes(job) if granted.fields else ():
        if granted[scope].raw != "write":
            repair = [edits.set_string(granted[scope], "write")]
            if not granted[scope]:
                repair = wiring.added(workflow.text, granted, f"{scope}: write")
            yield _failure(step, job, _REFUSALS.get(scope, "HTTP 403: Resource not accessible by integration"), repair)


def _service_ports(workflow: Workflow, job: Node) -> Findings:
    for service in job["services"].fields.values():
        for mapping in service["ports"].items:
            outside, _, inside = mapping.raw.partition(":")
            if inside and inside != outside == _SERVICE_PORTS.get(service["image"].raw.partition(":")[0]):
                repair = edits.set_string(mapping, f"{inside}:{outside}")
                yield _symptom(job["steps"], job, f"failed: connect ECONNREFUSED 127.0.0.1:{inside}", [repair])


def _history(workflow: Workflow, job: Node) -> Findings:
    steps = job["steps"].items
    for step in [each for each in steps if "git describe" in each["run"].raw][:1]:
        for depth in (
            each["with"]["fetch-depth"] for each in steps if each["uses"].raw.startswith("actions/checkout@")
        ):
            if depth.raw not in ("", "0"):
                error = "fatal: No names found, cannot describe anything."
                yield _symptom(step, job, f'logged in "{title(step)}": {error}', [edits.set_source(depth, "0")])


def _installs(workflow: Workflow, job: Node) -> Findings:
    for step in job["steps"].items:
        if ON_HIT in step["if"].raw and re.search(r"\b(install|ci|sync|vendor|init)\b", step["run"].raw):
            repair = reworded(workflow.text, step["if"], ON_HIT, ON_MISS)
            yield _symptom(step, job, "failed after its lock file changed: a dependency was not found", [repair])


def _gate(workflow: Workflow, job: Node, wanted: str) -> Findings:
    for name in wanted.split(", "):
        if name not in wiring.waited_for(workflow, job):
            repair = wiring.with_needs(workflow.text, job, [*wiring.needed(job), name])
            yield _symptom(job, job, "started too early, while a job that it relies on was still running", repair)


def _artifact(workflow: Workflow, job: Node, wanted: str) -> Findings:
    yield from _gate(workflow, job, wanted)
    taken, made = wiring.artifact(job, "download"), wiring.artifact(workflow.root["jobs"][wanted], "upload")
    if taken and taken.raw != made.raw:
        yield _symptom(
            taken, job, "failed: the files that it works on are not there", [edits.set_string(taken, made.raw)]
        )


def _secret(workflow: Workflow, job: Node, wanted: str) -> Findings:
    for step in job["steps"].items:
        for node, found in islice(wiring.mentions(step, wiring.SECRET), _MAX_IN_A_JOB):
            if found[1].upper() != wanted:
                yield _failure(step, job, "HTTP 401: Unauthorized", [reworded(workflow.text, node, found[1], wanted)])


def _setting(node: Node, job: Node, wanted: str, symptom: str) -> Findings:
    if node.raw != wanted:
        yield _symptom(node or job, job, symptom, *([[edits.set_source(node, wanted)]] if node else []))


def _environment(workflow: Workflow, job: Node, wanted: str) -> Findings:
    return _setting(
        job["environment"]["name"] or job["environment"], job, wanted, "asked the wrong people to approve it"
    )


def _folder(workflow: Workflow, job: Node, wanted: str) -> Findings:
    return _setting(job["defaults"]["run"]["working-directory"], job, wanted, "failed: No such file or directory")


def _time(workflow: Workflow, job: Node, wanted: str) -> Findings:
    minutes = sum(int(count) * (60 if unit == "h" else 1) for count, unit in re.findall(r"(\d+) (h|min)", wanted))
    return _setting(job["timeout-minutes"], job, str(minutes), "hung, and was not stopped when it should have been")


def _runs(workflow: Workflow, job: Node, wanted: str) -> Findings:
    on = workflow.root["on"]
    if wrong := conditions.wrong_runs(on, job["if"], wanted):
        right = conditions.condition_for(wanted, on["push"]["tags"][0].raw)
        yield _symptom(job, job, wrong[0], *([[edits.set_source(job["if"], right)]] if job["if"] else []))


def _schedule(workflow: Workflow, root: Node, wanted: str) -> Findings:
    day, hour, minute = re.findall(r"\w+days|\d+", wanted)
    line, right = root["on"]["schedule"][0]["cron"], f"{int(minute)} {int(hour)} * * {needs.DAYS.index(day)}"
    try:
        is_wrong = cron.parse(line.raw) != cron.parse(right)
    except cron.CronError:
        return
    if is_wrong:
        message = "This week's scheduled run did not start on time"
        yield Finding(line.line, message, SYMPTOM, [[edits.set_string(line, right)]], silent=True)


def _ignored_failure(workflow: Workflow, root: Node, wanted: str) -> Findings:
    for job in wiring.jobs_of(workflow).values():
        for step in job["steps"].items:
            if step["continue-on-error"].value is True and title(step) != wanted:
                repair = edits.delete(workflow.text, step["continue-on-error"], step)
                yield _symptom(step, job, "passed, but has not done its work", [repair])


_REQUIRED: dict[str, Callable[[Workflow, Node, str], Findings]] = {
    needs.GATE: _gate,
    needs.ARTIFACT: _artifact,
    needs.SECRET: _secret,
    needs.ENVIRONMENT: _environment,
    needs.FOLDER: _folder,
    needs.TIME: _time,
    needs.RUNS: _runs,
    needs.SCHEDULE: _schedule,
    needs.IGNORED_FAILURE: _ignored_failure,
}
