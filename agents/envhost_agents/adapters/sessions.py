"""A vector of sessions with Gymnasium's spaces. Each operation on the vector is sent as one batch."""

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal, Self, TypedDict

import numpy as np
from gymnasium import Space, spaces
from gymnasium.error import InvalidAction, ResetNeeded

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.description import Description
from envhost.runs.errors import RunError
from envhost.third_party import visible_observation
from envhost_agents.adapters.connection import Connection, run_id, with_run
from envhost_agents.crashes import Crash, crash_cause, retry_blocking
from envhost_agents.evaluation.prompt import Unusable, read_action
from envhost_agents.runs import BAD_ACTION, lowest_score, seed_bits

SEEDS = 2**53
MAX_SAMPLE_CHARS = 64


class AdapterSettings(TypedDict, total=False):
    """The keyword arguments of the Gymnasium and Stable-Baselines3 adapters. `GymEnv` describes them."""

    task: str | None
    split: Split
    options: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    run: str
    only_new: bool
    forfeit_mistakes: bool
    client: Client


class RenderableResult(Result):
    """A result, with the environment's version and the previous observation, which rendering needs."""

    version: str
    previous: dict[str, Any] | None

    @classmethod
    def of(cls, result: Result, version: str, previous: dict[str, Any] | None = None) -> Self:
        return cls.model_validate(vars(result) | {"version": version, "previous": previous})


