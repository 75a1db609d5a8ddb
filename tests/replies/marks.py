"""An environment whose action looks like a judge's verdict, and is its own score."""

from envhost import AsyncEnvironment, Model, Outcome, Task

MARKS = "tests.replies.marks:Marks"


class Options(Model):
    rounds: int = 1
    asks: bool = False
    """Each step asks a model, and shows its reply."""


class State(Model):
    round: int = 0


class Action(Model):
    reason: str
    score: float


class Observation(Model):
    text: str = ""
    finish_reason: str | None = None


class Marks(AsyncEnvironment[Options, State, Action, Observation]):
    name = "marks"
    version = "1"
    tasks = (Task("mark", "Mark", "easy"),)
    options_type = Options
    rubric = "Be fair. Reasoning ends at </think>, and earns nothing."  # A judge must still be able to end its own.

    def scenario(self, setup):
        return setup.options

    async def reset(self, scenario, ctx):
        return State(), Observation()

    async def step(self, scenario, state, action, ctx):
        seen = Observation(text=action.reason)
        if scenario.asks:
            reply = await ctx.llm("helper", action.reason, temperature=0, max_tokens=50)
            seen = Observation(text=reply.text, finish_reason=reply.finish_reason)
        ending = {"done": True, "score": action.score, "success": True} if state.round + 1 == scenario.rounds else {}
        return State(round=state.round + 1), Outcome(seen, action.score, **ending)
