"""Sessions side by side, seen through Gymnasium's spaces. Each call here is one message on the batch route."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from gymnasium import Space, spaces
from gymnasium.error import InvalidAction, ResetNeeded

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.foreign import observed
from envhost_agents.evaluation.prompt import Unusable, read_action
from envhost_agents.runs import seed_bits

SEEDS = 2**53
LONGEST_SAMPLE = 64


class Setup(TypedDict, total=False):
    """The keyword arguments of every adapter: the episodes to play, and the client, which defaults to `Client()`."""

    task: str | None
    split: Split
    options: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    client: Client


class AnyText(spaces.Text):
    """Gymnasium's `Text` holds only the characters and lengths that it can sample."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class Lanes:
    """An observation is the environment's features, or else its text. An action is a choice's number, or else text.

    A call that fails raises `EnvhostError`, and its lanes must be reset: nobody knows whether their steps were taken.
    """

    def __init__(self, env: str, count: int, setup: Setup) -> None:
        if unknown := setup.keys() - Setup.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if count < 1:
            raise ValueError("num_envs must be at least 1")
        self._setup = setup
        self._client = setup.get("client") or Client()
        self._sessions: dict[int, Session] = {}
        self._ready: set[int] = set()
        self.env = self._client.env(env)
        for warning in self.env.warnings:
            warnings.warn(warning, stacklevel=3)
        self._choices = list(self.env.choices.values())
        size = self.env.feature_size
        self.observation_space: Space[Any] = spaces.Box(-1, 1, (size,)) if size else AnyText(LONGEST_SAMPLE)
        self.action_space: Space[Any] = (
            spaces.Discrete(len(self._choices)) if self._choices else AnyText(LONGEST_SAMPLE)
        )

    def draw_seed(self, rng: np.random.Generator) -> int:
        return int(rng.integers(2 ** seed_bits(self.env)))

    def reset(self, seeds: Mapping[int, int], options: Mapping[str, Any] | None = None) -> list[Result]:
        """Begin an episode in each of these lanes. `options` are added to the adapter's own."""
        reset: dict[str, Any] = {name: value for name, value in self._setup.items() if name != "client"}
        reset["options"] = {**(reset.get("options") or {}), **(options or {})}
        self._ready -= seeds.keys()
        with self._client.batch() as batch:  # A new session, since the old one may have expired.
            for lane in seeds.keys() & self._sessions.keys():
                batch.close(self._sessions.pop(lane))
            calls = {lane: batch.create(self.env.name, seed=seed % SEEDS, **reset) for lane, seed in seeds.items()}
        self._sessions |= {lane: call.result() for lane, call in calls.items() if not call.exception()}
        results = [call.result().result for call in calls.values()]
        self._ready |= seeds.keys()
        return results

    def step(self, actions: Mapping[int, Any]) -> list[Result]:
        if not actions.keys() <= self._ready:
            raise ResetNeeded("call reset first: there is no episode yet, or it has ended, or its last step failed")
        sent = {lane: self._action(action) for lane, action in actions.items()}
        self._ready -= sent.keys()
        with self._client.batch() as batch:
            calls = [batch.step(self._sessions[lane], action) for lane, action in sent.items()]
        results = [call.result() for call in calls]
        self._ready |= {lane for lane, result in zip(sent, results, strict=True) if not result.done}
        return results

    def observe(self, results: Sequence[Result]) -> list[Any]:
        if not self.env.feature_size:
            return self.texts(results)
        observations = [result.observation for result in results]
        rows = self._client.render(self.env.name, observations, "features", version=self.env.version)
        return [np.array(row, np.float32) for row in rows]

    def texts(self, results: Sequence[Result]) -> list[str]:
        shown = [observed(self.env, result.observation, result.metadata) for result in results]
        return self._client.render(self.env.name, shown, version=self.env.version)

    def episode_ids(self) -> list[str]:
        return [session.result.episode_id for _, session in sorted(self._sessions.items())]

    def close(self) -> None:
        """Sessions that cannot be closed will expire. A client that was handed in stays open."""
        if self._sessions:
            with contextlib.suppress(EnvhostError, RuntimeError), self._client.batch() as batch:
                for session in self._sessions.values():
                    batch.close(session)
        self._sessions.clear()
        self._ready.clear()
        if "client" not in self._setup:
            self._client.close()

    def _action(self, action: Any) -> Mapping[str, Any]:
        """A mapping is the environment's own action, and passes as it is."""
        if isinstance(action, Mapping):
            return action
        if not self.action_space.contains(action):
            raise InvalidAction(f"{action!r} is not in {self.action_space}")
        try:
            return self._choices[int(action)] if self._choices else read_action(self.env, action)
        except Unusable as error:
            raise InvalidAction(f"the text is not an action: {error}") from None


def info_of(result: Result) -> dict[str, Any]:
    """The step's metadata, and at the end the verdict. No id is in it: equal seeds must give equal infos."""
    return result.metadata | ({"score": result.score, "is_success": result.success} if result.done else {})
