"""`Sums` with a model that poses the question and comments on each answer, and ways to break it."""

import asyncio
import datetime
import random
import uuid

from envhost import AsyncEnvironment
from tests.checker.sums import Action, Observation, State, Sums

RULES = "You host a quiz. Be brief and kind. " * 20


def chatter(messages):
    """A model that never says the same twice."""
    return uuid.uuid4().hex


class Quiz(AsyncEnvironment[list, State, Action, Observation]):
    name, version, description, instructions = "quiz", "1", Sums.description, Sums.instructions
    tasks, options_type, max_steps = Sums.tasks[:1], Sums.options_type, Sums.max_steps
    scenario, oracle, cheats = Sums.scenario, Sums.oracle, Sums.cheats

    def prompt(self, action):
        return f"{RULES}The answer given is {action.answer}."

    async def reset(self, scenario, ctx):
        welcome = await ctx.llm("host", f"{RULES}Welcome the player.")
        return State(), scenario[0].model_copy(update={"task": welcome.text})

    async def step(self, scenario, state, action, ctx):
        comment, ticket = await asyncio.gather(
            ctx.llm("host", self.prompt(action), temperature=1), ctx.effect("ticket", random.random)
        )
        state, outcome = Sums().step(scenario, state, action)
        outcome.metadata |= {"comment": comment.text, "ticket": ticket}
        return state, outcome


class DrawsInThePrompt(Quiz):
    def prompt(self, action):
        return f"{RULES}Your mood is {random.random()}."


class DateInThePrompt(Quiz):
    def prompt(self, action):
        return f"{RULES}Today is {datetime.date.today()}."


class DrawsAnArgument(Quiz):
    async def step(self, scenario, state, action, ctx):
        await ctx.effect("search", dict, query="sums", request_id=uuid.uuid4().hex)
        return await super().step(scenario, state, action, ctx)


class BypassesCtx(Quiz):
    async def step(self, scenario, state, action, ctx):
        state, outcome = await super().step(scenario, state, action, ctx)
        outcome.metadata["ticket"] = await asyncio.to_thread(random.random)
        return state, outcome


class CachesAReply(Quiz):
    asked = set()

    async def step(self, scenario, state, action, ctx):
        if action.answer not in self.asked:
            self.asked.add(action.answer)
            await ctx.llm("host", "Is this a number?")
        return await super().step(scenario, state, action, ctx)


class KeepsTheChat(Quiz):
    def __init__(self):
        self.chat = []

    def prompt(self, action):
        self.chat.append(action.answer)
        return f"{RULES}The answers so far are {self.chat}."


class KeepsTheActionWhileItWaits(Quiz):
    async def step(self, scenario, state, action, ctx):
        self.action = action
        await ctx.llm("host", "Drum roll, please.")
        return await super().step(scenario, state, self.action, ctx)


class WaitsForEver(Quiz):
    step_deadline_s = 1

    async def step(self, scenario, state, action, ctx):
        await asyncio.Event().wait()
