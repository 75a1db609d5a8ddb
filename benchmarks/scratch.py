"""The shell environment that `benchmarks.sandbox` plays."""

from envhost import ShellEnvironment, Task

SCRATCH = "benchmarks.scratch:Scratch"


def append(line: str) -> str:
    """A command that adds a line to a file, and prints the file."""
    return f"echo {line} >> /tmp/notes && cat /tmp/notes"


class Scratch(ShellEnvironment[int]):
    """Its reset runs a command that writes the seed, so no two episodes begin with the same files."""

    name = "scratch"
    version = "1"
    tasks = (Task("notes", "Keep notes", "easy"),)

    def scenario(self, setup):
        return setup.seed

    async def prepare(self, scenario, shell):
        return (await shell.run(append(str(scenario)))).output

    async def grade(self, scenario, shell):
        return float((await shell.read("/tmp/notes")).startswith(f"{scenario}\n"))
