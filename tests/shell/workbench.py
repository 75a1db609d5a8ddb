"""A shell environment whose score is whatever the file `work/score` says."""

import asyncio

from envhost import GradingFailed, ShellEnvironment, Task, ToolError, tool


class Workbench(ShellEnvironment[str]):
    name = "workbench"
    version = "1"
    tasks = (Task("clean", "Graded in a clean base", "easy"), Task("copy", "Graded on a copy", "easy"))
    max_steps = 600

    def scenario(self, setup):
        return setup.task

    async def prepare(self, scenario, shell):
        await shell.write("given.txt", "given\n")
        return "Begin."

    def graded_paths(self, scenario):
        return ["work"] if scenario == "clean" else super().graded_paths(scenario)

    async def grade(self, scenario, shell):
        await shell.write("/hidden/test.sh", 'cat planted 2>/dev/null || echo "${SCORE:-$(cat work/score)}"')
        done = await shell.run("bash /hidden/test.sh")
        try:
            return float(done.output)
        except ValueError:
            raise GradingFailed(f"the test said {done.output!r}") from None

    @tool
    async def run(self, ctx, commands: list[str], timeout: float = 60, then: str = ""):
        """Gather some commands, and then do nothing, refuse the call, raise or hang."""
        done = await asyncio.gather(*(ctx.shell.run(each, timeout) for each in commands))
        if then == "refuse":
            raise ToolError("Refused.")
        if then == "raise":
            raise RuntimeError("a bug")
        if then == "hang":
            await asyncio.sleep(600)
        return done

    @tool
    def idle(self):
        """Use no shell."""


def bash(command):
    return {"tool": "bash", "arguments": {"command": command}}


def run(*commands, **more):
    return {"tool": "run", "arguments": {"commands": list(commands), **more}}


IDLE, SUBMIT = {"tool": "idle"}, {"tool": "submit"}
WORKBENCH = "tests.shell.workbench:Workbench"
