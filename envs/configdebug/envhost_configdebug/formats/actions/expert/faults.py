"""Semantic faults in a workflow. A fault is used only if a rule or a requirement detects it."""

import random
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.formats.actions.expert import wiring
from envhost_configdebug.formats.actions.expert.rules import ON_HIT, ON_MISS
from envhost_configdebug.formats.actions.expert.wiring import JOB_OUTPUT, STEP_OUTPUT, mentions, reworded
from envhost_configdebug.formats.actions.syntax.workflow import Workflow, listed

Faults = Iterator[Fault]
_CONFUSED = {
    " && ": " || ",
    "refs/tags/": "refs/heads/",
    "'pull_request'": "'pull_request_target'",
    "'schedule'": "'workflow_dispatch'",
}


def _jobs(workflow: Workflow) -> list[Node]:
    return list(wiring.jobs_of(workflow).values())


def _steps(workflow: Workflow) -> Iterator[Node]:
    return (step for job in _jobs(workflow) for step in job["steps"].items)


def _dropped_need(is_read: bool, text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for job in _jobs(workflow):
        names, read = wiring.needed(job), [found[1] for _, found in mentions(job, JOB_OUTPUT)]
        for name in (each for each in names if (each in read) == is_read):
            yield Fault(wiring.with_needs(text, job, [each for each in names if each != name]))


def _unexported_output(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for outputs in (job["outputs"] for job in _jobs(workflow) if len(job["outputs"].fields) > 1):
        yield from (Fault([edits.delete(text, each, outputs)]) for each in outputs.fields.values())


def _reader_first(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for job in _jobs(workflow):
        for writer, reader in pairwise(job["steps"].items):
            if writer["id"] and any(found[1] == writer["id"].raw for _, found in mentions(reader, STEP_OUTPUT)):
                yield Fault(wiring.swapped(text, writer, reader))


def _step_of_another_job(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for job in _jobs(workflow):
        for node, found in mentions(job["steps"], JOB_OUTPUT):
            if inner := STEP_OUTPUT.search(workflow.root["jobs"][found[1]]["outputs"][found[2]].raw):
                yield Fault([reworded(text, node, found[0], inner[0])])


def _cycle(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for later in _jobs(workflow):
        for job in (workflow.root["jobs"][name] for name in wiring.waited_for(workflow, later)):
            yield Fault(wiring.with_needs(text, job, [*wiring.needed(job), later.head.raw]))


def _borrowed(route: Route, text: str, workflow: Workflow, rng: random.Random) -> Faults:
    """Gives a job the value that another job has for the same setting."""
    nodes = [node for job in _jobs(workflow) if (node := job.at(route)).raw]
    for node in nodes:
        others = dict.fromkeys(each.raw for each in nodes if each.raw != node.raw)
        yield from (Fault([edits.set_string(node, other)]) for other in others)


def _wrong_artifact(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    made = [name for job in _jobs(workflow) if (name := wiring.artifact(job, "upload").raw)]
    for taken in filter(None, (wiring.artifact(job, "download") for job in _jobs(workflow))):
        yield from (Fault([edits.set_string(taken, name)]) for name in made if name != taken.raw)


def _wrong_secret(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    used = [(node, found[1]) for node, found in mentions(workflow.root["jobs"], wiring.SECRET)]
    for node, name in used:
        if others := [other for _, other in used if other != name]:
            yield Fault([reworded(text, node, name, rng.choice(others))])


def _read_only_token(is_masked: bool, text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for job in _jobs(workflow):
        for step, scope in wiring.writes(job):
            granted = job["permissions"][scope]
            if granted and not step["continue-on-error"]:
                lowered = edits.set_string(granted, "read")
                if scope == "id-token":
                    lowered = edits.delete(text, granted, job["permissions"])
                mask = wiring.added(text, step, "continue-on-error: true") if is_masked else []
                yield Fault([lowered, *mask])


def _timeout_in_seconds(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    limits = (job["timeout-minutes"] for job in _jobs(workflow))
    return (Fault([edits.set_source(each, str(60 * each.value))]) for each in limits if isinstance(each.value, int))


def _cron_fields(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for line in (entry["cron"] for entry in workflow.root["on"]["schedule"].items):
        if re.fullmatch(r"\d\d? \d\d? \* \* [1-6]", line.raw):
            minute, hour, _, _, day = line.raw.split()
            yield Fault([edits.set_string(line, f"{minute} {hour} {day} * *")])
            if int(minute) < 24:
                yield Fault([edits.set_string(line, f"{hour} {minute} * * {day}")])


def _output_of_wrong_step(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    for job in _jobs(workflow):
        scripts = [step["id"].raw for step in job["steps"].items if step["id"] and step["run"]]
        for node, found in mentions(job["outputs"], STEP_OUTPUT):
            others = (f"steps.{each}.outputs.{found[2]}" for each in scripts if each != found[1])
            yield from (Fault([reworded(text, node, found[0], other)]) for other in others)


def _written_to_env(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    """Writes an output to `GITHUB_ENV`. Reading it from `env` instead is also a correct repair."""
    for job in _jobs(workflow):
        for step in (each for each in job["steps"].items if each["run"].raw.count("GITHUB_OUTPUT") == 1):
            moved = reworded(text, step["run"], "GITHUB_OUTPUT", "GITHUB_ENV")
            uses = [(node, found) for node, found in mentions(job, STEP_OUTPUT) if found[1] == step["id"].raw]
            followed = [reworded(text, node, found[0], f"env.{found[2]}") for node, found in uses]
            yield Fault([moved], alternatives=[[moved, *followed]])


def _wrong_condition(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    branches = [f"'refs/heads/{each.raw}'" for each in listed(workflow.root["on"]["push"]["branches"])]
    confused = _CONFUSED | dict(zip(branches, reversed(branches), strict=True))
    for condition in (job["if"] for job in _jobs(workflow)):
        yield from (
            Fault([reworded(text, condition, old, new)]) for old, new in confused.items() if old in condition.raw
        )


def _inverted_cache_test(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    tests = (step["if"] for step in _steps(workflow))
    return (Fault([reworded(text, each, ON_MISS, ON_HIT)]) for each in tests if ON_MISS in each.raw)


def _reversed_ports(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    """Reverses a port mapping. Publishing the service's own port and updating the steps is also a correct repair."""
    for job in _jobs(workflow):
        for mapping in (each for service in job["services"].fields.values() for each in service["ports"].items):
            if found := re.fullmatch(r"(\d+):(\d+)", mapping.raw):
                outside, inside = found.groups()
                users = dict.fromkeys(node for node, _ in mentions(job["steps"], re.compile(rf":{outside}\b")))
                same = [reworded(text, node, outside, inside) for node in (mapping, *users)]
                yield Fault([edits.set_string(mapping, f"{inside}:{outside}")], alternatives=[same])


def _shallow_checkout(text: str, workflow: Workflow, rng: random.Random) -> Faults:
    depths = (step["with"]["fetch-depth"] for step in _steps(workflow))
    return (Fault([edits.set_source(each, str(rng.randint(1, 2)))]) for each in depths if each.raw == "0")


KINDS: list[FaultKind[Workflow]] = [
    FaultKind(name, "expert", inject, harm)
    for name, inject, harm in (
        ("missing-need", partial(_dropped_need, True), ""),
        ("unexported-output", _unexported_output, ""),
        ("reader-first", _reader_first, ""),
        ("step-of-another-job", _step_of_another_job, ""),
        ("waits-for-later-job", _cycle, ""),
        ("dropped-gate", partial(_dropped_need, False), "A job starts before one that it relies on has passed."),
        ("wrong-artifact", _wrong_artifact, "A job works on another job's files."),
        ("wrong-secret", _wrong_secret, "A job signs in with another job's secret."),
        ("wrong-environment", partial(_borrowed, ("environment",)), "A job is under another environment's rules."),
        ("wrong-folder", partial(_borrowed, ("defaults", "run", "working-directory")), "Scripts run on other code."),
        ("read-only-token", partial(_read_only_token, False), "A step that writes is refused."),
        ("masked-failure", partial(_read_only_token, True), "A step that writes is refused, and its job still passes."),
        ("timeout-in-seconds", _timeout_in_seconds, "A job that hangs runs sixty times too long."),
        ("cron-fields", _cron_fields, "The workflow starts at another time."),
        ("output-of-wrong-step", _output_of_wrong_step, "A later job gets an empty string."),
        ("written-to-env", _written_to_env, "Whatever reads the step's output gets an empty string."),
        ("wrong-condition", _wrong_condition, "A job is skipped, or runs when it must not."),
        ("inverted-cache-test", _inverted_cache_test, "Dependencies are installed only when they are already there."),
        ("reversed-ports", _reversed_ports, "The steps cannot reach a service."),
        ("shallow-checkout", _shallow_checkout, "`git describe` finds no tag."),
    )
]
