"""An environment whose long graders misbehave. Files in the folder GRADED_FOLDER steer them."""

import os
import signal
import time
from pathlib import Path

from envhost import GradingFailed, LongGrader, Verdict
from harness.moody import Moody

FOLDER = Path(os.environ["GRADED_FOLDER"])
VERSION = FOLDER / "version"


def tally(ending):
    """1 for one action, and 0 for any other number."""
    return Verdict(float(len(ending.actions) == 1), {"total": ending.state.total, "goal": ending.scenario[0].goal})


def gated(ending):
    """Waits for the file that the first action names. Each try notes its process."""
    gate = FOLDER / ending.actions[0].extra["gate"]
    with gate.with_suffix(".tries").open("a") as tries:
        print(os.getpid(), file=tries)
    while not gate.exists():
        time.sleep(0.02)
    if gate.read_text() == "refuse":
        raise GradingFailed("the gate says no")
    return Verdict(0.5, {"process": os.getpid()})


def slow(ending):
    time.sleep(0.05)
    return tally(ending)


class Graded(Moody):
    name = "graded"
    instructions = "Reach the goal."
    rubric = "Prefer few steps."
    long_graders = {
        "tally": LongGrader(tally, VERSION.read_text() if VERSION.exists() else "1"),
        "gated": LongGrader(gated, "1", deadline_s=300),
        "slow": LongGrader(slow, "1"),
        "raises": LongGrader(lambda _: 1 / 0, "1"),
        "hangs": LongGrader(lambda _: time.sleep(600), "1", deadline_s=0.2),
        "killed": LongGrader(lambda _: os.kill(os.getpid(), signal.SIGKILL), "1"),
        "nan": LongGrader(lambda _: Verdict(float("nan")), "1"),
        "infinite": LongGrader(lambda _: Verdict(float("inf")), "1"),
        "too-high": LongGrader(lambda _: Verdict(1.5), "1"),
        "wordy": LongGrader(lambda _: Verdict(1, {"text": "x" * 2_000_000}), "1"),
    }

    def step(self, scenario, state, action):
        state, outcome = super().step(scenario, state, action)
        if action.do == "clock":
            outcome.metadata["now"] = time.time_ns()
        return state, outcome
