"""The smallest environment with a simulated user: each step is one call to a model."""

from envhost import AsyncEnvironment, Model, Outcome, Task

INTERVIEW = "harness.interview:Interview"
TURNS = 3


class State(Model):
    chat: list[dict[str, str]] = []


class Action(Model):
    text: str


class Observation(Model):
    text: str


class Interview(AsyncEnvironment[None, State, Action, Observation]):
    name = "interview"
    version = "1"
    tasks = (Task("talk", "Talk", "easy"),)

    def scenario(self, setup):
        return None

    async def reset(self, scenario, ctx):
        return State(), Observation(text="Hello.")

    async def step(self, scenario, state, action, ctx):
        chat = [*state.chat, {"role": "user", "content": action.text}]
        reply = await ctx.llm("user", chat)
        chat.append({"role": "assistant", "content": reply.text})
        ending = {"done": True, "score": 1.0, "success": True} if len(chat) == 2 * TURNS else {}
        return State(chat=chat), Outcome(Observation(text=reply.text), 0.0, **ending)
