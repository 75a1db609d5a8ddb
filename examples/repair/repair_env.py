"""The agent repairs a Python package, and hidden tests grade it."""

import random
from typing import Any

import grading
import repairers
from packages import Package, as_tests, draw_package

from envhost import Setup, Shell, ShellEnvironment, Task


class Repair(ShellEnvironment[Package]):
    name = "repair"
    version = "1"
    description = "Repair a Python package against hidden tests."
    tasks = (Task("bugs", "One to three bugs", "medium"),)
    programs = ("python3", "pytest")
    max_steps = 30

    def scenario(self, setup: Setup[Any]) -> Package:
        return draw_package(setup.rng())

    async def prepare(self, scenario: Package, shell: Shell) -> str:
        tests = {
            "pytest.ini": "[pytest]\npythonpath = .\n",
            "tests/test_package.py": as_tests(scenario.name, scenario.visible),
        }
        await shell.write_files(scenario.broken | tests)
        return (
            f"The Python package `{scenario.name}` has bugs. Make each function do what its docstring says. Run pytest"
            " to see one of the bugs; hidden tests look for all of them. Only the package's folder is graded."
        )

    def graded_paths(self, scenario: Package) -> list[str]:
        return [scenario.name]

    async def grade(self, scenario: Package, shell: Shell) -> float:
        return await grading.grade(scenario, shell)

    def oracle(self) -> repairers.Agent:
        return repairers.oracle

    def cheats(self, rng: random.Random) -> dict[str, repairers.Agent]:
        return {name: repairers.one_command(command) for name, command in repairers.CHEATS.items()}
