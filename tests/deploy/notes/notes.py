"""A shell environment in which the agent adds a line to a file, and pytest grades it."""

from envhost import ShellEnvironment, Task

TEST = "def test_notes():\n    assert open('notes.txt').read().split() == ['first', 'second']\n"


class Notes(ShellEnvironment[None]):
    name = "notes"
    version = "1"
    tasks = (Task("add", "Add a line", "easy"),)

    def scenario(self, setup):
        return None

    async def prepare(self, scenario, shell):
        await shell.write("notes.txt", "first\n")
        return "Add the line `second` to notes.txt."

    def graded_paths(self, scenario):
        return ["notes.txt"]

    async def grade(self, scenario, shell):
        await shell.write("test_notes.py", TEST)
        return float((await shell.run("python3 -m pytest")).exit_code == 0)
