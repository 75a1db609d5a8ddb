"""Its actions are MCP tools. Like most such environments, it puts its first message in the reset's metadata."""

import random

from fastmcp import FastMCP
from openenv.core.env_server import MCPEnvironment, Observation, State

TITLES = ["garden", "kitchen", "attic", "cellar"]


class NotesEnvironment(MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        tools = FastMCP("notes_env")

        @tools.tool
        def read_note(title: str) -> str:
            """Read the note that has this title."""
            return f"The password is {self._password}." if title == self._title else "This note is empty."

        @tools.tool
        def submit(password: str) -> str:
            """Hand in the password, which ends the episode."""
            self._reward = float(password == self._password)
            return "Right." if self._reward else "Wrong."

        super().__init__(tools)
        self.reset()

    def reset(self, seed=None, episode_id=None, **options):
        dice = random.Random(seed)
        self._title, self._password, self._reward = dice.choice(TITLES), f"pw{dice.randrange(10**6)}", None
        self._state = State(episode_id=episode_id)
        return Observation(metadata={"message": f"The password is in the note titled {self._title}."})

    def step(self, action, timeout_s=None, **options):
        return self._judged(super().step(action, timeout_s=timeout_s, **options))

    async def step_async(self, action, timeout_s=None, **options):
        return self._judged(await super().step_async(action, timeout_s=timeout_s, **options))

    def _step_impl(self, action, timeout_s=None, **options):
        return Observation(metadata={"error": "Call a tool."})

    def _judged(self, observation):
        self._state.step_count += 1
        observation.reward, observation.done = self._reward, self._reward is not None
        return observation

    @property
    def state(self):
        return self._state
