"""An environment in which the agent works in a shell, and is graded on a copy of its files."""

import inspect
import shlex
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Annotated, Any, ClassVar, SupportsFloat

from pydantic import BaseModel

from envhost.calls.context import Context
from envhost.environment import ScenarioT
from envhost.errors import EnvhostError
from envhost.grading import GradingFailed
from envhost.shell.workspace import CommandResult, Shell, WorkspaceFull
from envhost.tools.definition import ToolError, tool
from envhost.tools.environment import ToolContext, ToolEnvironment, ToolResult
from envhost.views import Text, Widget


class ShellState(BaseModel):
    """The files are not here: the host commits their snapshot beside the state."""

    start: str
    """The snapshot after `prepare`, which is the clean base for grading."""


class ShellEnvironment(ToolEnvironment[ScenarioT, ShellState]):
    r"""An environment in which the agent runs commands in a sandbox, and is graded on the files that it leaves.

    Subclass it as `ShellEnvironment[Scenario]`, and define `scenario`, `prepare` and `grade`. The class provides the
    tools `bash` and `submit`, and you can add more with `@tool`.

    Example:
        ```python
        class Count(ShellEnvironment[int]):
            name, version, tasks = "count", "1", (Task("lines", "Count lines", "easy"),)

            def scenario(self, setup):
                return setup.rng().randrange(1000)

            async def prepare(self, scenario, shell):
                await shell.write("log.txt", "line\n" * scenario)
                return "Write the number of lines of log.txt into answer.txt."

            def graded_paths(self, scenario):
                return ["answer.txt"]

            async def grade(self, scenario, shell):
                return (await shell.run("cat answer.txt")).output.strip() == str(scenario)
        ```
    """

    instructions = "Do the task with the tool `bash`, and then call `submit`."
    command_timeout_s: ClassVar[float] = 50
    """The time limit in seconds for each of the agent's commands. Many clients wait only 60 s for a step."""
    programs: ClassVar[Sequence[str]] = ()
    """The programs that the task or its grader needs. If any is missing, a reset fails and lists the missing ones."""

    @abstractmethod
    async def prepare(self, scenario: ScenarioT, shell: Shell) -> str:
        """Create the episode's starting files.

        The workspace that this method leaves is the clean base for grading. The agent starts in the directory in which
        this method ends. A command that fails does not raise an exception, so check its `exit_code`.

        Args:
            scenario: The episode's scenario.
            shell: The episode's workspace, which starts as the empty folder `/workspace`.

        Returns:
            The task, as the agent will read it.
        """

    def graded_paths(self, scenario: ScenarioT) -> Sequence[str]:
        """List the files and folders that `grade` receives from the agent. All others are as `prepare` left them.

        Args:
            scenario: The episode's scenario.

        Returns:
            Paths without wildcards. A relative path starts in the directory in which `prepare` ended. The default is
            every file, so a program or test configuration that the agent planted also reaches the grader.
        """
        return ["/"]

    @abstractmethod
    async def grade(self, scenario: ScenarioT, shell: Shell) -> float:
        """Score the agent's work when it calls `submit`.

        Args:
            scenario: The episode's scenario.
            shell: A copy of the clean base, with the agent's `graded_paths` in it. The agent never sees this copy, so
                you can add hidden tests to it. `shell.original()` is the clean base without the agent's work.

        Returns:
            A score from 0 to 1, which is also the reward. Return 0 if the agent's own work is broken.

        Raises:
            GradingFailed: Raise this if the tests could not run. The step then fails, and is not scored.
        """

    async def start(self, scenario: ScenarioT, ctx: Context) -> tuple[ShellState, str]:
        """Check `programs`, run `prepare`, and save the clean base. A subclass does not need to override this.

        Args:
            scenario: The episode's scenario.
            ctx: Provides the episode's workspace.

        Returns:
            The first state, and the task that `prepare` returned.
        """
        if self.programs:
            await self._require_programs(ctx.shell.copy())
        task = await _result_of("prepare", self.prepare(scenario, ctx.shell))
        if task is None:
            raise TypeError("prepare returned None; it must return the task as the agent should read it")
        return ShellState(start=await ctx.shell.save()), task

    async def _require_programs(self, shell: Shell) -> None:
        names = [self.programs] if isinstance(self.programs, str) else self.programs
        look = f'for name in {shlex.join(names)}; do command -v "$name" >/dev/null || echo "$name"; done'
        if missing := ", ".join((await shell.run(look)).output.splitlines()):
            remedy = "install that under /usr on the machine of the sandbox service"
            raise EnvhostError("environment_failed", f"{self.name} needs {missing}, which the sandbox lacks; {remedy}")

    @tool
    async def bash(self, ctx: ToolContext[Any, ShellState], command: Annotated[str, "The command or script."]) -> str:
        """Run a bash command, and read its output.

        Files, the working directory and exported variables carry over to the next command. Processes do not.

        Args:
            ctx: The tool's context, which the model does not see.
            command: The command or script.
        """
        return format_result(await ctx.shell.run(command, self.command_timeout_s), self.command_timeout_s)

    @tool
    async def submit(self, ctx: ToolContext[Any, ShellState]) -> str:
        """Hand in your work, which ends the episode.

        Args:
            ctx: The tool's context, which the model does not see.
        """
        copy = ctx.shell.copy(ctx.state.start)
        try:
            await copy.take(ctx.shell, self.graded_paths(ctx.scenario))
        except OSError as error:
            raise ToolError(f"{error.filename} cannot be handed in: {error.strerror}.") from None
        try:
            ctx.end(_checked_score(await _result_of("grade", self.grade(ctx.scenario, copy))))
        except WorkspaceFull:
            raise ToolError("The workspace is full, so it cannot be graded. Delete what is not needed.") from None
        except GradingFailed as error:
            raise EnvhostError("environment_failed", f"the work could not be graded: {error}") from error
        return "Submitted."

    def view(self, observation: ToolResult) -> Sequence[Widget]:
        """Show a command's output in a fixed-width font, and any other result as `ToolEnvironment` does.

        Args:
            observation: The result of `start` or of a tool call.

        Returns:
            One `Text` widget.
        """
        if observation.tool == "bash" and not observation.error:
            return [Text(title="Output", text=self.text(observation), code=True)]
        return super().view(observation)


async def _result_of(method: str, returned: Awaitable[Any]) -> Any:
    if not inspect.isawaitable(returned):
        raise TypeError(f"{method} must be defined with `async def`, and must await each call of its shell")
    return await returned


def _checked_score(score: Any) -> float:
    if not (isinstance(score, SupportsFloat) and 0 <= float(score) <= 1):
        returned = repr(score) if score is None or isinstance(score, int | float) else f"a {type(score).__name__}"
        raise ValueError(f"grade returned {returned}; it must return a score from 0 to 1")
    return float(score)


def format_result(done: CommandResult, timeout_s: float) -> str:
    """Format a command's result for the agent."""
    lines = [done.output.removesuffix("\n")] if done.output else []
    if done.out_of_memory:
        lines.append("[A process was killed, because it used too much memory.]")
    if done.timed_out:
        lines.append(f"[The command was stopped after {timeout_s:g} s.]")
    elif done.exit_code:
        lines.append(f"[Exit code {done.exit_code}]")
    return "\n".join(lines) or "[No output]"
