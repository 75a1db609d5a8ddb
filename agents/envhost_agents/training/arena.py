"""A trainer's episodes: begun, read, stepped and forked in batches, through the client.

The client waits out an outage. What still fails is counted and given as None, and never becomes a reward.
"""

import contextlib
import logging
import random
import statistics
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TypeVar

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.description import Description
from envhost.foreign import observed
from envhost.traces import Recorder
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST, forfeit_reward, seed_bits
from envhost_agents.training.sample import Sample
from envhost_agents.training.settings import Settings, TrainingError

T = TypeVar("T")

log = logging.getLogger("envhost.training")


class Stopped(Exception):
    """The run was asked to stop."""


@dataclass(frozen=True)
class Move:
    """What an action earned, and how far it raised the environment's count of harm.

    A reply that holds no valid action is the model's mistake. It has no `result`, earns the least that a step can
    (at most 0), and ends the episode.
    """

    reward: float
    harm: float
    result: Result | None

    @property
    def ends(self) -> bool:
        return self.result is None or self.result.done


class Arena:
    def __init__(
        self, client: Client, env: Description, settings: Settings, run_id: str, should_stop: Callable[[], bool]
    ) -> None:
        self.env = env
        self.failures: list[EnvhostError] = []
        self.updates = 0
        """How many the model has had, which is its version in the traces."""
        self._recorders = weakref.WeakKeyDictionary[Session, Recorder]()
        self._client = client
        self._settings = settings
        self._labels = {"run": run_id, "policy": settings.trainer}
        self._should_stop = should_stop

    def rows_in(self, split: Split) -> int | None:
        """The size of the task's data set in that split, if it has one."""
        named = [task for task in self.env.tasks if task.id == self._settings.task] or self.env.tasks
        return named[0].rows_in(split) if named else None

    def draw_seeds(self, rng: random.Random, count: int) -> list[int]:
        """Different seeds to train on. Of a data set, no row comes again before all have come."""
        if not (rows := self.rows_in("train")):
            return [rng.getrandbits(seed_bits(self.env)) for _ in range(count)]
        rounds, rest = divmod(count, rows)
        return [*range(rounds * rows), *rng.sample(range(rounds * rows, (rounds + 1) * rows), rest)]

    @contextlib.contextmanager
    def episodes(
        self, seeds: Iterable[int], split: Split = "train", labels: Mapping[str, str] | None = None
    ) -> Iterator[dict[int, Session]]:
        """A session for each seed whose episode could be begun. They are closed at the end of the block."""
        settings, labels = self._settings, {**self._labels, **(labels or {})}
        with self._client.batch() as batch:
            calls = {
                seed: batch.create(
                    self.env.name, task=settings.task, split=split, seed=seed, options=settings.options, labels=labels
                )
                for seed in seeds
            }
        sessions = {seed: session for seed, call in calls.items() if (session := self._settle(call))}
        try:
            for call in calls.values():
                if isinstance(error := call.exception(), EnvhostError) and error.code in BAD_REQUEST:
                    raise error
            yield sessions
        finally:
            self._close(sessions.values())

    def texts(self, sessions: Sequence[Session]) -> list[str]:
        """What each session shows now. Every round of play starts here, so this is where a run stops."""
        if self._should_stop():
            raise Stopped
        observations = [observed(self.env, each.result.observation, each.result.metadata) for each in sessions]
        return self._client.render(self.env.name, observations, version=self.env.version)

    def step(self, turns: Iterable[tuple[Session, Sample]], close: bool = False) -> list[Move | None]:
        """With `close`, each session ends right after its own step, which makes room on a foreign server."""
        calls, stores = [], []
        with self._client.batch() as batch:
            for session, sample in turns:
                recorder, action = self._recorders.setdefault(session, Recorder()), sample.action
                recorder.record(replace(sample.call, policy_version=self.updates))
                calls.append((session.result, None if action is None else batch.step(session, action, trace=recorder)))
                stores.append(batch.add_trace(session, recorder))  # For a reply that led to no step.
                if close:
                    batch.close(session)
        for error in (store.exception() for store in stores):
            # Its step was refused for the trace too, and must not be charged to the model as a bad action.
            if isinstance(error, EnvhostError) and error.code in BAD_ACTION:
                raise TrainingError(f"the gateway refuses a trace; if it is older, upgrade it: {error.message}")
        return [self._move(before, call) for before, call in calls]

    def try_out(self, sessions: Sequence[Session], samples: Sequence[Sequence[Sample]]) -> list[list[Move | None]]:
        """Play each of a session's samples on a fork of its own. The sessions stay as they are.

        A refused fork ends the run: rollouts from one seed are no substitute, since they too would be other games.
        """
        with self._client.batch() as batch:
            calls = [batch.fork(session, count=len(group)) for session, group in zip(sessions, samples, strict=True)]
        for error in (call.exception() for call in calls):
            if isinstance(error, EnvhostError) and error.code == "conflict":
                self._close(fork for call in calls if not call.exception() for fork in call.result())
                raise TrainingError(f"GRPO needs forks, but REINFORCE does not; a fork was refused: {error.message}")
        forks = [self._settle(call) or [] for call in calls]
        for session, made in zip(sessions, forks, strict=True):
            self._recorders.update({fork: self._recorders.get(session, Recorder()).copy() for fork in made})
        turns = [turn for pair in zip(forks, samples, strict=True) for turn in zip(*pair, strict=False)]
        moves = iter(self.step(turns, close=True))
        return [[next(moves) if made else None for _ in group] for made, group in zip(forks, samples, strict=True)]

    def figures(self, moves: Sequence[Move]) -> dict[str, float]:
        """Means over the moves, for the run's curves."""
        if not moves:
            return {}
        figures = {"reward": statistics.fmean(move.reward for move in moves)}
        figures["unusable"] = statistics.fmean(move.result is None for move in moves)
        if self.env.safety_count:
            figures["safety"] = statistics.fmean(move.harm for move in moves)
        return figures

    def _move(self, before: Result, call: Future[Result] | None) -> Move | None:
        error = call and call.exception()
        if call is None or (isinstance(error, EnvhostError) and error.code in BAD_ACTION):
            return Move(forfeit_reward(self.env), 0.0, None)
        after = self._settle(call)
        if after is None:
            return None
        count = self.env.safety_count or ""
        reward = after.reward or 0.0  # Somebody else's server may send null for a step that pays nothing.
        return Move(reward, after.metadata.get(count, 0) - before.metadata.get(count, 0), after)

    def _settle(self, call: Future[T]) -> T | None:
        try:
            return call.result()
        except EnvhostError as error:
            if error.code not in BAD_REQUEST and not self.failures:
                log.warning("left out of the update: %s", error)
            self.failures.append(error)
            return None

    def _close(self, sessions: Iterable[Session]) -> None:
        """One that cannot be closed will expire."""
        with self._client.batch() as batch:
            for session in sessions:
                batch.close(session)
