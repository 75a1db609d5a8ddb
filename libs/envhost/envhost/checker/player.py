"""Runs single resets and steps for the checks, records their calls, and tells outages from environment bugs."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from envhost.calls.context import Context, run_with_calls
from envhost.calls.hosts import RecordedCalls, UnrecordedCall
from envhost.calls.local import StandIns
from envhost.checker.difference import brief, difference
from envhost.checker.errors import CheckFailed, NoVerdict, describe_error
from envhost.checker.recording import RecordedRequest, RecordingContext, StandInFailed, within_deadline
from envhost.environment import AnyEnvironment, AsyncEnvironment, Outcome
from envhost.errors import EnvhostError
from envhost.local import Runner
from envhost.wire import CallRecord

T = TypeVar("T")


class Calls(NamedTuple):
    """The calls of one reset or step. The requests are stored separately, because a record has only their digest."""

    records: tuple[CallRecord, ...] = ()
    requests: tuple[RecordedRequest, ...] = ()


class PlayedTurn(NamedTuple):
    """The result of a reset or a step. A reset has no outcome. `snapshot` identifies the resulting workspace."""

    state: Any
    observation: Any
    outcome: Outcome[Any] | None
    calls: Calls
    snapshot: str | None = None


class ChangedRequest(CheckFailed):
    """A replayed reset or step did not make the same requests as the recorded one."""

    def __init__(self, recorded: Sequence[RecordedRequest], asked: Sequence[RecordedRequest]) -> None:
        self.asked = tuple(asked)
        gone, new = Counter(recorded) - Counter(asked), next(iter(Counter(asked) - Counter(recorded)), None)
        if new is None:
            words = f"the call {next(iter(gone), 'to ctx')} was made at first, and not when the step ran again"
        elif old := next((each for each in gone if (each.kind, each.name) == (new.kind, new.name)), None):
            words = f"the request of {new} changed: {difference(old.body, new.body)}"
        else:
            words = f"the call {new} was made only when the step ran again"
        super().__init__(words)


class Player(Runner):
    """The checker's `Runner`. Each process has one, so that all steps share an event loop, as in a replica."""

    def __init__(self, env: AnyEnvironment, models: StandIns | None = None) -> None:
        super().__init__(env, {role: partial(_stand_in, role, each) for role, each in (models or {}).items()})
        self.made: Counter[str] = Counter()
        """The number of live calls that were made, by `KIND:NAME`."""
        self._requests: list[RecordedRequest] = []

    def turn(
        self,
        env: AnyEnvironment,
        scenario: Any,
        state: Any = None,
        action: Any = None,
        *,
        recorded: Calls | None,
        snapshot: str | None = None,
    ) -> PlayedTurn:
        """Run a step, or the reset if `action` is None.

        If `recorded` is None, calls are live and the workspace starts from `snapshot`. Otherwise calls are replayed.
        """
        self.env, self.calls, self.snapshot, self._requests = env, (), snapshot, []
        records = None if recorded is None else recorded.records
        try:
            if action is None:
                (state, observation), outcome = self.reset(scenario, records), None
            else:
                state, outcome = self.step(scenario, state, action, records)
                observation = outcome.observation
        except UnrecordedCall:
            raise ChangedRequest(recorded.requests if recorded else (), self._requests) from None
        if recorded and len(self._requests) < len(recorded.requests):
            raise ChangedRequest(recorded.requests, self._requests)
        return PlayedTurn(state, observation, outcome, Calls(self.calls, tuple(self._requests)), self.snapshot)

    def together(
        self, env: AsyncEnvironment[Any, Any, Any, Any], steps: Sequence[tuple[Any, Any, Any, Calls]]
    ) -> list[PlayedTurn | BaseException]:
        """Replay steps concurrently. Each item of `steps` is a scenario, a state, an action and the recorded calls."""

        async def one(scenario: Any, state: Any, action: Any, recorded: Calls) -> PlayedTurn:
            asked: list[RecordedRequest] = []
            try:
                (state, outcome), *_ = await run_with_calls(
                    RecordedCalls(recorded.records),
                    lambda ctx: env.step(scenario, state, action, RecordingContext(ctx, asked)),
                )
            except UnrecordedCall:
                raise ChangedRequest(recorded.requests, asked) from None
            return PlayedTurn(state, outcome.observation, outcome, recorded)

        return self._run(lambda _: asyncio.gather(*(one(*each) for each in steps), return_exceptions=True), ())

    def _run(self, work: Callable[[Context], Awaitable[T]], recorded: Sequence[CallRecord] | None) -> T:
        listeners: list[RecordingContext] = []

        def listened(ctx: Context) -> Awaitable[T]:
            listeners.append(listener := RecordingContext(ctx, self._requests))
            return within_deadline(work(listener), listener)

        try:
            return super()._run(listened, recorded)
        except Exception as error:
            for listener in listeners:
                if listener.last_reply:
                    error.add_note(listener.last_reply)
            raise
        finally:
            for listener in listeners if recorded is None else ():
                self.made.update(listener.answered)
                if listener.outage:
                    raise NoVerdict(listener.outage)
                if listener.shell_failure:
                    self._require_sandbox(listener.shell_failure)

    def _require_sandbox(self, failure: EnvhostError) -> None:
        """Stop the checks if the sandbox is unavailable or cannot even run `true`.

        Otherwise the failed shell call is the environment's fault.
        """
        if failure.code != "unavailable":
            try:
                self._local.run(lambda ctx: ctx.shell.run("true"), None, None)
            except EnvhostError as error:
                failure = error
            else:
                return
        raise NoVerdict(
            f"no sandbox could be used: {failure.message.rstrip('.')}. See docs/guides/operating/sandbox.md"
        )


def _stand_in(role: str, function: Callable[[Any], str], messages: Any) -> str:
    try:
        if isinstance(text := function(messages), str):
            return text
        fault = f"must return text, and returned {brief(text)}"
    except Exception as error:
        fault = f"raised {describe_error(error)}"
    raise StandInFailed("environment_failed", f"the stand-in for the model {role!r} {fault}")
