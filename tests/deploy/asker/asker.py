"""An environment that passes one action on to a model, after a prompt from its data file."""

from pathlib import Path

from envhost import AsyncEnvironment, Model, Outcome, Task

PROMPT = Path(__file__).with_name("prompt.txt").read_text().strip()


class Action(Model):
    text: str


class Observation(Model):
    reply: str = ""


class Asker(AsyncEnvironment[None, Model, Action, Observation]):
    name = "asker"
    version = "1"
    tasks = (Task("ask", "Ask", "easy"),)

    def scenario(self, setup):
        return None

    async def reset(self, scenario, ctx):
        return Model(), Observation()

    async def step(self, scenario, state, action, ctx):
        reply = await ctx.llm("echo", [{"role": "user", "content": f"{PROMPT} {action.text}"}])
        await ctx.effect("count", lambda text: {"letters": len(text)}, reply.text)
        return state, Outcome(Observation(reply=reply.text), 1.0, done=True, score=1.0, success=True)
