"""The environment for imported Harbor tasks. An episode needs only its row and the blob store."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from envhost.calls.context import Context
from envhost.environment import Outcome, Setup
from envhost.errors import EnvhostError
from envhost.grading import GradingFailed
from envhost.harbor.rows import SOLUTIONS, HarborTask, Stage
from envhost.harbor.verifier import run_tests
from envhost.shell.environment import ShellEnvironment, ShellState, format_result
from envhost.shell.messages import LONGEST_COMMAND_S
from envhost.shell.workspace import Shell
from envhost.tools.definition import ToolError, tool
from envhost.tools.environment import ToolCall, ToolContext, ToolResult

COMMAND_TIMEOUT_S = 180
SETUP_TIMEOUT_S = 600
_SUBMIT = ToolCall(tool="submit")


class HarborState(ShellState):
    rewards: list[float] = []
    """The rewards of the stages that have been graded."""
    spent_s: float = 0.0
    """How long the agent's commands have run in this stage."""


class HarborEnvironment(ShellEnvironment[HarborTask]):
    """The base class of imported task sets. A subclass sets `name`, `folder` and `tasks = read_tasks(folder)`."""

    version = "1"
    description = "Harbor tasks, each in its own image and graded by its own tests."
    max_steps = 500
    state_type = HarborState
    folder: ClassVar[Path]

    def scenario(self, setup: Setup[Any]) -> HarborTask:
        return HarborTask.model_validate(setup.row)

    async def prepare(self, scenario: HarborTask, shell: Shell) -> str:
        shell.restore(scenario.image)
        return await _begin(scenario.stages[0], shell)

    async def start(self, scenario: HarborTask, ctx: Context) -> tuple[HarborState, str]:
        return HarborState(start=scenario.image), await self.prepare(scenario, ctx.shell)

    def graded_paths(self, scenario: HarborTask) -> Sequence[str]:
        return scenario.stages[0].artifacts or ["/"]

    async def grade(self, scenario: HarborTask, shell: Shell) -> float:
        """Run the current stage's tests. Here and in `graded_paths`, `scenario` contains only the remaining stages."""
        return await run_tests(scenario.stages[0], shell)

    @tool
    async def bash(
        self,
        ctx: ToolContext[HarborTask, Any],
        command: Annotated[str, "The command or script."],
        timeout_s: Annotated[
            float, Field(gt=0, le=LONGEST_COMMAND_S, description="It is stopped after this many seconds.")
        ] = COMMAND_TIMEOUT_S,
    ) -> str:
        """Run a bash command, and read its output.

        Files, the working directory and exported variables carry over to the next command. Processes do not.
        """
        limit_s = ctx.scenario.stages[len(ctx.state.rewards)].agent_timeout_s or float("inf")
        left_s = limit_s - ctx.state.spent_s
        done = await ctx.shell.run(command, min(timeout_s, left_s))
        ctx.state.spent_s += done.duration_s
        shown = format_result(done, round(min(timeout_s, left_s), 1))
        if ctx.state.spent_s >= limit_s or (done.timed_out and left_s <= timeout_s):
            return f"{shown}\n[Your {limit_s:g} s for commands are used up.]\n{await self.submit(ctx)}"
        return shown

    @tool
    async def submit(self, ctx: ToolContext[HarborTask, Any]) -> str:
        """Hand in your work. That ends the episode, unless the task has another part."""
        task, state = ctx.scenario, ctx.state
        rest = task.model_copy(update={"stages": task.stages[len(state.rewards) :]})
        stage, *later = rest.stages
        copy = ctx.shell.copy(stage.tests if stage.artifacts else task.image)
        try:
            await copy.take(ctx.shell, self.graded_paths(rest))
            reward = await self.grade(rest, copy)
            state.rewards, state.spent_s = [*state.rewards, reward], 0.0
            if later and (stage.min_reward is None or reward >= stage.min_reward):
                return f"Submitted. This is the task's next part.\n\n{await _begin(later[0], ctx.shell)}"
        except OSError as error:
            raise ToolError(f"Your work cannot be handed in, because of {error.filename}: {error.strerror}.") from None
        except GradingFailed as error:
            raise EnvhostError("environment_failed", str(error)) from error
        ctx.end(reward if task.strategy == "final" else statistics.fmean(state.rewards))
        return "Submitted."

    async def step(
        self, scenario: HarborTask, state: ShellState, action: ToolCall, ctx: Context
    ) -> tuple[ShellState, Outcome[ToolResult]]:
        state, outcome = await super().step(scenario, state, action, ctx)
        outcome.truncated = outcome.done and action.tool == "bash"
        return state, outcome

    def reference(self, scenario: HarborTask) -> list[ToolCall]:
        """Return the calls that unpack and run the task's `solution/solve.sh`, which is in no snapshot and no row."""
        try:
            stages = json.loads((self.folder / SOLUTIONS / f"{scenario.name}.json").read_bytes())
        except FileNotFoundError:
            raise NotImplementedError(f"{scenario.name} has no solution/solve.sh") from None
        return [call for commands in stages for call in (*map(_bash, commands), _SUBMIT)]


def _bash(command: str) -> ToolCall:
    return ToolCall(tool="bash", arguments={"command": command, "timeout_s": LONGEST_COMMAND_S})


async def _begin(stage: Stage, shell: Shell) -> str:
    if stage.files:
        await shell.take(shell.copy(stage.files), stage.file_paths)
    if stage.setup and (done := await shell.run(stage.setup, SETUP_TIMEOUT_S)).exit_code:
        raise EnvhostError("environment_failed", f"the task's setup.sh failed: {format_result(done, SETUP_TIMEOUT_S)}")
    return stage.instruction
