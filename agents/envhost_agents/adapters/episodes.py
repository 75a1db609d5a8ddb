"""The core of the adapters for language models. It takes an action or a reply, and returns text and a reward.

This module decides the reward of a rollout. Each adapter only passes that reward on, in the form that its trainer
expects.
"""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.third_party import visible_observation
from envhost.traces import Call, Recorder
from envhost_agents.adapters.connection import Connection, run_id, with_run
from envhost_agents.crashes import Crash, crash_cause, retry_blocking
from envhost_agents.evaluation.prompt import Unusable, read_action, system_prompt
from envhost_agents.runs import BAD_ACTION

Messages = Sequence[Mapping[str, Any]]
log = logging.getLogger("envhost.adapters")


@dataclass(frozen=True, eq=False)
class EpisodeSource:
    """Specifies which episodes to play, and on which gateway. `EnvironmentFactory` describes the arguments.

    It can be pickled. Within one process, all of its episodes share a `Client`.
    """

    env: str
    _: KW_ONLY
    task: str | None = None
    split: Split = "train"
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    run: str = ""
    only_new: bool = False
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    deadline: float = 300.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "run", run_id(self.run, self.labels))

    def close(self) -> None:
        """Close the sessions of unfinished rollouts, and the client. This also happens when the program exits."""
        if connection := vars(self).pop("_connection", None):
            connection.close()
            connection.client.close()

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @functools.cached_property
    def _connection(self) -> Connection:
        return Connection(Client(self.url, self.api_key, deadline=self.deadline), self.env)


