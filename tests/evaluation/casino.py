"""A game that a policy can win, lose, or break in several ways, and a shop to talk in."""

import os
import time
from pathlib import Path

from envhost import AsyncEnvironment, Model, Outcome, Task, tool
from tests.tools.toys import Till


class Options(Model):
    odds: dict[str, int] = {}
    rules: str = ""
    unlucky_seed: int = -1


class Move(Model):
    move: str
    say: str = ""


class Table(Model):
    winnable: bool
    said: str = ""


class Casino(AsyncEnvironment[Table, Model, Move, Table]):
    """The move `play` wins one game in four."""

    name, version, instructions, max_steps = "casino", "1", "Play.", 3
    tasks = (Task("play", "Play", "easy"),)
    options_type = Options
    reward_range = (-1.0, 1.0)

    def scenario(self, setup):
        if setup.seed == setup.options.unlucky_seed:
            raise RuntimeError("no table")
        return Table(winnable=setup.seed % 4 == 0)

    async def reset(self, scenario, ctx):
        return Model(), scenario

    async def step(self, scenario, state, action, ctx):
        if action.move == "raise":
            raise RuntimeError(action.say)
        if action.move == "raise once" and not Path(action.say).exists():
            Path(action.say).touch()
            raise RuntimeError("a hiccup")
        if action.move == "exit":
            os._exit(3)
        if action.move == "judge":
            await ctx.llm("judge", action.say)
        if action.move == "echo":
            return state, Outcome(Table(winnable=scenario.winnable, said=action.say), 0.0)
        if action.move == "hang":
            time.sleep(30)
        won = scenario.winnable
        return state, Outcome(scenario, 1.0 if won else -1.0, done=True, score=float(won), success=won)

    def text(self, observation):
        if observation.said == "unspeakable":
            raise RuntimeError("no words")
        return f"{'winnable' if observation.winnable else 'hopeless'} {observation.said}".strip()


class Hasty(Casino):
    name, step_deadline_s, steps_per_process = "hasty", 0.3, 1


class Shop(Till):
    """A tool environment that goes on after a plain reply."""

    name = "shop"

    @tool(reply=True)
    def pay(self, ctx, words: str):
        """Talk about paying."""
        return f"You said: {words}"
