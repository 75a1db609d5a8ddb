"""Serves the counter on OpenEnv's own server, which stores nothing. It runs in OpenEnv's virtual environment."""

import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app

TEXT = ("The counter goes up by the amount that the action names. " * 9)[:480]


class Add(Action):
    inc: int = 1


class Count(Observation):
    count: int
    text: str


class Ordinary(Environment):
    """A synchronous environment, as most are written. The server runs each call in a thread."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self.count = 0

    def reset(self, seed=None, episode_id=None, **options):
        self.count = 0
        return Count(count=0, text=TEXT)

    def step(self, action, timeout_s=None, **options):
        self.count += action.inc
        return Count(count=self.count, text=TEXT, reward=1.0)

    @property
    def state(self):
        return State(step_count=self.count)


class Async(Ordinary):
    """An async environment, which is OpenEnv's fastest kind. The server awaits its methods on the event loop."""

    async def reset_async(self, seed=None, episode_id=None, **options):
        return self.reset()

    async def step_async(self, action, timeout_s=None, **options):
        return self.step(action)


def serve(factory, action_type, observation_type, port):
    app = create_app(factory, action_type, observation_type, max_concurrent_envs=20_000)
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", log_level="warning", backlog=4096)


if __name__ == "__main__":
    kind, port = sys.argv[1:]
    serve({"ordinary": Ordinary, "async": Async}[kind], Add, Count, port)
