"""An adapter for SkyRL. This module needs `skyrl-gym`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import skyrl_gym
from skyrl_gym.envs.base_text_env import BaseTextEnv

from envhost_agents.adapters.episodes import ChatEpisode, EpisodeSource, Messages

__all__ = ["register"]


def register(env_class: str, env: str, *, cumulative: bool = False, **settings: Any) -> EpisodeSource:
    """Register a hosted environment with SkyRL.

    Args:
        env_class: The name under which to register it. A row selects the environment by this name, in its column
            `env_class`.
        env: The name of a hosted environment.
        cumulative: Whether each turn's reward is the total so far. Use this only where SkyRL reads just the last turn's
            reward, which it does with `step_wise_trajectories` or a custom chat template.
        **settings: `task`, `split`, `options`, `labels`, `run`, `only_new`, `url`, `api_key` and `deadline`, as for
            `EnvironmentFactory`.

    Returns:
        An object whose `run` is the episodes' `run` label, and whose `close()` closes any open sessions.

    Example:
        ```python
        register("triage", "aegis", task="triage")
        ```
    """
    episodes = EpisodeSource(env, **settings)
    # SkyRL copies an entry point's arguments for each rollout, so the shared state is stored on the class instead.
    skyrl_gym.register(env_class, type(env, (HostedTextEnv,), {"episodes": episodes, "is_cumulative": cumulative}))
    return episodes


class HostedTextEnv(BaseTextEnv):  # type: ignore[misc]
    """One rollout. An outage raises, because SkyRL cannot express a missing reward.

    SkyRL cuts off a long rollout without notifying the environment. The forfeit is therefore added to the first turn's
    reward, and refunded as the episode continues. After any turn, the turns' rewards add up to the reward for stopping
    there.
    """

    episodes: ClassVar[EpisodeSource]
    is_cumulative: ClassVar[bool]

    def __init__(self, env_config: Any = None, extras: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._row = extras or {}
        self.max_turns = self._row.get("max_turns")
        self._conversation = ChatEpisode(self.episodes)
        self._paid = 0.0

    def init(self, prompt: Messages) -> tuple[Messages, dict[str, Any]]:
        self.episodes._connection.failures.raise_if_most_failed()
        return self._conversation.open(self._row, prompt), self._metadata()

    def step(self, action: str) -> dict[str, Any]:
        self.turns += 1
        observation, earned = self._conversation.reply(action), self._conversation.reward()
        reward, self._paid = earned if self.is_cumulative else earned - self._paid, earned
        is_done = observation is None or self.turns == self.max_turns
        observations = [] if is_done else [{"role": "user", "content": observation}]
        return {"observations": observations, "reward": reward, "done": is_done, "metadata": self._metadata()}

    def get_metrics(self) -> dict[str, Any]:
        return self._conversation.metrics() | self._metadata()

    def close(self) -> None:
        self._conversation.close()

    def _metadata(self) -> dict[str, Any]:
        return {"episode_id": self._conversation.episode_id}
