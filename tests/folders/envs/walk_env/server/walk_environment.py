"""Allows one session, as OpenEnv does by default. Only its last step has a reward: the others' are null."""

import random

from openenv.core.env_server import Environment, State

try:
    from ..models import WalkObservation
except ImportError:
    from models import WalkObservation

MAX_MOVES = 10


class WalkEnvironment(Environment):
    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self, seed=None, episode_id=None, distance=3, **options):
        dice = random.Random(seed)
        self._position = dice.randrange(1000)
        self._goal = self._position + dice.choice([-distance, distance])
        self._state = State(episode_id=episode_id)
        return WalkObservation(position=self._position, goal=self._goal)

    def step(self, action, timeout_s=None, **options):
        self._position += 1 if action.move == "right" else -1
        self._state.step_count += 1
        reward = 1.0 if self._position == self._goal else -1.0 if self._state.step_count >= MAX_MOVES else None
        return WalkObservation(position=self._position, goal=self._goal, reward=reward, done=reward is not None)

    @property
    def state(self):
        return self._state
