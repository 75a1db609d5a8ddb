"""Describes the service's current problems and their remedies. infra/monitoring/alerts.yml has the same thresholds."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from envhost_backends.catalog import Catalog
from envhost_gateway.monitoring.reports import Counts, MetricsReport
from envhost_gateway.monitoring.state import JournalState, ServiceState
from envhost_store.archive.inspection import DAMAGE_REMEDY
from envhost_store.health.checks import settings_remedy
from envhost_store.workers import EVALUATIONS, GRADES, TRAINING

_FULL_SHARE = 0.8
_FAILED_SHARE = 0.01
_MAX_BACKLOG_S = 60
_MAX_GRADE_WAIT_S = 600
_JOBS = {GRADES: "grading job", EVALUATIONS: "evaluation", TRAINING: "training run"}
_LEAK = "One session may have changed another's rewards: find what the environment keeps outside its state."

Severity = Literal["critical", "warning"]


class HealthProblem(Struct):
    """A problem that needs an operator's attention."""

    severity: Annotated[Severity, Meta(description="How urgent the problem is.")]
    message: Annotated[str, Meta(description="What is wrong.")]
    remedy: Annotated[str, Meta(description="What the consequences are, or what to do.")]
    page: Annotated[str | None, Meta(description="The dashboard page that shows the details, if any.")] = None
    filters: Annotated[dict[str, str], Meta(description="The query parameters for that page.")] = {}


def unreachable(backends: Catalog) -> list[str]:
    """Return the environments that this gateway cannot reach now, including hosted OpenEnv servers."""
    down = (name for name in backends.names() if not backends.versions(name)[-1].replicas)
    return list(dict.fromkeys([*down, *backends.replicas.unresponsive()]))


def find_problems(
    state: ServiceState, down: list[str], gateways: list[MetricsReport], minute: Mapping[str, Counts]
) -> list[HealthProblem]:
    """Return the current problems, critical ones first. `down` is the result of `unreachable`."""
    found = [*_stores(state), *_environments(down, gateways), *_failures(minute), *_mismatches(state), *_queues(state)]
    return sorted(found, key=lambda each: each.severity != "critical")


def _stores(state: ServiceState) -> Iterator[HealthProblem]:
    if state.journal is None:
        yield HealthProblem("critical", "Redis does not answer.", "No step can be committed until it is back.")
    else:
        yield from _journal(state.journal)
        if state.workers is None:
            yield HealthProblem(
                "critical", "The Redis of the queues does not answer.", "No job can begin until it is back."
            )
    if state.archive_damage:
        remedy = f"Steps still work, and ended episodes wait in Redis. {DAMAGE_REMEDY}."
        yield HealthProblem("critical", f"The archive is damaged ({state.archive_damage}).", remedy)
    elif state.queues is None:
        remedy = "Steps still work, and ended episodes wait in Redis. Check ENVHOST_DATABASE_URL."
        yield HealthProblem("critical", "The archive's database does not answer.", remedy)
    if state.workers == []:
        remedy = "Nothing is archived or graded. Start one with `python -m envhost_worker`."
        yield HealthProblem("critical", "No worker is running.", remedy)


def _journal(journal: JournalState) -> Iterator[HealthProblem]:
    if journal.memory_limit_bytes and (share := journal.memory_bytes / journal.memory_limit_bytes) > _FULL_SHARE:
        remedy = "Steps are refused when it is full. Close sessions, or raise its `maxmemory`."
        yield HealthProblem("critical", f"Redis has used {share:.0%} of its memory.", remedy)
    if journal.backlog_age_s > _MAX_BACKLOG_S:
        message = f"The archive is {journal.backlog_age_s:,.0f} s behind, by {_counted(journal.backlog, 'episode')}."
        yield HealthProblem("warning", message, "See the workers' logs, or start another worker.")
    if journal.damaged:
        message = f"The service lost {_counted(journal.damaged, 'episode')} to damaged records in the last day."
        remedy = "Other episodes are not affected. Check the stores' disks and memory, and run `envhost doctor`."
        yield HealthProblem("warning", message, remedy, "episodes", {"status": "lost"})
    if not journal.durable:
        yield HealthProblem("warning", "Redis can lose acknowledged steps.", settings_remedy(journal.missing_settings))


def _environments(down: list[str], gateways: list[MetricsReport]) -> Iterator[HealthProblem]:
    for name in down:
        remedy = "See its log. Its episodes are kept, and steps get 503 until it is back."
        yield HealthProblem("critical", f"The environment {name} does not answer.", remedy)
    if len(gateways) > 1:
        for name, count in Counter(name for report in gateways for name in set(report.unreachable) - set(down)).items():
            message = f"{count} of {len(gateways)} gateways cannot reach the environment {name}."
            yield HealthProblem("warning", message, "Check their network and their ENVHOST_REPLICAS.")


def _failures(minute: Mapping[str, Counts]) -> Iterator[HealthProblem]:
    for env, counts in minute.items():
        if counts.failed > _FAILED_SHARE * (counts.steps + counts.failed):
            message = f"{_counted(counts.failed, 'step')}{f' of {env}' if env else ''} failed in the last minute."
            yield HealthProblem("warning", message, "An admin can see the cause with `envhost failures --traceback`.")


def _mismatches(state: ServiceState) -> Iterator[HealthProblem]:
    for env, count in sorted(state.replays.mismatches.items()) if state.replays else ():
        message = (
            f"{_counted(count.episodes, 'episode')} of {env} had different outcomes when replayed in the last day."
        )
        if not count.repeatable:
            remedy = "Its replays differ from each other too, so it is not deterministic. Run `envhost check` on it."
        elif count.recycled:
            remedy = (
                f"{_LEAK} Its processes were replaced {_counted(count.recycled, 'time')}; restart it if this recurs."
            )
        else:
            remedy = f"{_LEAK} Its processes were not replaced, so restart its replicas."
        severity: Severity = "critical" if count.repeatable else "warning"
        yield HealthProblem(severity, message, remedy, "episodes", {"env": env, "mismatch": "true"})


def _queues(state: ServiceState) -> Iterator[HealthProblem]:
    for queue, count in (state.queues or {}).items():
        job, page = _JOBS.get(queue, "job"), "jobs" if queue == GRADES else "runs"
        if count.queued and state.workers and not state.runners.get(queue):
            message = f"No worker can take the {_counted(count.queued, f'queued {job}')}."
            yield HealthProblem("warning", message, f"Start a worker that serves the queue `{queue}`.", page)
        elif queue == GRADES and count.waited_s > _MAX_GRADE_WAIT_S:
            message = f"A grading job has waited for {count.waited_s / 60:,.0f} minutes."
            yield HealthProblem("warning", message, "Raise ENVHOST_GRADE_RUNNERS, or start another worker.", page)
        if count.failed:
            message = f"{_counted(count.failed, job)} failed in the last hour."
            yield HealthProblem("warning", message, "Read the error, fix its cause, and try again.", page)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