class AnyText(spaces.Text):
    """A space that contains every string. Gymnasium's `Text` contains only the strings that it can sample."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class SessionVector:
    """A fixed number of sessions, addressed by index.

    An observation is the environment's features, or else its text. An action is the index of a choice, or else text.

    A call that fails raises `EnvhostError`. Its sessions must then be reset, because their steps may or may not have
    been applied.
    """

    def __init__(self, env: str, count: int, setup: AdapterSettings) -> None:
        if unknown := setup.keys() - AdapterSettings.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if count < 1:
            raise ValueError("num_envs must be at least 1")
        self._setup = setup
        self._client = setup.get("client") or Client()
        self._connection = Connection(self._client, env)
        self._sessions: dict[int, Session] = {}
        self._latest: dict[int, RenderableResult] = {}
        self._ready: set[int] = set()
        self.run = run_id(setup.get("run"), setup.get("labels"))
        self._shape = size, choices = self.env.feature_size, list(self.env.choices)
        self.observation_space: Space[Any] = spaces.Box(-1, 1, (size,)) if size else AnyText(MAX_SAMPLE_CHARS)
        self.action_space: Space[Any] = spaces.Discrete(len(choices)) if choices else AnyText(MAX_SAMPLE_CHARS)

    @property
    def env(self) -> Description:
        """The description of the version that the latest reset played."""
        return self._connection.env

    def draw_seed(self, rng: np.random.Generator) -> int:
        return int(rng.integers(2 ** seed_bits(self.env)))

    def reset(self, seeds: Mapping[int, int], options: Mapping[str, Any] | None = None) -> list[RenderableResult]:
        """Start an episode at each index in `seeds`. `options` are added to the adapter's own."""
        reset: dict[str, Any] = {name: value for name, value in self._setup.items() if name in ("task", "split")}
        reset["options"] = {**(self._setup.get("options") or {}), **(options or {})}
        reset["labels"] = with_run(self._setup.get("labels"), self.run)
        self._ready -= seeds.keys()
        self._latest = {index: result for index, result in self._latest.items() if index not in seeds}
        self._connection.failures.raise_if_most_failed()
        with self._client.batch() as batch:  # Use new sessions, because the old ones may have expired.
            old = [self._sessions.pop(index) for index in seeds.keys() & self._sessions.keys()]
            closings = {session.id: batch.close(session) for session in old}
            calls = {index: batch.create(self.env.name, seed=seed % SEEDS, **reset) for index, seed in seeds.items()}
        created = {index: call.result() for index, call in calls.items() if not call.exception()}
        self._sessions |= created
        self._connection.open -= {session_id for session_id, call in closings.items() if not call.exception()}
        self._connection.open |= {session.id for session in created.values()}
        sessions = [call.result() for call in calls.values()]
        env = self._connection.follow(sessions[-1])
        if (env.feature_size, list(env.choices)) != self._shape:
            raise RunError(f"version {env.version} of {env.name} has other features or choices; make a new adapter")
        self._latest |= {index: RenderableResult.of(each.result, env.version) for index, each in created.items()}
        self._ready |= seeds.keys()
        return [self._latest[index] for index in seeds]

    def step(self, actions: Mapping[int, Any]) -> list[RenderableResult]:
        if not actions.keys() <= self._ready:
            raise ResetNeeded("call reset first: there is no episode yet, or it has ended, or its last step failed")
        sent, results = {}, {}
        for index, action in actions.items():
            try:
                sent[index] = self._action(action)
            except Unusable as error:
                if not self._setup.get("forfeit_mistakes"):
                    raise InvalidAction(f"the text is not an action: {error}") from None
                results[index] = self._forfeited(index, error)
        self._ready -= actions.keys()
        with self._client.batch() as batch:
            calls = {index: batch.step(self._sessions[index], action) for index, action in sent.items()}
        results |= {index: self._step_result(index, sent[index], call) for index, call in calls.items()}
        for index, result in results.items():
            last = self._latest[index]
            self._latest[index] = RenderableResult.of(result, last.version, self._shown(last))
            if not result.done:
                self._ready.add(index)
        return [self._latest[index] for index in actions]

    def forfeits(self, indexes: Sequence[int]) -> list[float]:
        """Return the reward for giving up each of these episodes. This also works after a failed step."""
        if not self._latest.keys() >= set(indexes):
            raise ResetNeeded("call reset first: there is no episode yet")
        with self._client.batch() as batch:
            calls = {index: batch.forfeit(self._sessions[index]) for index in indexes if not self._latest[index].done}
        return [calls[index].result() if index in calls else 0.0 for index in indexes]

    def observe(self, results: Sequence[RenderableResult]) -> list[Any]:
        if not self.env.feature_size:
            return self.texts(results, self._setup.get("only_new", False))
        return [np.array(row, np.float32) for row in self._render(results, "features", False)]

    def texts(self, results: Sequence[RenderableResult], only_new: bool = False) -> list[str]:
        return self._render(results, "text", only_new)

    def episode_ids(self) -> list[str]:
        return [session.result.episode_id for _, session in sorted(self._sessions.items())]

    def close(self) -> None:
        """Close the sessions, or leave them to expire if that fails. A client that was passed in stays open."""
        self._connection.close()
        self._sessions.clear()
        self._latest.clear()
        self._ready.clear()
        if "client" not in self._setup:
            self._client.close()

    def _step_result(self, index: int, action: Mapping[str, Any], call: Future[Result]) -> Result:
        """Return the result of a step. With `forfeit_mistakes`, retry a step that failed in the environment."""
        failure = call.exception()
        try:
            if isinstance(failure, EnvhostError) and self._setup.get("forfeit_mistakes"):
                result = retry_blocking(lambda: self._sessions[index].step(action), failure)
            else:
                result = call.result()
        except Crash as crash:
            return self._forfeited(index, crash)
        except EnvhostError as error:
            if error.code in BAD_ACTION and self._setup.get("forfeit_mistakes"):
                return self._forfeited(index, error)
            raise
        if result.done:
            self._connection.failures.note(None)
        return result

    def _forfeited(self, index: int, mistake: Exception) -> Result:
        session, score = self._sessions[index], lowest_score(self.env)
        self._connection.failures.note(mistake if isinstance(mistake, Crash) else None)
        ending = {
            "reward": session.forfeit(),
            "done": True,
            "score": score,
            "success": None if score is None else False,
        }
        cause = crash_cause(mistake) if isinstance(mistake, Crash) else f"its action could not be used: {mistake}"
        with contextlib.suppress(EnvhostError):  # The next reset closes the session in any case.
            session.close(forfeit=cause)
        return session.result.model_copy(update=ending | {"metadata": {"forfeited": str(mistake)}})

    def _render(
        self, results: Sequence[RenderableResult], form: Literal["text", "features"], only_new: bool
    ) -> list[Any]:
        """Render the results by version, because the episodes can have different versions during an upgrade."""
        rendered: dict[int, Any] = {}
        for version in {result.version for result in results}:
            some = {index: result for index, result in enumerate(results) if result.version == version}
            shown = [self._shown(result) for result in some.values()]
            previous = [result.previous for result in some.values()] if only_new else None
            made = self._client.render(self.env.name, shown, form, version=version, previous=previous)
            rendered |= zip(some, made, strict=True)
        return [rendered[index] for index in range(len(results))]

    def _shown(self, result: Result) -> dict[str, Any]:
        return visible_observation(self.env, result.observation, result.metadata)

    def _action(self, action: Any) -> Mapping[str, Any]:
        """Convert an element of the action space to the environment's action. A mapping is returned unchanged."""
        if isinstance(action, Mapping):
            return action
        if not self.action_space.contains(action):
            raise InvalidAction(f"{action!r} is not in {self.action_space}")
        return list(self.env.choices.values())[int(action)] if self.env.choices else read_action(self.env, action)


def info_of(result: Result) -> dict[str, Any]:
    """Return the step's metadata, plus the outcome at the end. It has no ids, so equal seeds give equal infos."""
    return result.metadata | ({"score": result.score, "is_success": result.success} if result.done else {})
