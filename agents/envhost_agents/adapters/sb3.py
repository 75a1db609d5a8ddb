"""An adapter for Stable-Baselines3, which has its own vector interface. This module needs `stable-baselines3`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv

from envhost_agents.adapters.gym import GymVectorEnv
from envhost_agents.adapters.sessions import AdapterSettings

__all__ = ["Sb3VecEnv"]


class Sb3VecEnv(VecEnv):  # type: ignore[misc]
    """A Stable-Baselines3 vector environment that steps all of its episodes in one message.

    Wrap it in `VecMonitor` to log the episodes' returns.

    Args:
        env: The name of a hosted environment.
        num_envs: The number of episodes to play side by side.
        **setup: The same settings as for `GymEnv`.

    Attributes:
        run: The value of the episodes' `run` label.

    Example:
        ```python
        PPO("MlpPolicy", VecMonitor(Sb3VecEnv("cloudarena", 16, task="easy"))).learn(20_000)
        ```
    """

    def __init__(self, env: str, num_envs: int, **setup: Unpack[AdapterSettings]) -> None:
        self._vector = GymVectorEnv(env, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **setup)
        self._actions: Any = None
        self.run = self._vector.run
        super().__init__(num_envs, self._vector.single_observation_space, self._vector.single_action_space)

    def reset(self) -> Any:
        """Start a new episode in every sub-environment.

        Returns:
            The batch of first observations.

        Raises:
            ValueError: `set_options` gave the sub-environments different options.
        """
        if any(options != self._options[0] for options in self._options):
            raise ValueError("the environments of one vector take the same options")
        observations, _ = self._vector.reset(seed=self._seeds, options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        """Store the actions for the next call to `step_wait`.

        Args:
            actions: One action for each sub-environment.
        """
        self._actions = actions

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        """Take the stored actions, and immediately reset the episodes that end.

        Returns:
            The observations, rewards, dones and infos. The info of an ended episode has its `terminal_observation`.
        """
        observations, results, infos = self._vector._advance(self._actions)
        for index, result in enumerate(results):
            if result.done:
                ending = {"terminal_observation": infos[index]["final_obs"], "TimeLimit.truncated": result.truncated}
                infos[index] = infos[index]["final_info"] | ending
        rewards = np.array([result.reward or 0.0 for result in results], np.float32)
        return np.stack(observations), rewards, np.array([result.done for result in results]), infos

    def forfeits(self) -> Any:
        """Return, for each episode, the reward to add if you cut it short now, or 0 if it has ended."""
        return self._vector.forfeits()

    def close(self) -> None:
        """Close the sessions. The client is closed too, unless you passed your own."""
        self._vector.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Read an attribute of the underlying `GymVectorEnv`. Sub-environments have no objects of their own.

        Args:
            attr_name: The attribute's name.
            indices: The sub-environments, by default all of them.

        Returns:
            The same value once for each index.
        """
        return [getattr(self._vector, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set an attribute of the underlying `GymVectorEnv`.

        Args:
            attr_name: The attribute's name.
            value: Its new value.
            indices: Ignored, because all sub-environments share the attribute.
        """
        setattr(self._vector, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Sequence[Any]:
        """Refuse the call, because a hosted environment has no methods that a client can call.

        Args:
            method_name: The method's name.
            *args: Ignored.
            indices: Ignored.
            **kwargs: Ignored.

        Raises:
            AttributeError: Always.
        """
        raise AttributeError(f"hosted environments have no method {method_name!r} to call")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Report that no sub-environment is wrapped.

        Args:
            wrapper_class: Ignored.
            indices: The sub-environments, by default all of them.

        Returns:
            False for each index.
        """
        return [False for _ in self._get_indices(indices)]
