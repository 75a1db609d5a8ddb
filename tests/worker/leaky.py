"""An environment that keeps a flag in its module, where every session of a process sees it."""

import os
import time
from pathlib import Path

from pydantic import field_validator

from envhost import Environment
from harness import moody

LEAKY = "tests.worker.leaky:Leaky"
SET_THE_FLAG = {"do": "set the flag"}
is_generous = False


class Action(moody.Action):
    @field_validator("do")
    @classmethod
    def needs_the_flag(cls, do):
        if do == "use the flag" and not is_generous:
            raise ValueError("there is no flag")
        return do


class Leaky(moody.Moody, Environment[tuple, moody.State, Action, moody.Observation]):
    """Every reward is 0, until an action sets the flag. The files that an action names steer its later runs."""

    name = "leaky"

    def step(self, scenario, state, action):
        global is_generous
        if runs := action.extra.get("runs"):
            with Path(runs).open("a") as file:
                print(os.getpid(), file=file)
        while (hold := action.extra.get("hold")) and Path(hold).exists():
            time.sleep(0.02)
        if (die := action.extra.get("die")) and Path(die).exists():
            os._exit(3)
        state, outcome = super().step(scenario, state, action)
        outcome.reward = float(is_generous and action.do != "rest")
        is_generous = is_generous or action.do == "set the flag"
        if action.do == "read the clock":
            outcome.metadata["now"] = time.time_ns()
        return state, outcome


class Relapsing(Leaky):
    name = "relapsing"


class Restless(Leaky):
    name = "restless"


class LeakyTwo(Leaky):
    version = "2"

    def step(self, scenario, state, action):
        state, outcome = super().step(scenario, state, action)
        outcome.reward = 2.0
        return state, outcome
