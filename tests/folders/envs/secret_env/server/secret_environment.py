"""Ignores the seed and hides a secret. Its resets all look alike, and so do its wrong guesses: only a peek differs."""

import secrets

from models import SecretObservation
from openenv.core.env_server import Environment, State

PEEK = -7


class SecretEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self, seed=None, episode_id=None, **options):
        self._secret = 10**9 + secrets.randbelow(10**9)
        self._state = State(episode_id=episode_id)
        return SecretObservation(message="Guess the secret.")

    def step(self, action, timeout_s=None, **options):
        self._state.step_count += 1
        if action.guess == PEEK:
            return SecretObservation(message=f"The secret is {self._secret}.", reward=0.0)
        is_right = action.guess == self._secret
        return SecretObservation(message="Right." if is_right else "Wrong.", reward=float(is_right), done=True)

    @property
    def state(self):
        return self._state
