"""Candidate repairs for actionlint errors whose cause is not on the reported line."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.expert import wiring
from envhost_configdebug.formats.actions.syntax.workflow import Workflow

Guesses = Iterator[Sequence[Edit]]


def without_cycle(workflow: Workflow) -> Guesses:
    """Removes dependencies on later jobs.

    Generated jobs are written in running order, so such an edge closes the cycle.
    """
    earlier: list[str] = []
    for name, job in wiring.jobs_of(workflow).items():
        kept = [each for each in wiring.needed(job) if each in earlier]
        if kept != wiring.needed(job):
            yield wiring.with_needs(workflow.text, job, kept)
        earlier.append(name)


def reconnected(workflow: Workflow, job: Node, node: Node) -> Guesses:
    """Connects each output that `node` reads to the step or job that produces it."""
    text, jobs = workflow.text, workflow.root["jobs"]
    for source, output in wiring.JOB_OUTPUT.findall(node.raw):
        if jobs[source] and source not in wiring.needed(job):
            yield wiring.with_needs(text, job, [*wiring.needed(job), source])
        for step in [] if jobs[source]["outputs"][output] else wiring.writers(jobs[source]).get(output, {}):
            entry = f"{output}: ${{{{ steps.{step}.outputs.{output} }}}}"
            yield wiring.added(text, jobs[source]["outputs"], entry)
    for found in wiring.STEP_OUTPUT.finditer(node.raw):
        for reader, writer in pairwise(job["steps"].items):
            if writer["id"].raw == found[1] and reader.start <= node.start <= reader.end:
                yield wiring.swapped(text, reader, writer)
        for source in wiring.needed(job):
            for output, value in jobs[source]["outputs"].fields.items():
                if found[0] in value.raw:
                    yield [wiring.reworded(text, node, found[0], f"needs.{source}.outputs.{output}")]
