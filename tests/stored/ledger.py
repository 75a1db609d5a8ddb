"""An environment with files, whose episodes are in the saved folders from format 2 on."""

from envhost import ShellEnvironment, Task

LEDGER = "tests.stored.ledger:Ledger"
SUBMIT = {"tool": "submit"}


def bash(command):
    return {"tool": "bash", "arguments": {"command": command}}


class Ledger(ShellEnvironment[None]):
    """The score is 1 if `ledger` says what `rule` does. The grader has `rule` only from the saved clean base."""

    name = "ledger"
    version = "1"
    tasks = (Task("keep", "Keep the ledger", "easy"),)

    def scenario(self, setup):
        return None

    async def prepare(self, scenario, shell):
        await shell.write_files({"rule": "1\n2\n", "old/entry": "0\n"})
        return "Count to two."

    def graded_paths(self, scenario):
        return ["/workspace/ledger"]

    async def grade(self, scenario, shell):
        return float(await shell.read("ledger") == await shell.read("rule"))
