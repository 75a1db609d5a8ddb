"""A hosted environment as a Gymnasium environment, and as a vector of them."""

from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from envhost_agents.adapters.sessions import AdapterSettings, RenderableResult, SessionVector, info_of

Info = dict[str, Any]


class GymEnv(gymnasium.Env[Any, Any]):
    """`reset(seed=s)` plays the environment's seed `s`; later resets draw theirs from it."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}

    def __init__(self, env: str, *, render_mode: str | None = None, **setup: Unpack[AdapterSettings]) -> None:
        if render_mode not in (None, "ansi"):
            raise ValueError(f"render_mode {render_mode!r} is not 'ansi'")
        self._sessions = SessionVector(env, 1, setup)
        self._last: list[RenderableResult] = []
        self.render_mode = render_mode
        self.run = self._sessions.run
        self.observation_space = self._sessions.observation_space
        self.action_space = self._sessions.action_space

    @property
    def episode_id(self) -> str | None:
        return self._last[0].episode_id if self._last else None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._last = self._sessions.reset(
            {0: self._sessions.draw_seed(self.np_random) if seed is None else seed}, options
        )
        return self._sessions.observe(self._last)[0], info_of(self._last[0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        self._last = (result,) = self._sessions.step({0: action})
        observation, terminated = self._sessions.observe(self._last)[0], result.done and not result.truncated
        return observation, result.reward or 0.0, terminated, result.truncated, info_of(result)

    def forfeit(self) -> float:
        """What to add to the return of an episode that you cut short here, or 0 if it has ended."""
        return self._sessions.forfeits([0])[0]

    def render(self) -> Any:
        return self._sessions.texts(self._last)[0] if self.render_mode and self._last else None

    def close(self) -> None:
        self._sessions.close()


class GymVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` episodes that step in one message. It plays what as many `GymEnv`s in a `SyncVectorEnv` would."""

    def __init__(
        self,
        env: str,
        num_envs: int,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **setup: Unpack[AdapterSettings],
    ) -> None:
        self._mode = AutoresetMode(autoreset_mode)
        if self._mode is AutoresetMode.DISABLED:
            raise ValueError("autoreset_mode must be NextStep or SameStep")
        self._sessions = SessionVector(env, num_envs, setup)
        self._rngs = [seeding.np_random()[0] for _ in range(num_envs)]
        self._ended: list[int] = []
        self.metadata = {"autoreset_mode": self._mode}
        self.num_envs = num_envs
        self.run = self._sessions.run
        self.single_observation_space = self._sessions.observation_space
        self.single_action_space = self._sessions.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @property
    def episode_ids(self) -> list[str]:
        return self._sessions.episode_ids()

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        indexes = range(self.num_envs)
        given = [seed + index for index in indexes] if isinstance(seed, int) else seed or [None] * self.num_envs
        seeds = {}
        for index, own in zip(indexes, given, strict=True):
            if own is not None:
                self._rngs[index] = seeding.np_random(own)[0]
            seeds[index] = self._draw(index) if own is None else own
        results, self._ended = self._sessions.reset(seeds, options), []
        return self._stacked(self._sessions.observe(results)), self._infos([info_of(result) for result in results])

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], Info]:
        observations, results, infos = self._advance(actions)
        rewards = np.array([result.reward or 0.0 for result in results])
        truncated = np.array([result.truncated for result in results])
        terminated = np.array([result.done for result in results]) & ~truncated
        return self._stacked(observations), rewards, terminated, truncated, self._infos(infos)

    def forfeits(self) -> NDArray[np.float64]:
        """`GymEnv.forfeit` for each of the episodes."""
        return np.array(self._sessions.forfeits(range(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        self._sessions.close()

    def _advance(self, actions: Any) -> tuple[list[Any], list[RenderableResult], list[Info]]:
        """Each lane's observation, result and info, with the resets that the mode asks for."""
        if len(actions) != self.num_envs:
            raise ValueError(f"{len(actions)} actions were given for {self.num_envs} environments")
        playing = {index: action for index, action in enumerate(actions) if index not in self._ended}
        by_index = dict(zip(playing, self._sessions.step(playing), strict=True)) | self._begin(self._ended)
        results = [by_index[index] for index in range(self.num_envs)]
        ended = [index for index, result in enumerate(results) if result.done]
        self._ended, fresh = (ended, {}) if self._mode is AutoresetMode.NEXT_STEP else ([], self._begin(ended))
        observations = self._sessions.observe([*results, *fresh.values()])
        infos = [info_of(result) for result in results]
        for (index, result), first in zip(fresh.items(), observations[self.num_envs :], strict=True):
            infos[index] = info_of(result) | {"final_obs": observations[index], "final_info": infos[index]}
            observations[index] = first
        return observations[: self.num_envs], results, infos

    def _begin(self, indexes: list[int]) -> dict[int, RenderableResult]:
        seeds = {index: self._draw(index) for index in indexes}
        return dict(zip(indexes, self._sessions.reset(seeds), strict=True)) if indexes else {}

    def _draw(self, index: int) -> int:
        return self._sessions.draw_seed(self._rngs[index])

    def _stacked(self, observations: list[Any]) -> Any:
        return np.stack(observations) if self._sessions.env.feature_size else tuple(observations)

    def _infos(self, infos: list[Info]) -> Info:
        together: Info = {}
        for index, info in enumerate(infos):
            together = self._add_info(together, info, index)
        return together
