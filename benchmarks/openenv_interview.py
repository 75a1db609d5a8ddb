"""`harness.interview` as an async OpenEnv environment, which calls the model itself and stores nothing."""

import functools
import sys

import aiohttp
from openenv.core.env_server import Action, Environment, Observation, State

from benchmarks.openenv_counter import serve
from harness.interview import TURNS


class Say(Action):
    text: str


class Heard(Observation):
    text: str


@functools.cache
def http():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


class Interview(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self.chat = []

    async def reset_async(self, seed=None, episode_id=None, **options):
        self.chat = []
        return Heard(text="Hello.")

    async def step_async(self, action, timeout_s=None, **options):
        self.chat.append({"role": "user", "content": action.text})
        async with http().post(f"{model_url}/chat/completions", json={"model": "slow", "messages": self.chat}) as reply:
            message = (await reply.json())["choices"][0]["message"]
        self.chat.append(message)
        return Heard(text=message["content"], reward=0.0, done=len(self.chat) == 2 * TURNS)

    def reset(self, seed=None, episode_id=None, **options):
        raise NotImplementedError("the server must use reset_async")

    def step(self, action, timeout_s=None, **options):
        raise NotImplementedError("the server must use step_async")

    @property
    def state(self):
        return State(step_count=len(self.chat) // 2)


if __name__ == "__main__":
    model_url, port = sys.argv[1:]
    serve(Interview, Say, Heard, port)
