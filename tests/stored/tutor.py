"""An environment in two versions. The episodes in `release-0.2.0` store the digest of this file, so never edit it."""

import os
import time

from envhost import AsyncEnvironment, Model, Outcome, Task

TUTOR, TUTOR_TWO = "tests.stored.tutor:Tutor", "tests.stored.tutor:TutorTwo"


class State(Model):
    steps: int = 0


class Action(Model):
    do: str = ""


class Text(Model):
    text: str = ""


class Tutor(AsyncEnvironment[None, State, Action, Text]):
    """An episode has three steps, and each step's reward is the version's number."""

    name = "tutor"
    version = "1"
    tasks = (Task("learn", "Learn", "easy"),)
    reward_range = (0.0, 2.0)
    choices = {"rest": {"do": ""}}

    def scenario(self, setup):
        return None

    async def reset(self, scenario, ctx):
        return State(), Text()

    async def step(self, scenario, state, action, ctx):
        text, reward = "", float(self.version)
        if action.do == "exit":
            os._exit(3)
        if action.do == "read the clock":
            text = str(time.time_ns())
        if action.do == "ask twice":
            text = " ".join([(await ctx.llm("teacher", question)).text for question in ("First?", "Second?")])
        ending = {"done": True, "score": 1.0, "success": True} if state.steps == 2 else {}
        metadata = {"reward_components": {"version": reward}}
        return State(steps=state.steps + 1), Outcome(Text(text=text), reward, metadata=metadata, **ending)


class TutorTwo(Tutor):
    version = "2"
    earlier_versions = ["1"]
