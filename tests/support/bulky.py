"""Moody, with observations of any size, options of any shape, and steps and audits that wait until they are let go."""

import os
import time
from pathlib import Path

from msgspec.structs import replace

from envhost import Task
from harness import moody

GATE = "BULKY_GATE"
"""The variable that names a folder. Each process that waits leaves a file there, and goes on once `open` is there."""


def wait_at_the_gate():
    gate = Path(os.environ[GATE])
    (gate / f"waiting-{os.getpid()}").touch()
    while not (gate / "open").exists():
        time.sleep(0.05)
    return 0.5


class Options(moody.Options):
    extra: dict = {}


class Bulky(moody.Moody):
    name = "bulky"
    tasks = (Task("add", "Add", "easy", grader=wait_at_the_gate),)
    options_type = Options

    def step(self, scenario, state, action):
        """With `do` as `show`, the metadata takes `size` bytes of text in place of the state."""
        if action.do == "wait":
            wait_at_the_gate()
        if action.do != "show":
            return super().step(scenario, state, action)
        state, outcome = super().step(scenario, state, action.model_copy(update={"size": 0}))
        return state, replace(outcome, metadata={"text": "x" * action.size})
