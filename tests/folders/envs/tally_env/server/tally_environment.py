"""Never ends. Its generator is hidden state, so a skipped or doubled step changes every later question."""

import random

from models import TallyObservation
from openenv.core.env_server import Environment, State


class TallyEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self, seed=None, episode_id=None, **options):
        self._dice, self._right = random.Random(seed), 0
        self._state = State(episode_id=episode_id)
        return self._ask(reward=None)

    def step(self, action, timeout_s=None, **options):
        is_right = action.say.strip() == str(self._asked)
        self._right += is_right
        self._state.step_count += 1
        return self._ask(reward=float(is_right))

    def _ask(self, reward):
        self._asked = self._dice.randrange(1000)
        return TallyObservation(asked=self._asked, right=self._right, reward=reward)

    @property
    def state(self):
        return self._state
