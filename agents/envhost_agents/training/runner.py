"""Creates, renders, steps and forks a trainer's episodes in batches.

The client retries during an outage. If it gives up, the failure is counted and the outcome is None. An outage never
becomes a reward.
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
from envhost.runs.training import Settings, TrainingError
from envhost.third_party import visible_observation
from envhost.traces import Recorder
from envhost_agents.crashes import Attempts, Crash, crash_cause
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST, seed_bits
from envhost_agents.training.sample import Sample

T = TypeVar("T")
Turn = tuple[Session, Sample]
Sent = Future[Any] | None
"""The future of a step, or of the fork that failed before it. It is None for a sample without an action."""

NO_ACTION_CAUSE = "its reply held no valid action"

log = logging.getLogger("envhost.training")


class Stopped(Exception):
    """The run was asked to stop."""


@dataclass(frozen=True)
class Outcome:
    """The outcome of an action: its reward, and `harm`, the increase in the environment's `safety_count`.

    A reply without a valid action gives up the episode. So does an action that crashes the environment, in which case
    `crash` is set. Such an outcome has no `result`, and its reward is the environment's forfeit.
    """

    reward: float
    harm: float
    result: Result | None
    crash: str | None = None

    @property
    def ends(self) -> bool:
        return self.result is None or self.result.done


class EpisodeRunner:
    """Plays the episodes of one training run through the gateway, and records their traces."""

    def __init__(
        self, client: Client, env: Description, settings: Settings, run_id: str, should_stop: Callable[[], bool]
    ) -> None:
        self.env = env
        self.failures: list[EnvhostError] = []
        self.updates = 0
        """The number of updates so far, which is the `policy_version` in the traces."""
        self._recorders = weakref.WeakKeyDictionary[Session, Recorder]()
        self._recorded = weakref.WeakKeyDictionary[Session, Sample]()
        self._causes = weakref.WeakKeyDictionary[Session, str]()
        """Why each session was given up. The cause is sent to the gateway when the session is closed."""
        self._client = client
        self._settings = settings
        self._run_id = run_id
        self._should_stop = should_stop

    def rows_in(self, split: Split) -> int | None:
        """Return the number of rows that the task's data set has in that split, or None if it has no data set."""
        return task.rows_in(split) if (task := self._settings.task_in(self.env)) else None

    def draw_seeds(self, rng: random.Random, count: int) -> list[int]:
        """Return distinct seeds to train on. With a data set, no row is repeated until all rows have been drawn."""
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
        """Yield a session for each seed whose episode could be started, and close them at the end of the block.

        The episodes of a `baseline` do not get the `run` label, so that they do not count in the run's statistics.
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
        """Return each session's observation as text. Every round of steps starts here, so this checks for a stop."""
        self.stop_if_asked()
        observations = [
            visible_observation(self.env, each.result.observation, each.result.metadata) for each in sessions
        ]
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
        """Play each of a session's samples on its own fork. The sessions themselves are unchanged.

        A forfeit stands for all remaining steps, but here it is compared with single steps. It is therefore capped, so
        that it never beats one of them.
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
        """Yield a group of `size` for each session: the session and its forks. The forks are closed afterwards."""
        calls = self._fork(dict.fromkeys(sessions, size - 1))
        forks = {session: made for session, call in calls.items() if (made := self._result_or_none(call))}
        try:
            yield [[session, *made] for session, made in forks.items()]
        finally:
            self._close(fork for made in forks.values() for fork in made)

    def give_up(self, sessions: Sequence[Session], cause: str) -> list[float | None]:
        """Return each session's forfeit, and mark those sessions to be closed as forfeited."""
        rewards = self._forfeits(sessions)
        self._causes.update({each: cause for each, reward in zip(sessions, rewards, strict=True) if reward is not None})
        return rewards

    def _forfeits(self, sessions: Sequence[Session]) -> list[float | None]:
        """Return each session's forfeit, or None after an outage."""
        with self._client.batch() as batch:
            calls = [batch.forfeit(session) for session in sessions]
        return list(map(self._result_or_none, calls))

    def _play(self, turns: list[Turn], send: Callable[[list[Turn]], list[Sent]]) -> list[Outcome | None]:
        """Play the samples. A step that fails in the environment is retried, to tell a crash from an outage."""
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
        """Send the steps. `close` closes each session after its step, which frees it on a third-party server."""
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
            # The step was refused because of this trace too, which must not count as the model's mistake.
            if isinstance(error, EnvhostError) and error.code in BAD_ACTION:
                raise TrainingError(f"the gateway refuses a trace; if it is older, upgrade it: {error.message}")
        return calls

    def _send_on_forks(self, turns: list[Turn]) -> list[Sent]:
        calls = self._fork(Counter(session for session, _ in turns))
        forks = {session: iter(call.result()) for session, call in calls.items() if not call.exception()}
        sent = iter(self._send([(next(forks[each]), sample) for each, sample in turns if each in forks], close=True))
        return [next(sent) if session in forks else calls[session] for session, _ in turns]

    def _fork(self, counts: Mapping[Session, int]) -> dict[Session, Future[list[Session]]]:
        """Fork the sessions. A refusal ends the run, because resets to one seed would differ from each other too."""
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
        reward = after.reward or 0.0  # A third-party server may send null instead of 0.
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
        """Close the sessions. A session that cannot be closed will expire."""
        with self._client.batch() as batch:
            for session in sessions:
                batch.close(session, forfeit=self._causes.get(session))
