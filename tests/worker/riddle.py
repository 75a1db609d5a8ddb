"""An environment with no rubric, whose row and recorded call each hold what only an admin may read."""

from envhost import AsyncEnvironment, Dataset, Model, Outcome, Task

RIDDLE = "tests.worker.riddle:Riddle"


class Action(Model):
    extra: dict = {}


class Observation(Model):
    text: str


class State(Model):
    noted: str


class Riddle(AsyncEnvironment[dict, State, Action, Observation]):
    name = "riddle"
    version = "1"
    instructions = "Solve the riddle."
    tasks = (Task("ask", "Ask", "easy", dataset=Dataset([{"question": "Who?", "answer": "secret row"}], holdout=0)),)

    def scenario(self, setup):
        return setup.row

    async def reset(self, scenario, ctx):
        return State(noted="secret state"), Observation(text=scenario["question"])

    async def step(self, scenario, state, action, ctx):
        await ctx.effect("check", str.lower, "SECRET CALL")
        return state, Outcome(Observation(text="Wrong."), 0.0, done=True, score=0.0, success=False)
