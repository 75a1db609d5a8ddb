"""Wraps an envhost environment as an ordinary OpenEnv environment. It runs in OpenEnv's virtual environment.

The wrapper does no work that an author for OpenEnv would avoid. A session keeps its scenario and its state as objects,
so nothing is rebuilt or serialised between steps. The server validates an action once, as the environment's own type,
and serialises an observation once.
"""

import sys

from openenv.core.env_server import Environment, Observation, State
from pydantic import create_model

from benchmarks.openenv_counter import serve
from envhost.discovery import load_environment
from envhost.local import make_setup


def wrap(env):
    """Return the OpenEnv environment class and observation class for `env`."""
    fields = {name: (field.annotation, field) for name, field in env.observation_type.model_fields.items()}
    observation_type = create_model("WrappedObservation", __base__=Observation, **fields)

    class Wrapped(Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True

        def __init__(self):
            super().__init__()
            self._scenario, self._state, self._steps = None, None, 0

        def reset(self, seed=None, episode_id=None, task=None, **options):
            self._scenario = env.scenario(make_setup(env, task, seed=seed or 0, options=options))
            self._state, observation = env.reset(self._scenario)
            self._steps = 0
            return observation_type(**vars(observation))

        def step(self, action, timeout_s=None, **options):
            self._state, outcome = env.step(self._scenario, self._state, action)
            self._steps += 1
            metadata = outcome.metadata
            if outcome.done:
                metadata = metadata | {"score": outcome.score, "success": outcome.success}
            shown = vars(outcome.observation)
            return observation_type(**shown, reward=outcome.reward, done=outcome.done, metadata=metadata)

        @property
        def state(self):
            return State(step_count=self._steps)

    return Wrapped, observation_type


if __name__ == "__main__":
    target, port = sys.argv[1:]
    env = load_environment(target)
    factory, observation_type = wrap(env)
    serve(factory, env.action_type, observation_type, port)
