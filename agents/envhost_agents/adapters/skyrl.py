"""A hosted environment for SkyRL. Importing this needs `skyrl-gym`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import skyrl_gym
from skyrl_gym.envs.base_text_env import BaseTextEnv

from envhost_agents.adapters.episodes import ChatEpisode, EpisodeSource, Messages

__all__ = ["register"]


def register(env_class: str, env: str, *, cumulative: bool = False, **settings: Any) -> EpisodeSource:
    """Let SkyRL play the hosted environment `env` for the rows whose column `env_class` has that name.

    Args:
        cumulative: Pay each turn the whole reward so far, for the modes of SkyRL that read only the last turn's.
        settings: `task`, `split`, `options`, `labels`, `run`, `only_new`, `url`, `api_key` and `deadline`.

    Returns:
        An object with the `run` that labels the episodes, and with `close()`.

    Example:
        register("triage", "aegis", task="triage")
    """
    episodes = EpisodeSource(env, **settings)
    # SkyRL copies an entry point's arguments for each rollout, so what the rollouts share belongs to their class.
    skyrl_gym.register(env_class, type(env, (HostedTextEnv,), {"episodes": episodes, "is_cumulative": cumulative}))
    return episodes


class HostedTextEnv(BaseTextEnv):  # type: ignore[misc]
    """One rollout. An outage raises, since SkyRL has no way to say "no reward".

    SkyRL cuts a rollout that grows too long without telling its environment. So the forfeit is charged in advance, and
    paid back as the episode goes on: after any turn, the turns' rewards add up to what stopping there earns.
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
