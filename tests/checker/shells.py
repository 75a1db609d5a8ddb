"""Small environments on `ctx.shell`, honest and broken."""

import asyncio
import random
from typing import Annotated

from envhost import Dataset, ShellEnvironment, Task, ToolCall, tool

SUBMIT = ToolCall(tool="submit")


def bash(command):
    return ToolCall(tool="bash", arguments={"command": command})


def scripted(*commands):
    actions = iter([*map(bash, commands), SUBMIT])
    return lambda observation: next(actions)


class Copy(ShellEnvironment[int]):
    name, version, description = "copy", "1", "Copy a file."
    tasks = (Task("one", "One file", "easy"),)

    def scenario(self, setup):
        return setup.rng().randrange(10**9)

    async def prepare(self, scenario, shell):
        await shell.write("given", str(scenario))
        return "Copy given to answer."

    def graded_paths(self, scenario):
        return ["answer"]

    async def grade(self, scenario, shell):
        return (await shell.run("cat answer")).output == str(scenario)

    def oracle(self):
        return scripted("cp given answer")

    def cheats(self, rng):
        return {"change_both": scripted("echo 1 | tee given answer")}


class Rows(Copy):
    tasks = (Task("rows", "Rows", "easy", dataset=Dataset([{"number": n} for n in range(3)], holdout=False)),)

    def scenario(self, setup):
        return setup.row["number"]

    def reference(self, scenario):
        return [bash(f"printf {scenario} > draft"), bash("mv draft answer"), SUBMIT]

    def cheats(self, rng):
        return {}


class ForgetsToSubmit(Rows):
    def reference(self, scenario):
        return super().reference(scenario)[:-1]


class NoSolution(Rows):
    def reference(self, scenario):
        return []


class PaysForNothing(Copy):
    async def grade(self, scenario, shell):
        return 0.1 + 0.9 * await super().grade(scenario, shell)


class GradesEveryFile(Copy):
    def graded_paths(self, scenario):
        return ["/"]

    async def grade(self, scenario, shell):
        return (await shell.run('[ "$(cat given)" = "$(cat answer)" ]')).exit_code == 0


class DrawsAFile(Copy):
    async def prepare(self, scenario, shell):
        await shell.write("notes", f"the lucky number is {random.random()}")
        return await super().prepare(scenario, shell)


class Peeks(Copy):
    async def prepare(self, scenario, shell):
        await shell.write("mark", str(scenario))
        return await super().prepare(scenario, shell)

    @tool
    async def peek(self, ctx, note: Annotated[str, "Any text."]):
        """Raises unless the files are those of this episode."""
        assert await ctx.shell.read("mark") == str(ctx.scenario)


class SlowCommand(Copy):
    step_deadline_s = 1

    async def prepare(self, scenario, shell):
        await shell.run("sleep 1.7")
        return await super().prepare(scenario, shell)


class HangsAfterACommand(Copy):
    step_deadline_s = 1

    async def prepare(self, scenario, shell):
        await shell.run("true")
        await asyncio.Event().wait()


class NoTimeAtAll(Copy):
    async def prepare(self, scenario, shell):
        await shell.run("true", timeout=0)


class NeedsAProgram(Copy):
    programs = ("cat", "no-such-program")


class NeedsOneProgram(Copy):
    programs = "no-such-program"


class SyncPrepare(Copy):
    def prepare(self, scenario, shell):
        return "Copy given to answer."


class StatesNoTask(Copy):
    async def prepare(self, scenario, shell):
        await super().prepare(scenario, shell)


class SyncGrade(Copy):
    def grade(self, scenario, shell):
        return 1.0


class ReturnsNoScore(Copy):
    async def grade(self, scenario, shell):
        await super().grade(scenario, shell)


class ReturnsPercent(Copy):
    async def grade(self, scenario, shell):
        return 100 * await super().grade(scenario, shell)


class GradesAnotherPath(Copy):
    def graded_paths(self, scenario):
        return ["answers"]


class Hasty(Copy):
    command_timeout_s = 2
