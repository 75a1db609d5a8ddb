"""A trainer's episodes: begun, read, stepped and forked in batches, through the client.

The client waits out an outage. One that lasts is counted and given as None, and never becomes a reward.
"""

import contextlib
import logging
import random
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.description import Description
from envhost.foreign import observed
from envhost.runs.training import Settings, TrainingError
from envhost.traces import Recorder
from envhost_agents.crashes import Attempts, Crash, crash_cause
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST, seed_bits
from envhost_agents.training.sample import Sample

T = TypeVar("T")
Turn = tuple[Session, Sample]
Sent = Future[Any] | None
"""A step's call, or that of a fork that failed, or None for a sample with no action."""

NO_ACTION_CAUSE = "its reply held no valid action"

log = logging.getLogger("envhost.training")


class Stopped(Exception):
    """The run was asked to stop."""


@dataclass(frozen=True)
class Outcome:
    """What an action earned, and how far it raised the environment's count of harm.

    A reply that holds no valid action gives up. So does one that makes the environment fail, with `crash`.
    It has no `result`, earns what the environment says that giving up does, and ends the episode.
    """

    reward: float
    harm: float
    result: Result | None
    crash: str | None = None

    @property
    def ends(self) -> bool:
        return self.result is None or self.result.done


class EpisodeRunner:
    def __init__(
        self, client: Client, env: Description, settings: Settings, run_id: str, should_stop: Callable[[], bool]
    ) -> None:
        self.env = env
        self.failures: list[EnvhostError] = []
        self.updates = 0
        """How many the model has had, which is its version in the traces."""
        self._recorders = weakref.WeakKeyDictionary[Session, Recorder]()
        self._recorded = weakref.WeakKeyDictionary[Session, Sample]()
        self._causes = weakref.WeakKeyDictionary[Session, str]()
        """Why each session was given up, which the gateway is told when it is closed."""
        self._client = client
        self._settings = settings
        self._run_id = run_id
        self._should_stop = should_stop

    def rows_in(self, split: Split) -> int | None:
        """The size of the task's data set in that split, if it has one."""
        return task.rows_in(split) if (task := self._settings.task_in(self.env)) else None

    def draw_seeds(self, rng: random.Random, count: int) -> list[int]:
        """Different seeds to train on. Of a data set, no row comes again before all have come."""
        if not (rows := self.rows_in("train")):
            return [rng.getrandbits(seed_bits(self.env)) for _ in range(count)]
        rounds, rest = divmod(count, rows)
        return [*range(rounds * rows), *rng.sample(range(rounds * rows, (rounds + 1) * rows), rest)]

    @contextlib.contextmanager
    def episodes(
        self,
        seeds: Iterable[int],
        split: Split = "train",
        labels: Mapping[str, str] | None = None,
        baseline: str | None = None,
    ) -> Iterator[dict[int, Session]]:
        """A session for each seed whose episode could be begun. They are closed at the end of the block.

        Those of a `baseline` are not labelled as the run's own, so that they count in none of its figures.
        """
        settings, owner = self._settings, "baseline_of" if baseline else "run"
        labels = {owner: self._run_id, "policy": baseline or settings.trainer, **(labels or {})}
        with self._client.batch() as batch:
            calls = {
                seed: batch.create(
                    self.env.name, task=settings.task, split=split, seed=seed, options=settings.options, labels=labels
                )
                for seed in seeds
            }
        sessions = {seed: session for seed, call in calls.items() if (session := self._result_or_none(call))}
        try:
            for call in calls.values():
                if isinstance(error := call.exception(), EnvhostError) and error.code in BAD_REQUEST:
                    raise error
            yield sessions
        finally:
            self._close(sessions.values())

    def stop_if_asked(self) -> None:
        if self._should_stop():
            raise Stopped

    def texts(self, sessions: Sequence[Session]) -> list[str]:
        """What each session shows now. Every round of play starts here, so this is where a run stops."""
        self.stop_if_asked()
        observations = [observed(self.env, each.result.observation, each.result.metadata) for each in sessions]
        return self._client.render(self.env.name, observations, version=self.env.version)

    def step(self, turns: Iterable[Turn]) -> list[Outcome | None]:
        turns = list(turns)
        outcomes = self._play(turns, self._send)
        for (session, _), outcome in zip(turns, outcomes, strict=True):
            if outcome and not outcome.result:
                self._causes[session] = crash_cause(outcome.crash) if outcome.crash else NO_ACTION_CAUSE
        return outcomes

    def step_on_forks(
        self, sessions: Sequence[Session], samples: Sequence[Sequence[Sample]]
    ) -> list[list[Outcome | None]]:
        """Play each of a session's samples on a fork of its own. The sessions stay as they are.

        Giving up is priced for all the steps to come, but here it is compared with one, and must not beat any.
        """
        turns = [(session, sample) for session, group in zip(sessions, samples, strict=True) for sample in group]
        outcomes = (
            replace(outcome, reward=min(outcome.reward, self.env.default_forfeit))
            if outcome and not outcome.result
            else outcome
            for outcome in self._play(turns, self._send_on_forks)
        )
        return [[next(outcomes) for _ in group] for group in samples]

    @contextlib.contextmanager
    def groups(self, sessions: Iterable[Session], size: int) -> Iterator[list[list[Session]]]:
        """Each session with forks of it, `size` in all. The forks are closed at the end of the block."""
        calls = self._fork(dict.fromkeys(sessions, size - 1))
        forks = {session: made for session, call in calls.items() if (made := self._result_or_none(call))}
        try:
            yield [[session, *made] for session, made in forks.items()]
        finally:
            self._close(fork for made in forks.values() for fork in made)

    def give_up(self, sessions: Sequence[Session], cause: str) -> list[float | None]:
        """What giving up earns in each. Those that are charged it will be closed as forfeits."""
        rewards = self._forfeits(sessions)
        self._causes.update({each: cause for each, reward in zip(sessions, rewards, strict=True) if reward is not None})
        return rewards

    def _forfeits(self, sessions: Sequence[Session]) -> list[float | None]:
        """What giving up earns in each."""
        with self._client.batch() as batch:
            calls = [batch.forfeit(session) for session in sessions]
        return list(map(self._result_or_none, calls))

    def _play(self, turns: list[Turn], send: Callable[[list[Turn]], list[Sent]]) -> list[Outcome | None]:
        """A step that the environment fails is sent again, to tell a crash from an outage."""
        before = [session.result for session, _ in turns]
        outcomes: list[Outcome | None] = [None] * len(turns)
        tries = {index: Attempts() for index in range(len(turns))}
        given_up: dict[int, str | None] = {}
        while tries:
            pauses = {}
            for index, call in zip(tries, send([turns[index] for index in tries]), strict=True):
                error = call and call.exception()
                if call is None or (isinstance(error, EnvhostError) and error.code in BAD_ACTION):
                    given_up[index] = None
                elif not isinstance(error, EnvhostError):
                    outcomes[index] = self._outcome(before[index], call.result())
                else:
                    try:
                        pauses[index] = tries[index].pause_after(error)
                    except Crash as crash:
                        given_up[index] = str(crash)
                    except EnvhostError:
                        self._result_or_none(call)
            tries = {index: tries[index] for index in pauses}
            time.sleep(max(pauses.values(), default=0))
        for index, reward in zip(given_up, self._forfeits([turns[index][0] for index in given_up]), strict=True):
            outcomes[index] = None if reward is None else Outcome(reward, 0.0, None, given_up[index])
        return outcomes

    def _send(self, turns: list[Turn], close: bool = False) -> list[Sent]:
        """With `close`, each session ends right after its own step, which makes room on a foreign server."""
        calls, stores = [], []
        with self._client.batch() as batch:
            for session, sample in turns:
                recorder, action = self._recorders.setdefault(session, Recorder()), sample.action
                if sample.call and self._recorded.get(session) is not sample:
                    recorder.record(replace(sample.call, policy_version=self.updates))
                    self._recorded[session] = sample
                calls.append(None if action is None else batch.step(session, action, trace=recorder))
                stores.append(batch.add_trace(session, recorder))  # For a reply that led to no step.
                if close:
                    batch.close(session, forfeit=NO_ACTION_CAUSE if action is None else None)
        for error in (store.exception() for store in stores):
            # Its step was refused for the trace too, and must not be charged to the model as a bad action.
            if isinstance(error, EnvhostError) and error.code in BAD_ACTION:
                raise TrainingError(f"the gateway refuses a trace; if it is older, upgrade it: {error.message}")
        return calls

    def _send_on_forks(self, turns: list[Turn]) -> list[Sent]:
        calls = self._fork(Counter(session for session, _ in turns))
        forks = {session: iter(call.result()) for session, call in calls.items() if not call.exception()}
        sent = iter(self._send([(next(forks[each]), sample) for each, sample in turns if each in forks], close=True))
        return [next(sent) if session in forks else calls[session] for session, _ in turns]

    def _fork(self, counts: Mapping[Session, int]) -> dict[Session, Future[list[Session]]]:
        """A refused fork ends the run: rollouts from one seed would be other games too."""
        with self._client.batch() as batch:
            calls = {session: batch.fork(session, count=count) for session, count in counts.items()}
        made = [(fork, session) for session, call in calls.items() if not call.exception() for fork in call.result()]
        for error in (call.exception() for call in calls.values()):
            if isinstance(error, EnvhostError) and error.code == "conflict":
                self._close(fork for fork, _ in made)
                raise TrainingError(f"GRPO needs forks, but REINFORCE does not; a fork was refused: {error.message}")
        self._recorders.update({fork: self._recorders.get(session, Recorder()).copy() for fork, session in made})
        return calls

    def _outcome(self, before: Result, after: Result) -> Outcome:
        count = self.env.safety_count or ""
        reward = after.reward or 0.0  # Somebody else's server may send null for a step that pays nothing.
        return Outcome(reward, after.metadata.get(count, 0) - before.metadata.get(count, 0), after)

    def _result_or_none(self, call: Future[T]) -> T | None:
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
                batch.close(session, forfeit=self._causes.get(session))
