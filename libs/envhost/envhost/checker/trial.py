"""An episode that the checker has played, and the names of the checker's built-in policies."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import msgspec

from envhost.checker.player import Calls, PlayedTurn
from envhost.checker.recording import RecordedRequest
from envhost.environment import Outcome, Split
from envhost.shell.messages import ShellResult

ORACLE = "oracle"
REFERENCE = "reference"
"""The policy that plays the actions from `reference`, such as the reference answer of a data set's row."""
ARBITRARY = "arbitrary actions"
"""The policy that plays random actions that match the schema."""
UNTOUCHED = "an untouched submission"
"""The policy that submits immediately in a `ShellEnvironment`."""


@dataclass
class Trial:
    """An episode, which may be unfinished. Item 0 of `observations`, `states`, `calls` and `snapshots` is the reset.

    If the episode was not allowed to make calls and tried to, `stopped_at` contains those requests.
    """

    task: str | None
    split: Split
    seed: int
    policy: str
    scenario: Any = None
    observations: list[Any] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    outcomes: list[Outcome[Any]] = field(default_factory=list)
    calls: list[Calls] = field(default_factory=list)
    snapshots: list[str | None] = field(default_factory=list)
    error: str | None = None
    stopped_at: tuple[RecordedRequest, ...] = ()

    def add(self, turn: PlayedTurn) -> None:
        self.states.append(turn.state)
        self.observations.append(turn.observation)
        self.calls.append(turn.calls)
        self.snapshots.append(turn.snapshot)
        if turn.outcome is not None:
            self.outcomes.append(turn.outcome)

    def fork(self, steps: int, policy: str) -> "Trial":
        """Return a copy of the reset and the first `steps` steps, which another policy can continue."""
        lists = {name: getattr(self, name)[: steps + 1] for name in ("observations", "states", "calls", "snapshots")}
        lists |= {name: getattr(self, name)[:steps] for name in ("actions", "outcomes")}
        return dataclasses.replace(self, policy=policy, error=None, stopped_at=(), **lists)

    def where(self, step: int | None = None) -> str:
        split = "" if self.split == "train" else f" of {self.split}"
        place = f"{label(self.task)}, seed {self.seed}{split}, played by {self.policy}"
        return place if step is None else f"{place}, step {step}"

    def last_failed_command(self) -> ShellResult | None:
        """Return the last sandbox command that failed, whether `prepare`, the agent or `grade` ran it."""
        records = (record for calls in self.calls for record in calls.records if record.kind == "shell")
        results = (msgspec.json.decode(record.result, type=ShellResult) for record in records)
        failed = [result for result in results if result.exit_code]
        return failed[-1] if failed else None

    @property
    def ended(self) -> bool:
        return bool(self.outcomes and self.outcomes[-1].done)

    @property
    def score(self) -> float:
        return (self.outcomes[-1].score if self.ended else None) or 0.0

    @property
    def reward(self) -> float:
        return sum(outcome.reward for outcome in self.outcomes)


def label(task: str | None) -> str:
    return task or "all tasks in turn"
