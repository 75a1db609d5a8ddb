"""Environments on OpenEnv's own server. This runs in OpenEnv's virtual environment, or in the test image.

Importing OpenEnv is slow, so with `--forever PORT` a parent forks a new server whenever the last has been killed.
"""

import itertools
import os
import random
import socket
import sys
import time

import uvicorn
from fastapi import FastAPI
from openenv.core.env_server import Action, Environment, Observation, State, create_app
from pydantic import field_validator

ODD_REWARDS = {"none": None, "nan": float("nan"), "huge": -1e12, "true": True}


class Roll(Action):
    add: int = 1
    trick: str = ""

    @field_validator("trick")
    @classmethod
    def _allowed(cls, trick):
        if trick == "forbidden":
            raise ValueError("that trick is forbidden")
        return trick


class Table(Observation):
    total: int
    roll: int
    given: dict = {}
    clock: float = 0


class Seeded(Environment):
    """Its generator is hidden state, so a skipped, doubled or foreign step changes every later roll."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, start=0, length=1000, clock=False, **given):
        self.dice, self.total, self.count, self.length, self.clock = self.make_dice(seed), start, 0, length, clock
        self.episode_id = episode_id
        return Table(total=start, roll=0, given={"seed": seed, **given})

    def make_dice(self, seed):
        return random.Random(seed)

    def step(self, action, timeout_s=None, **options):
        roll = self.dice.randrange(10**9)
        self.total, self.count = self.total + action.add, self.count + 1
        if action.trick == "raise":
            raise RuntimeError("the table fell over")
        if action.trick == "hang":
            time.sleep(600)
        if action.trick == "exit":
            os._exit(1)
        return Table(
            total=self.total,
            roll=roll,
            clock=time.time() if self.clock else 0,
            reward=ODD_REWARDS.get(action.trick, action.add),
            done=self.count >= self.length,
            metadata={"score": self.total},
        )

    @property
    def state(self):
        return State(episode_id=getattr(self, "episode_id", None), total=getattr(self, "total", 0))


class Random(Seeded):
    """Its reset is always the same, so only a replay can show what it is."""

    def make_dice(self, seed):
        return random.SystemRandom()


class Shuffled(Random):
    def reset(self, seed=None, episode_id=None, **options):
        return super().reset(seed, episode_id, start=random.SystemRandom().randrange(10**9), **options)


class Dealt(Seeded):
    def reset(self, seed=None, episode_id=None, **options):
        return super().reset(seed, episode_id, start=random.Random(seed).randrange(10**9), **options)


class Deck(Seeded):
    """It ignores the seed, and deals its next card at each reset. The option `jump` skips cards."""

    card = 0

    def reset(self, seed=None, episode_id=None, jump=0, **options):
        self.card += 1 + jump
        return super().reset(0, episode_id, start=self.card, **options)

    def list_splits(self):
        return ["train", "dev"]

    def list_tasks(self, split):
        return [{"jump": jump, "split": split} for jump in range(3)]

    def num_tasks(self, split):
        return 3

    def get_task(self, split, index):
        return self.list_tasks(split)[index]

    def get_task_range(self, split, start=None, stop=None):
        return self.list_tasks(split)[start:stop]


class Safe(Seeded):
    """Its code is the seed, and nothing shows it but the right guess, which ends the episode with a reward."""

    def reset(self, seed=None, episode_id=None, length=3):
        self.code, self.tries = self.make_code(seed), length
        return Table(total=0, roll=0)

    def make_code(self, seed):
        return seed

    def step(self, action, timeout_s=None, **options):
        self.tries, is_right = self.tries - 1, action.add == self.code
        return Table(total=0, roll=0, reward=float(is_right), done=is_right or not self.tries)


class Secret(Safe):
    """No two resets of one process have the same code."""

    codes = itertools.count(1)

    def make_code(self, seed):
        return next(self.codes)

    def step(self, action, timeout_s=None, **options):
        if action.trick == "peek":
            return Table(total=self.code, roll=0, done=True)
        return super().step(action)


def app_of(kind, sessions):
    return create_app(kind, Roll, Table, max_concurrent_envs=sessions)


def serve_for_ever(port):
    from tools import tools_app

    everything = FastAPI()
    for kind in (Seeded, Random, Shuffled, Dealt, Deck, Safe, Secret):
        name = kind.__name__.lower()
        everything.mount(f"/{name}", app_of(kind, 64))
        everything.mount(f"/single-{name}", app_of(kind, None))
    everything.mount("/tools", tools_app())
    listener = socket.create_server(("127.0.0.1", port))
    while os.fork():
        os.wait()
    uvicorn.Server(uvicorn.Config(everything, log_level="critical")).run([listener])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--forever"]:
        serve_for_ever(int(sys.argv[2]))
    else:
        app = app_of({"seeded": Seeded, "random": Random}[os.environ.get("DICE", "seeded")], None)
        uvicorn.run(app, host="0.0.0.0", port=8000, log_level="warning")
