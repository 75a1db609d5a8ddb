"""Checks of an environment whose actions are calls of tools: a `ToolEnvironment`, or one with a union of actions."""

from envhost.checker.difference import brief
from envhost.checker.errors import CheckFailed, NotApplicable, OtherKind
from envhost.checker.subject import Subject
from envhost.checker.toolbox import UNKNOWN_FIELD, Toolbox
from envhost.checker.trial import Trial
from envhost.checker.watchdog import begin
from envhost.tools.environment import ToolEnvironment


def every_tool(subject: Subject) -> str:
    """Check that every tool accepts valid arguments without raising, and rejects invalid ones with no reward."""
    toolbox = subject.toolbox
    if not toolbox:
        raise OtherKind("the actions are neither tools nor a union")
    valid, invalid, unreached = 0, 0, []
    for name in toolbox.names:
        probes = [probe for task in subject.tasks for probe in subject.probes(task)[name]]
        if failed := next((probe for probe in probes if probe.error), None):
            advice = "; to refuse a call, raise ToolError" if isinstance(subject.env, ToolEnvironment) else ""
            raise CheckFailed(f"{failed.error}{advice}")
        valid += len(probes)
        if probes:
            invalid += _make_mistakes(subject, toolbox, name, probes[0])
        else:
            unreached.append(name)
    if unreached:
        subject.sample()  # If no episode could start, this skips the check with that reason instead.
        raise NotApplicable(
            f"no valid arguments were found for {', '.join(unreached)}; give the parameters Field(examples=[...])"
        )
    return f"{len(toolbox.names)} tools, {valid:,} valid and {invalid:,} invalid calls"


def _make_mistakes(subject: Subject, toolbox: Toolbox, name: str, probe: Trial) -> int:
    """Replace the probe's valid call with invalid ones, and return how many were rejected."""
    refused = 0
    for arguments in toolbox.mistakes(name, toolbox.arguments_of(probe.actions[-1])):
        begin(call := f"reading the arguments {brief(arguments)} of {name}")
        try:
            accepted = isinstance(arguments, dict) and toolbox.accepts(name, arguments)
        except Exception as error:
            raise CheckFailed(
                f"{call} raised {error!r}; a validator must raise ValueError, for any invalid input"
            ) from error
        if accepted and UNKNOWN_FIELD in arguments:
            raise CheckFailed(f"{name} accepts an argument called {UNKNOWN_FIELD}; derive it from envhost.Model")
        refused += not accepted
        if not accepted and isinstance(subject.env, ToolEnvironment):
            trial = probe.fork(len(probe.actions) - 1, probe.policy)
            _require_refusal(subject.take(trial, subject.actions.validate(toolbox.action(name, arguments))), arguments)
    return refused


def _require_refusal(trial: Trial, arguments: object) -> None:
    """Require an error and no positive reward for an invalid call, because an author may have overridden `step`."""
    if trial.error:
        raise CheckFailed(trial.error)
    call = f"{trial.where(len(trial.actions))}: the invalid arguments {brief(arguments)}"
    if not Toolbox.was_refused(trial):
        raise CheckFailed(f"{call} returned {brief(trial.observations[-1].result)} instead of an error")
    if trial.outcomes[-1].reward > 0:
        raise CheckFailed(f"{call} earned a reward of {trial.outcomes[-1].reward:g}")