class TextEpisode:
    """One rollout, with observations rendered as text.

    An outage raises `EnvhostError`, and from then on `reward` raises it too. `failure` is the error of that outage, or
    of a crash. `result` is None until the episode has started.
    """

    def __init__(self, episodes: EpisodeSource) -> None:
        self._episodes = episodes
        self._connection = episodes._connection
        self.env = self._connection.env
        self.result: Result | None = None
        self.failure: EnvhostError | None = None
        self.has_crashed = False
        self._session: Session | None = None
        self._scenario: str | None = None
        self._shown: dict[str, Any] | None = None
        self._rewards: list[float] = []
        self._forfeit: float | None = None
        self._mistake: str | None = None
        """Why the last reply or action did not become a step."""
        self._recorder = Recorder()
        self._is_closed = False

    @property
    def is_over(self) -> bool:
        return bool(self._is_closed or self.failure or self.result is None or self.result.done)

    @property
    def episode_id(self) -> str | None:
        return self.result.episode_id if self.result else None

    def begin(self, row: Mapping[str, Any]) -> str:
        """Start the scenario that a row of the trainer's data set specifies, and return the first observation."""
        given = {name: value for name, value in row.items() if value is not None}
        if "seed" not in given:
            raise ValueError("each row needs a `seed`, so that its rollouts meet the same scenario")
        self._scenario = repr((given.get("task"), given["seed"]))
        episodes, known = self._episodes, self.env.schemas.get("options", {}).get("properties", {})
        with self._recording_outages():
            self._session = self._connection.client.create(
                episodes.env,
                task=given.get("task", episodes.task),
                split=given.get("split", episodes.split),
                seed=given["seed"],
                options={**episodes.options, **{name: given[name] for name in known if name in given}},
                labels=with_run(episodes.labels, episodes.run),
            )
            self._connection.open.add(self._session.id)
            self.env = self._connection.follow(self._session)
            return self._show(self._session.result)

    def act(self, action: Mapping[str, Any]) -> str | None:
        """Take a step, and return its observation. Return None if the action crashes the environment.

        Raises:
            Unusable: The action was refused, and the episode is unchanged.
        """
        if self._session is None or self.is_over:
            raise Unusable("the episode is over; make no more calls")
        with self._recording_outages():
            try:
                result = self._step(self._session, action)
                self._rewards.append(result.reward or 0.0)
                self.result, self._forfeit, self._mistake = result, None, None
                return retry_blocking(lambda: self._show(result))
            except Unusable as refusal:
                self._mistake = f"its action was refused: {refusal}"
                raise
            except Crash as crash:
                assert isinstance(crash.__cause__, EnvhostError)
                log.warning("an action made %s fail: %s", self.env.name, crash)
                self.failure, self.has_crashed = crash.__cause__, True
                return None

    def reward(self) -> float:
        """Return the reward for stopping now: the sum so far, plus the forfeit if the episode is unfinished."""
        if self.failure and not self.has_crashed:
            raise self.failure
        if self._forfeit is None:
            assert self._session, "the episode has not begun"
            with self._recording_outages():
                self._forfeit = self._session.forfeit()
        return math.fsum([*self._rewards, self._forfeit])

    def metrics(self) -> dict[str, float]:
        """Return how the rollout ended, as numbers that a trainer can average."""
        result = self.result
        ending = {"finished": result and result.done, "success": result and result.success, "crashed": self.has_crashed}
        return {name: float(bool(value)) for name, value in ending.items()}

    def record(self, *calls: Call) -> None:
        """Store model calls in the trace of the next step, or of the last. If that fails, only the trace is lost."""
        if self._session and not self._is_closed and not self._met_outage():
            try:
                for call in calls:
                    self._recorder.record(call)
                self._session.add_trace(self._recorder)
            except EnvhostError as error:
                log.warning("a rollout of %s is stored without its trace: %s", self.env.name, error)

    def close(self, trainers_failure: Exception | None = None) -> None:
        """Close the session. After an outage, leave that to the connection, because it would time out again now."""
        if self._is_closed:
            return
        self._is_closed = True
        self._connection.failures.note(self.failure or trainers_failure, self._scenario)
        if self._session and self._session.id in self._connection.open and not self._met_outage():
            with contextlib.suppress(EnvhostError, RuntimeError):  # The client may be closed.
                self._session.close(forfeit=None if trainers_failure else self._forfeit_cause())
                self._connection.open.discard(self._session.id)

    def _forfeit_cause(self) -> str | None:
        """Return why the rollout was forfeited. Return None if its reward had no forfeit, or it met an outage."""
        if self._forfeit is None or (self.failure and not self.has_crashed):
            return None
        if self.has_crashed:
            return crash_cause(self.failure)
        return self._mistake or "the rollout stopped before the episode's end"

    def _met_outage(self) -> bool:
        return self.failure is not None and self.failure.code == "unavailable" and not self.has_crashed

    @staticmethod
    def _step(session: Session, action: Mapping[str, Any]) -> Result:
        try:
            return retry_blocking(lambda: session.step(action))
        except EnvhostError as error:
            if error.code in BAD_ACTION:
                raise Unusable(error.message) from None
            raise

    def _show(self, result: Result) -> str:
        shown = visible_observation(self.env, result.observation, result.metadata)
        previous = [self._shown] if self._episodes.only_new else None
        (text,) = self._connection.client.render(self.env.name, [shown], version=self.env.version, previous=previous)
        self.result, self._shown = result, shown
        return str(text)

    @contextlib.contextmanager
    def _recording_outages(self) -> Iterator[None]:
        try:
            yield
        except EnvhostError as error:
            log.warning("a rollout of %s gets no reward: %s", self.env.name, error)
            self.failure, self.has_crashed = error, False
            raise


class ChatEpisode(TextEpisode):
    """An episode for a model that writes its actions as text. Each reply is stored as the trace of its step."""

    def __init__(self, episodes: EpisodeSource) -> None:
        super().__init__(episodes)
        self.messages: list[dict[str, Any]] = []

    def open(self, row: Mapping[str, Any], prompt: Messages = (), instructions: str | None = None) -> Messages:
        """Start the episode, and return the first messages: the instructions, `prompt` and the observation."""
        observation = self.begin(row)
        first = {"role": "system", "content": instructions or system_prompt(self.env)}
        for message in [first, *prompt, {"role": "user", "content": observation}]:
            if self.messages and self.messages[-1]["role"] == message["role"]:  # Chat roles must alternate.
                parts = (self.messages[-1]["content"], message["content"])
                self.messages[-1]["content"] = "\n\n".join(filter(None, parts))
            else:
                self.messages.append(dict(message))
        return [dict(each) for each in self.messages]

    def reply(self, text: str) -> str | None:
        """Play the model's reply, and return the next observation, or None if the conversation is over."""
        said = {"role": "assistant", "content": text}
        self.record(Call(self.messages, said))
        try:
            observation = self.act(read_action(self.env, text))
        except Unusable as fault:
            self._mistake = f"its reply could not be used: {fault}"
            return None
        self.messages += [said, {"role": "user", "content": observation}]
        return None if self.is_over else observation
