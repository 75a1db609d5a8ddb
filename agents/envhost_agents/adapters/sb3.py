"""A hosted environment for Stable-Baselines3, whose vector interface is not Gymnasium's. Importing it needs that."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv

from envhost_agents.adapters.gym import GymVectorEnv
from envhost_agents.adapters.sessions import AdapterSettings

__all__ = ["Sb3VecEnv"]


class Sb3VecEnv(VecEnv):  # type: ignore[misc]
    """`num_envs` episodes that step in one message. Wrap it in `VecMonitor` to log their returns."""

    def __init__(self, env: str, num_envs: int, **setup: Unpack[AdapterSettings]) -> None:
        self._vector = GymVectorEnv(env, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **setup)
        self._actions: Any = None
        self.run = self._vector.run
        super().__init__(num_envs, self._vector.single_observation_space, self._vector.single_action_space)

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("the environments of one vector take the same options")
        observations, _ = self._vector.reset(seed=self._seeds, options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        observations, results, infos = self._vector._advance(self._actions)
        for index, result in enumerate(results):
            if result.done:
                ending = {"terminal_observation": infos[index]["final_obs"], "TimeLimit.truncated": result.truncated}
                infos[index] = infos[index]["final_info"] | ending
        rewards = np.array([result.reward or 0.0 for result in results], np.float32)
        return np.stack(observations), rewards, np.array([result.done for result in results]), infos

    def forfeits(self) -> Any:
        """`GymEnv.forfeit` for each of the episodes."""
        return self._vector.forfeits()

    def close(self) -> None:
        self._vector.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """There is no object for each environment, so attributes and methods are the vector's."""
        return [getattr(self._vector, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._vector, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Sequence[Any]:
        raise AttributeError(f"hosted environments have no method {method_name!r} to call")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
