"""An environment with a data set and a recorded call, whose episodes are in the saved folders from format 2 on."""

from envhost import AsyncEnvironment, Dataset, Model, Outcome, Task

VIVA = "tests.stored.viva:Viva"


class Text(Model):
    text: str


class Viva(AsyncEnvironment[dict, Model, Text, Text]):
    name = "viva"
    version = "1"
    tasks = (Task("ask", "Ask", "easy", dataset=Dataset([{"question": "Which agent?", "answer": "007"}], holdout=0)),)

    def scenario(self, setup):
        return setup.row

    async def reset(self, scenario, ctx):
        return Model(), Text(text=scenario["question"])

    async def step(self, scenario, state, action, ctx):
        if action.text == scenario["answer"]:
            return state, Outcome(Text(text="Right."), 1.0, done=True, score=1.0, success=True)
        hint = await ctx.llm("examiner", await ctx.effect("shout", str.upper, action.text))
        return state, Outcome(Text(text=hint.text), 0.0)
