"""Runs single resets and steps for the checks, and keeps account of their calls: what was asked, and who failed."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from envhost.calls.context import Context, encode_data, run_with_calls
from envhost.calls.hosts import RecordedCalls, UnrecordedCall
from envhost.calls.local import StandIns
from envhost.checker import watch
from envhost.checker.difference import brief, difference
from envhost.checker.faults import Broken, NoModel, describe
from envhost.checker.places import place_in_coroutine
from envhost.config import FILE_NAME
from envhost.environment import AnyEnvironment, AsyncEnvironment, Outcome
from envhost.errors import EnvhostError
from envhost.local import Runner
from envhost.wire import CallRecord

T = TypeVar("T")


class Request(NamedTuple):
    kind: str
    name: str
    body: str

    def __str__(self) -> str:
        return f"ctx.{self.kind}({self.name!r})"


class Calls(NamedTuple):
    """The calls of one reset or step. A record has only a request's digest, so the requests are kept beside them."""

    records: tuple[CallRecord, ...] = ()
    requests: tuple[Request, ...] = ()


class Turn(NamedTuple):
    """What a reset or a step gave. A reset has no outcome."""

    state: Any
    observation: Any
    outcome: Outcome[Any] | None
    calls: Calls


class ChangedRequest(Broken):
    """A reset or a step, given recorded calls, did not make the same requests."""

    def __init__(self, recorded: Sequence[Request], asked: Sequence[Request]) -> None:
        self.asked = tuple(asked)
        gone, new = Counter(recorded) - Counter(asked), next(iter(Counter(asked) - Counter(recorded)), None)
        if new is None:
            words = f"the call {next(iter(gone), 'to ctx')} was made at first, and not when the step ran again"
        elif old := next((each for each in gone if (each.kind, each.name) == (new.kind, new.name)), None):
            words = f"the request of {new} changed: {difference(old.body, new.body)}"
        else:
            words = f"the call {new} was made only when the step ran again"
        super().__init__(words)


class _StandInFailed(EnvhostError):
    """A function that stands in for a model gave no text."""


class Player(Runner):
    """One serves a whole process, so that all steps share one event loop, as they do in a replica."""

    def __init__(self, env: AnyEnvironment, models: StandIns | None = None) -> None:
        super().__init__(env, {role: partial(_stand_in, role, each) for role, each in (models or {}).items()})
        self.made: Counter[str] = Counter()
        """How many calls were really made, by `KIND:NAME`."""
        self._requests: list[Request] = []

    def turn(
        self, env: AnyEnvironment, scenario: Any, state: Any = None, action: Any = None, *, recorded: Calls | None
    ) -> Turn:
        """Take a step or, with no action, the reset. Unless `recorded` is None, no call is made."""
        self.env, self.calls, self._requests = env, (), []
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
        return Turn(state, observation, outcome, Calls(self.calls, tuple(self._requests)))

    def together(
        self, env: AsyncEnvironment[Any, Any, Any, Any], steps: Sequence[tuple[Any, Any, Any, Calls]]
    ) -> list[Turn | BaseException]:
        """Run recorded steps at once. Each is a scenario, a state, an action and its calls."""

        async def one(scenario: Any, state: Any, action: Any, recorded: Calls) -> Turn:
            asked: list[Request] = []
            try:
                (state, outcome), *_ = await run_with_calls(
                    RecordedCalls(recorded.records),
                    lambda ctx: env.step(scenario, state, action, _Listener(ctx, asked)),
                )
            except UnrecordedCall:
                raise ChangedRequest(recorded.requests, asked) from None
            return Turn(state, outcome.observation, outcome, recorded)

        return self._run(lambda _: asyncio.gather(*(one(*each) for each in steps), return_exceptions=True), ())

    def _run(self, work: Callable[[Context], Awaitable[T]], recorded: Sequence[CallRecord] | None) -> T:
        listeners: list[_Listener] = []

        def listened(ctx: Context) -> Awaitable[T]:
            listeners.append(listener := _Listener(ctx, self._requests))
            return _within_deadline(work(listener), listener)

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
                    raise NoModel(listener.outage)


class _Listener(Context):
    """Passes calls on to a `Context`, and notes them."""

    def __init__(self, ctx: Context, requests: list[Request]) -> None:
        self._ctx = ctx
        self._requests = requests
        self.shell = ctx.shell
        self.answered: list[str] = []
        self.awaited_roles: list[str] = []
        self.last_reply: str | None = None
        self.outage: str | None = None

    async def llm(self, role: str, messages: Sequence[Mapping[str, Any]] | str, **parameters: Any) -> Any:
        chat = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        self.awaited_roles.append(role)
        try:
            asking = partial(self._ctx.llm, role, messages, **parameters)
            reply = await self._pass_on("llm", role, {"messages": chat, **parameters}, asking)
        except EnvhostError as error:
            self.outage = self.outage or _outage(error)
            raise
        finally:
            self.awaited_roles.remove(role)
        self.last_reply = f"the model {role!r} had said {brief(reply.text)}"
        return reply

    async def effect(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        running = partial(self._ctx.effect, name, function, *args, **kwargs)
        return await self._pass_on("effect", name, {"args": args, "kwargs": kwargs}, running)

    async def _pass_on(self, kind: str, name: str, request: Any, call: Callable[[], Awaitable[Any]]) -> Any:
        self._requests.append(Request(kind, name, encode_data(request, "sorted").decode()))
        result = await call()
        self.answered.append(f"{kind}:{name}")
        await asyncio.sleep(0)  # A recorded call returns at once, and a real one lets other steps run.
        return result


async def _within_deadline(work: Awaitable[T], listener: _Listener) -> T:
    """While the loop runs, the deadline is kept here, because only here is it known what the step waits for."""
    task = asyncio.ensure_future(work)
    if (call := watch.current()) is None:
        return await task
    for _ in range(2):
        if (await asyncio.wait([task], timeout=call.deadline_s / 2))[0]:
            return task.result()
        watch.begin(str(call))
    if listener.awaited_roles:
        raise NoModel(
            f"the model {listener.awaited_roles[0]!r} had not answered when the step's deadline of"
            f" {call.deadline_s:g} s passed; use a faster one, or raise the environment's step_deadline_s"
        )
    raise call.hung(place_in_coroutine(work))


def _outage(error: EnvhostError) -> str | None:
    """The cause and the remedy, if it was the model or its settings that failed."""
    from envhost.calls.models import ModelUnusable  # It comes with the HTTP library, which is slow to import.

    if isinstance(error, ModelUnusable | _StandInFailed):
        return error.message
    if error.code == "unavailable":
        return f"{error.message}. Start its server, or name another model in {FILE_NAME}"
    return None


def _stand_in(role: str, function: Callable[[Any], str], messages: Any) -> str:
    try:
        if isinstance(text := function(messages), str):
            return text
        fault = f"must return text, and returned {brief(text)}"
    except Exception as error:
        fault = f"raised {describe(error)}"
    raise _StandInFailed("environment_failed", f"the stand-in for the model {role!r} {fault}")
