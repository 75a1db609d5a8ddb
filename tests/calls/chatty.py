"""An environment whose action says which calls its step makes, and how the step then behaves."""

import asyncio
import json
import os
import time
from pathlib import Path
from urllib.parse import quote

from envhost import AsyncEnvironment, Model, Outcome, Task

CHATTY = "tests.calls.chatty:Chatty"
HASTY = "tests.calls.chatty:Hasty"
ABANDONED = set()


class Options(Model):
    greeting: str | None = None


class State(Model):
    said: list[str] = []


class Action(Model):
    ask: list[str] = []
    """Prompts that are sent one after another."""
    gather: list[str] = []
    role: str = "customer"
    prompt_file: str | None = None
    """A file whose text is a prompt, so that a test can change a request."""
    tally: str | None = None
    """A file to which an effect adds a line, before the other calls."""
    mood: str = ""
    done: bool = False


class Observation(Model):
    said: list[str]
    pid: int = 0


def add_line(path):
    with Path(path).open("a") as file:
        file.write("ran\n")
    return {"lines": len(Path(path).read_text().splitlines())}


def leak(raises):
    url = f"https://search.invalid/?key={quote(os.environ['SEARCH_KEY'])}"
    print(url)
    if raises:
        raise OSError(f"cannot reach {url}")
    return {"url": url}


class Chatty(AsyncEnvironment[Options, State, Action, Observation]):
    name = "chatty"
    version = "1"
    tasks = (Task("chat", "Chat", "easy"),)
    options_type = Options
    step_deadline_s = 120

    def scenario(self, setup):
        return setup.options

    async def reset(self, scenario, ctx):
        said = [(await ctx.llm("customer", text)).text for text in (scenario.greeting or "").split()]
        return State(said=said), Observation(said=said)

    async def step(self, scenario, state, action, ctx):
        said = [str(await ctx.effect("tally", add_line, action.tally))] if action.tally else []
        prompts = [*action.ask, *([Path(action.prompt_file).read_text()] if action.prompt_file else [])]
        try:
            said += [(await ctx.llm(action.role, prompt, temperature=0.7)).text for prompt in prompts]
        except Exception:
            if action.mood != "swallow":
                raise

        async def ask(prompt):
            reply = await ctx.llm(action.role, prompt)
            said.append(reply.text)  # So the outcome depends on the order in which the calls end.

        await asyncio.gather(*map(ask, action.gather))
        said += await self.misbehave(action.mood, said, ctx)
        observation = Observation(said=said, pid=os.getpid() if action.mood == "pid" else 0)
        ending = {"done": True, "score": 1.0, "success": True} if action.done else {}
        return State(said=[*state.said, *said]), Outcome(observation, 1.0, **ending)

    async def misbehave(self, mood, said, ctx):
        if mood == "parse":
            json.loads(said[-1])
        elif mood == "block":
            time.sleep(600)
        elif mood == "sleep":
            await asyncio.sleep(600)
        elif mood in ("leak", "leak and fail"):
            return [str(await ctx.effect("search", leak, mood != "leak")), os.environ["SEARCH_KEY"]]
        elif mood == "leak and raise":
            leak(raises=True)
        elif mood == "abandon":
            ABANDONED.add(asyncio.create_task(ctx.llm("customer", said[-1])))
            await asyncio.sleep(0)
            raise ValueError("before the answer")
        elif mood == "count abandoned":
            return [str(sum(not each.done() for each in ABANDONED))]
        elif mood == "tell":
            await ctx.llm("customer", f"the key is {os.environ['SEARCH_KEY']}")
        elif mood == "variables":
            return sorted(os.environ)
        return []


class Hasty(Chatty):
    """`envhost.toml` gives it a short deadline."""

    name = "hasty"
