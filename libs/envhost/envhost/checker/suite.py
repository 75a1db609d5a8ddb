"""Lists the checks and runs them."""

import functools
import random
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from envhost.calls.local import StandIns
from envhost.checker import answers, determinism, fairness, interface, isolation, learned, outcomes, scenarios, tools
from envhost.checker.errors import CheckFailed, NeverReturned, NotApplicable, NoVerdict, OtherKind, describe_error
from envhost.checker.loading import load_subject, service_deadline
from envhost.checker.subject import Subject
from envhost.checker.watchdog import begin, watched
from envhost.discovery import LoadError
from envhost.environment import AnyEnvironment
from envhost.errors import EnvhostError
from envhost.redaction import Redactor

Check = Callable[[Subject], str]
CALLS_RETURN = "calls_return"
"""The name of the finding for a call that hangs or ends its process. This can happen in any check, and stops all."""

_ORDER: list[Check] = [
    interface.ready_for_a_model,
    interface.malformed_refused,
    interface.learner_forms,
    interface.task_graders,
    interface.manifest,
    outcomes.nothing_raises,
    tools.every_tool,
    outcomes.declared_types,
    outcomes.rewards_in_range,
    outcomes.rewards_explained,
    outcomes.episodes_end,
    outcomes.endings_scored,
    determinism.same_again,
    determinism.second_process,
    determinism.stored_state,
    determinism.pure_steps,
    isolation.isolated_episodes,
    scenarios.varied_scenarios,
    scenarios.disjoint_splits,
    scenarios.seed_hidden,
    answers.answers_hidden,
    fairness.oracle_solves,
    fairness.untouched_fails,
    fairness.cheats_lose,
    fairness.cheats_earn_less,
    learned.learned_cheats_lose,
    fairness.giving_up_loses,
]
CHECKS = tuple(check.__name__ for check in _ORDER)
"""The names of the checks, in the order in which they run."""


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    Attributes:
        check: The check's name, such as `same_again`.
        status: `passed`, `failed`, or `skipped` if the check had nothing to test.
        message: For a failure, where it occurred and what to change. Otherwise, what was tested or why the check was
            skipped. It can be empty.
    """

    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str


@dataclass(frozen=True)
class Baseline:
    """The mean results of one policy on one task.

    A policy plays the `train` split from seed 0, except for a learned cheat, which plays `test`.

    Attributes:
        task: The task's id, or None for the episode that spans several tasks.
        policy: The policy's name. A data set's reference answers are the policy `reference`, of the kind `oracle`.
        kind: Which of the environment's methods the policy came from.
        episodes: The number of episodes that were played.
        mean_score: The mean of the episodes' scores.
        mean_reward: The mean of the episodes' total rewards.
    """

    task: str | None
    policy: str
    kind: Literal["oracle", "cheat", "learned cheat", "baseline"]
    episodes: int
    mean_score: float
    mean_reward: float


@dataclass(frozen=True)
class Report:
    """The results of `check_environment`.

    Attributes:
        env: The environment's name.
        version: The environment's version.
        findings: The result of each check, in the order in which the checks ran.
        baselines: The results of each policy on each task. It is empty unless `cheats_lose` was among the checks.
        calls: How many recorded calls the checks made, under names such as `llm:customer` and `effect:search`.
    """

    env: str
    version: str
    findings: list[Finding]
    baselines: list[Baseline]
    calls: dict[str, int] = field(default_factory=dict)

    @property
    def failures(self) -> list[Finding]:
        """The findings of the checks that failed. The environment passes if this list is empty."""
        return [finding for finding in self.findings if finding.status == "failed"]


def check_environment(
    env: AnyEnvironment | str,
    *,
    episodes: int | None = None,
    tasks: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    on_finding: Callable[[Finding], None] | None = None,
    models: StandIns | None = None,
) -> Report:
    """Test an environment against the contract, as `envhost check` does.

    The checks run in a forked process. Each call into the environment has the same deadline as a hosted step.

    Args:
        env: An instance of the environment, an installed name, a folder, or `MODULE:CLASS`.
        episodes: How many seeds each policy plays in each task. The default is 20, or 4 if the environment makes
            calls. Up to eight times as many are played if a mean is too close to its limit.
        tasks: The ids of the tasks to check. By default, all are checked.
        options: The reset options for every episode.
        only: The names of the checks to run. By default, all are run.
        on_finding: A function that is called with each finding as soon as its check has finished.
        models: Functions that stand in for the models of `ctx.llm`, by role, as in `play`. Any other role uses its
            model in `envhost.toml`.

    Returns:
        The report. A failed check does not raise an exception, but is listed in `failures`.

    Raises:
        EnvhostError: With the code `unavailable` if a model or the sandbox is missing or does not respond, and with
            the code `invalid` if an argument is invalid.
        LoadError: If the environment cannot be found or imported.

    Example:
        ```python
        report = check_environment(Desk(), models={"customer": lambda messages: "Yes, please."})
        assert report.failures == []
        ```
    """
    if unknown := [name for name in only if name not in CHECKS]:
        raise EnvhostError("invalid", f"there is no check {unknown[0]!r}; choose from {', '.join(CHECKS)}")
    if episodes is not None and episodes < 1:
        raise EnvhostError("invalid", "episodes: play at least 1")
    checks = [check for check in _ORDER if not only or check.__name__ in only]
    subject = functools.partial(load_subject, env, tasks, episodes, options or {}, models)
    report = Report(env if isinstance(env, str) else env.name, "", [], [])

    def note(finding: Finding) -> None:
        report.findings.append(finding)
        if on_finding:
            on_finding(finding)

    try:
        with watched(functools.partial(_examine, subject, checks, bool(only)), service_deadline()) as found:
            for each in found:
                if isinstance(each, BaseException):
                    raise each
                if isinstance(each, Report):
                    report = each
                elif isinstance(each, Finding):
                    note(each)
                elif isinstance(each, Baseline):
                    report.baselines.append(each)
                else:
                    report.calls.update(each)
    except NeverReturned as fault:
        names = [check.__name__ for check in checks]
        left = names[names.index(report.findings[-1].check) + 1 :] if report.findings else names
        note(Finding(CALLS_RETURN, "failed", str(fault)))
        for name in left:
            note(Finding(name, "skipped", f"{CALLS_RETURN} failed"))
    return report


def _examine(
    load: Callable[[], tuple[Subject, Redactor]], checks: list[Check], by_name: bool
) -> Iterator[Report | Finding | Baseline | dict[str, int] | BaseException]:
    """Run the checks in the watched process. Yield an empty report, and then its contents or an error to raise."""
    try:
        (subject, secrets), failed = load(), set()
        yield Report(subject.env.name, subject.env.version, [], [])
        for check in checks:
            begin(f"a call in the check {check.__name__}")
            if not (finding := _run(check, subject, by_name)):
                continue
            if finding.status == "failed":
                failed.add(check)
            yield replace(finding, message=secrets.hide(finding.message))
            yield dict(subject.player.made)
        if fairness.cheats_lose in checks and outcomes.nothing_raises not in failed:
            begin("baselines() or cheats()")
            yield from _baselines(subject)
            yield dict(subject.player.made)
        subject.player.close()
    except NoVerdict as cause:
        yield EnvhostError("unavailable", f"the checks stopped with no verdict, because {cause}")
    except (EnvhostError, LoadError, NeverReturned) as error:
        yield error


def _run(check: Check, subject: Subject, by_name: bool) -> Finding | None:
    try:
        return Finding(check.__name__, "passed", check(subject))
    except NotApplicable as reason:
        is_left_out = isinstance(reason, OtherKind) and not by_name
        return None if is_left_out else Finding(check.__name__, "skipped", str(reason))
    except CheckFailed as fault:
        return Finding(check.__name__, "failed", str(fault))
    except Exception as error:
        return Finding(check.__name__, "failed", describe_error(error))


def _baselines(subject: Subject) -> list[Baseline]:
    rows = []
    for task in subject.tasks:
        kinds: dict[str | None, Any] = {**dict.fromkeys(subject.cheats, "cheat"), subject.solver(task): "oracle"}
        fitted = dict.fromkeys(subject.learned.get(task, ()), "learned cheat")
        kinds.update(fitted.items())
        for policy in [*subject.policies(task), *fitted, *subject.env.baselines(random.Random(0))]:
            for seed in subject.seeds(task, policy):
                subject.trial(task, seed, policy)
            trials = subject.played(task, policy)
            if any(trial.error or not outcomes.is_number(trial.reward + trial.score) for trial in trials):
                continue
            score, reward = statistics.fmean(t.score for t in trials), statistics.fmean(t.reward for t in trials)
            rows.append(Baseline(task, policy, kinds.get(policy, "baseline"), len(trials), score, reward))
    return rows
