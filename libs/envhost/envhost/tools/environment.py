"""An environment whose actions are calls of its own methods."""

import functools
import inspect
import json
import math
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, ClassVar, Generic

from pydantic import Field, JsonValue
from pydantic_core import to_jsonable_python

from envhost.calls.context import Context
from envhost.environment import AsyncEnvironment, Model, Outcome, ScenarioT, StateT
from envhost.errors import EnvhostError
from envhost.shell.workspace import Shell
from envhost.tools import listing
from envhost.tools.calling import UnknownTool, read_arguments
from envhost.tools.definition import CONTEXT, ToolError, ToolMethod, call_schema, define, is_tool, parameters_of
from envhost.tools.schemas import Schema
from envhost.views import Text, Widget


class ToolCall(Model):
    """The action of a `ToolEnvironment`, such as `ToolCall(tool="price", arguments={"item": "kettle"})`.

    Any tool and any arguments make a step. If they are wrong, its result says so.
    """

    tool: str = Field(description="The tool to call.")
    """The name of the tool to call."""
    arguments: JsonValue = Field(default={}, description="Its arguments, as an object or as the JSON text of one.")
    """The arguments by name, as a dict or as a string that contains a JSON object."""


class ToolResult(Model):
    """The observation of a `ToolEnvironment`: what its last call gave, or what `start` did."""

    tool: str | None = Field(default=None, description="The tool that was called; null at the start.")
    """The name of the tool that was called, or None in the first observation of an episode."""
    result: JsonValue = Field(description="What it returned, or what was wrong with the call.")
    """The value that the tool or `start` returned. If `error` is true, an explanation of the problem."""
    error: bool = Field(default=False, description="Whether the call was refused, in which case nothing changed.")
    """Whether the call was rejected, in which case the state is unchanged."""


class ToolContext(Generic[ScenarioT, StateT]):
    """The object that a tool receives as its parameter `ctx`. envhost creates one for each call.

    Args:
        scenario: The episode's scenario.
        state: The copy of the state that the tool works on.
        calls: The step's `Context`.

    Attributes:
        scenario: The episode's scenario. Do not modify it.
        state: A deep copy of the state, which the tool can modify or replace. It becomes the next state, unless the
            tool raises an exception.
        rewards: Named amounts, whose sum is the reward of this step. It starts empty.
        llm: The same as `Context.llm`. Only an async tool can use it.
        effect: The same as `Context.effect`. Only an async tool can use it.

    Example:
        ```python
        ctx.state.attempts += 1
        ctx.rewards["attempt"] = -0.1
        if answer == ctx.scenario.answer:
            ctx.end(1.0)
        ```
    """

    # `__slots__` makes a typo such as `ctx.reward = 1` raise an error.
    __slots__ = ("_calls", "_ending", "effect", "llm", "rewards", "scenario", "state")

    def __init__(self, scenario: ScenarioT, state: StateT, calls: Context) -> None:
        self.scenario = scenario
        self.state = state
        self.rewards: dict[str, float] = {}
        self.llm = calls.llm
        self.effect = calls.effect
        self._calls = calls
        self._ending: tuple[float, bool] | None = None

    @property
    def shell(self) -> Shell:
        """The episode's workspace, the same as `Context.shell`. Only an async tool can use it."""
        return self._calls.shell

    def end(self, score: float, success: bool | None = None) -> None:
        """End the episode when the tool returns.

        Args:
            score: The episode's score, from 0 to 1. It is also added to `rewards`, under the name `score`.
            success: Whether the agent achieved the task. By default, only a score of 1 is a success.

        Raises:
            ValueError: If the score is not from 0 to 1.
        """
        if not 0 <= score <= 1:
            raise ValueError(f"ctx.end takes a score from 0 to 1, not {score}; put other amounts in ctx.rewards")
        self.rewards["score"] = float(score)
        self._ending = float(score), bool(score == 1 if success is None else success)


class _StepsPerProcess:
    """The default `steps_per_process`: 1 unless the subclass defines a coroutine, because sync code may block."""

    def __get__(self, instance: object, owner: type) -> int:
        theirs = (each for each in owner.__mro__ if each not in ToolEnvironment.__mro__)
        waits = any(inspect.iscoroutinefunction(member) for each in theirs for member in vars(each).values())
        return AsyncEnvironment.steps_per_process if waits else 1


class ToolEnvironment(AsyncEnvironment[ScenarioT, StateT, ToolCall, ToolResult]):
    """An environment in which each step is a call of a tool.

    Subclass it as `ToolEnvironment[Scenario, State]`, and define `scenario`, `start`, and methods with `@tool`. The
    action is a `ToolCall`, and the observation is a `ToolResult`.

    An episode ends when a tool calls `ctx.end`. After `max_steps` calls, which is 50 by default, the episode is
    truncated with the lowest score.

    Example:
        ```python
        class Guess(ToolEnvironment[int, Model]):
            name, version, tasks = "guess", "1", (Task("digit", "One digit", "easy"),)

            def scenario(self, setup):
                return setup.rng().randrange(10)

            def start(self, scenario, ctx):
                return Model(), "Guess my digit."

            @tool
            def guess(self, ctx, digit: Annotated[int, "From 0 to 9."]):
                '''Guess once.'''
                ctx.end(digit == ctx.scenario)
                return f"It was {ctx.scenario}."
        ```
    """

    max_steps = 50
    steps_per_process: ClassVar[Any] = _StepsPerProcess()
    """By default, 1 if the subclass has no async method, so that its tools can block, and otherwise 1,024."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ours = {*dir(ToolEnvironment), "name", "version", "tasks"}
        if clashes := [name for name, member in vars(cls).items() if is_tool(member) and name in ours]:
            raise TypeError(f"a tool cannot be called {clashes[0]}, since every environment has that attribute")

    @abstractmethod
    def start(self, scenario: ScenarioT, ctx: Context) -> tuple[StateT, Any] | Awaitable[tuple[StateT, Any]]:
        """Start an episode. This method can be sync or async.

        Args:
            scenario: The object that `scenario` returned.
            ctx: Makes recorded calls, if this method is async.

        Returns:
            The first state, and the first message for the agent, which can be text, JSON data or a model.
        """

    async def reset(self, scenario: ScenarioT, ctx: Context) -> tuple[StateT, ToolResult]:
        """Call `start`. A subclass defines `start`, and does not override this method.

        Args:
            scenario: The object that `scenario` returned.
            ctx: Makes recorded calls.

        Returns:
            The first state, and the first message as a `ToolResult`.
        """
        first = await _awaited(self.start(scenario, ctx))
        if not (isinstance(first, tuple) and len(first) == 2):
            raise TypeError("start must return the first state and what the model is shown, as in `State(), 'Hello'`")
        return first[0], ToolResult(result=to_jsonable_python(first[1]))

    async def step(
        self, scenario: ScenarioT, state: StateT, action: ToolCall, ctx: Context
    ) -> tuple[StateT, Outcome[ToolResult]]:
        """Call the requested tool. A subclass defines tools, and does not override this method.

        Args:
            scenario: The episode's scenario.
            state: The current state, of which the tool receives a copy.
            action: The tool's name and its arguments.
            ctx: Makes recorded calls.

        Returns:
            The next state and the outcome. A rejected call has an error result, a reward of 0 and the same state.
        """
        context = ToolContext(scenario, state.model_copy(deep=True), ctx)
        files = ctx.shell._snapshot
        try:
            returned = await self._call_tool(action, context)
        except ToolError as error:
            # Undo any changes to the workspace, because a rejected call must have no effect.
            ctx.shell._snapshot = files
            refusal = ToolResult(tool=action.tool[:100], result=str(error), error=True)
            return state, Outcome(refusal, 0.0, metadata={"reward_components": {}})
        result = ToolResult(tool=action.tool, result=to_jsonable_python(returned))
        outcome = Outcome(result, math.fsum(context.rewards.values()), metadata={"reward_components": context.rewards})
        if context._ending:
            outcome.done = True
            outcome.score, outcome.success = context._ending
        return context.state, outcome

    def text(self, observation: ToolResult) -> str:
        """Format a tool's result for a language model.

        Args:
            observation: The result of `start` or of a tool call.

        Returns:
            Text unchanged, None as "Done.", and any other result as JSON. An error starts with "Error:".
        """
        result = "Done." if observation.result is None else observation.result
        shown = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        return f"Error: {shown}" if observation.error else shown

    def view(self, observation: ToolResult) -> Sequence[Widget]:
        """Show a tool's result in the dashboard.

        Args:
            observation: The result of `start` or of a tool call.

        Returns:
            One `Text` widget, with the tool's name as its title.
        """
        title, is_data = observation.tool or "Start", isinstance(observation.result, dict | list)
        text = json.dumps(observation.result, ensure_ascii=False, indent=2) if is_data else self.text(observation)
        return [Text(title=title, text=text, code=is_data, tone="bad" if observation.error else "plain")]

    async def _call_tool(self, action: ToolCall, context: ToolContext[ScenarioT, StateT]) -> Any:
        methods = methods_of(type(self))
        try:
            if action.tool not in methods:
                raise UnknownTool(action.tool, methods)
            given = read_arguments(action.arguments)
        except EnvhostError as error:
            raise ToolError(error.message) from None
        method = methods[action.tool]
        arguments = method.read(given) | ({CONTEXT: context} if method.takes_context else {})
        return await _awaited(getattr(self, action.tool)(**arguments))

    def _call_schema(self) -> Schema:
        return call_schema(list(methods_of(type(self)).values()))

    def _published_tools(self) -> dict[str, Any]:
        methods = methods_of(type(self)).values()
        tools = (
            listing.Tool(each.name, each.description, parameters_of(each), {"tool": each.name, "arguments": {}})
            for each in methods
        )
        reply_tool = next((each.name for each in methods if each.receives_replies), None)
        return listing.description_fields(tools) | {"reply_tool": reply_tool}


@functools.cache
def methods_of(kind: type) -> dict[str, ToolMethod]:
    """Return a class's tools in the order of their definitions.

    An override without `@tool` keeps the inherited definition. Setting the attribute to None removes the tool.
    """
    marked = {name: each for base in reversed(kind.__mro__) for name, each in vars(base).items() if is_tool(each)}
    methods = {name: define(name, member) for name, member in marked.items() if callable(getattr(kind, name))}
    if not methods:
        raise TypeError("it has no tool; put @tool on at least one method")
    if len(receivers := [name for name, each in methods.items() if each.receives_replies]) > 1:
        raise TypeError(f"only one tool can receive replies, and {' and '.join(receivers)} have reply=True")
    return methods


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
