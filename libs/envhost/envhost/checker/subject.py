"""The environment under test, and the episodes that the checks share. It plays; it does not judge."""

import functools
import json
import random
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from envhost.checker.sampling import Sampler, words_in
from envhost.checker.watch import begin
from envhost.environment import AnyEnvironment, Outcome, Policy, Split
from envhost.local import make_setup

ORACLE = "oracle"
ARBITRARY = "arbitrary actions"
"""The checker's own policy: any action that the schema allows."""
ARBITRARY_STEPS = 50
LONGEST_EPISODE = 5_000
SAMPLE_SEEDS = 2
ONE_DECISION_FACTOR = 10


class Broken(Exception):
    """A promise does not hold. The message says where, and what to change."""


class NotApplicable(Exception):
    """A check has nothing to look at, for the reason given."""


@dataclass
class Trial:
    """An episode as far as it got. `observations` and `states` begin with the reset's."""

    task: str | None
    seed: int
    policy: str
    scenario: Any = None
    observations: list[Any] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    outcomes: list[Outcome[Any]] = field(default_factory=list)
    error: str | None = None

    def where(self, step: int | None = None) -> str:
        place = f"{label(self.task)}, seed {self.seed}, played by {self.policy}"
        return place if step is None else f"{place}, step {step}"

    @property
    def ended(self) -> bool:
        return bool(self.outcomes and self.outcomes[-1].done)

    @property
    def score(self) -> float:
        return (self.outcomes[-1].score if self.ended else None) or 0.0

    @property
    def reward(self) -> float:
        return sum(outcome.reward for outcome in self.outcomes)


class Subject:
    """Plays each episode once, when a check first asks for it."""

    def __init__(self, env: AnyEnvironment, tasks: Sequence[str], episodes: int, options: Mapping[str, Any]) -> None:
        self.env = env
        self.options = options
        self.tasks: list[str | None] = [*tasks] or [task.id for task in env.tasks]
        if not tasks and make_setup(env, options=options).task is None:
            self.tasks.append(None)
        self._episodes = episodes
        self._trials: dict[tuple[str | None, int, str], Trial] = {}
        self._scenarios: dict[tuple[str | None, Split, int], Any] = {}
        self._player = type(env)()  # Policies come from an instance that has never seen a scenario.

    @functools.cached_property
    def cheats(self) -> list[str]:
        return list(self._player.cheats(random.Random(0)))

    @functools.cached_property
    def has_oracle(self) -> bool:
        try:
            self._player.oracle()
        except NotImplementedError:
            return False
        return True

    @property
    def policies(self) -> list[str]:
        return [ORACLE] * self.has_oracle + self.cheats

    def one_decision(self, task: str | None) -> bool:
        return any(each.one_decision for each in self.env.tasks if each.id == task)

    def episodes(self, task: str | None) -> int:
        """How many seeds to play. An episode across tasks is long, and mostly repeats the tasks."""
        if task is None:
            return max(1, self._episodes // 4)
        return self._episodes * (ONE_DECISION_FACTOR if self.one_decision(task) else 1)

    def scenario(self, task: str | None, seed: int, split: Split = "train") -> Any:
        if (task, split, seed) not in self._scenarios:
            begin(f"{label(task)}, seed {seed} of {split}: scenario()")
            setup = make_setup(self.env, task, split=split, seed=seed, options=self.options)
            self._scenarios[task, split, seed] = self.env.scenario(setup)
        return self._scenarios[task, split, seed]

    def trial(self, task: str | None, seed: int, policy: str) -> Trial:
        if (task, seed, policy) not in self._trials:
            self._trials[task, seed, policy] = self.play(task, seed, policy)
        return self._trials[task, seed, policy]

    def played(self, task: str | None, policy: str) -> list[Trial]:
        """The episodes of a task and policy that have been played so far."""
        return [trial for trial in self._trials.values() if (trial.task, trial.policy) == (task, policy)]

    def trials(self, most_seeds: int | None = None) -> Iterator[Trial]:
        """Every policy's episodes on every task."""
        for task in self.tasks:
            for seed in range(self.episodes(task))[:most_seeds]:
                for policy in [*self.policies, ARBITRARY]:
                    yield self.trial(task, seed, policy)

    def sample(self) -> list[Trial]:
        """A few episodes of each task and policy, for the checks that cost most."""
        sample = [trial for trial in self.trials(SAMPLE_SEEDS) if trial.states]
        if not sample:
            raise NotApplicable("no episode could begin")
        return sample

    def shown(self, call: str) -> Iterator[tuple[Trial, int]]:
        """Each step of the sample, the reset too, for a check that makes `call` on it."""
        for trial in self.sample():
            for step in range(len(trial.observations)):
                begin(f"{trial.where(step)}: {call}")
                yield trial, step

    def steps(self) -> Iterator[tuple[str, Outcome[Any]]]:
        """Every outcome, and where it happened."""
        if not any(trial.outcomes for trial in self.trials()):
            raise NotApplicable("no step could be taken")
        for trial in self.trials():
            begin(f"{trial.where()}: reading its outcomes")
            for step, outcome in enumerate(trial.outcomes, 1):
                yield trial.where(step), outcome

    def play(self, task: str | None, seed: int, policy: str, split: Split = "train") -> Trial:
        trial = Trial(task, seed, policy)
        env = self.env

        def start(call: str) -> str:
            begin(call := f"{trial.where()}: {call}")
            return call

        doing = f"{trial.where()}: the reset"
        try:
            trial.scenario = self.scenario(task, seed, split)
            begin(doing)
            state, observation = env.reset(trial.scenario)
            trial.states.append(state)
            trial.observations.append(observation)
            doing = start("the policy")
            decide = self._policy(policy, random.Random(f"{task} {seed} {policy}"))
            for step in range(1, min(env.max_steps, ARBITRARY_STEPS if policy == ARBITRARY else LONGEST_EPISODE) + 1):
                doing = start(f"the policy, at step {step},")
                chosen = decide(env.observation_type.model_validate_json(observation.model_dump_json(by_alias=True)))
                if chosen is None and policy == ARBITRARY:
                    break
                action = env.action_type.model_validate(chosen)
                doing = start(f"step {step}, given {brief(action.model_dump(mode='json', exclude_defaults=True))},")
                state, outcome = env.step(trial.scenario, state, action)
                observation = outcome.observation
                trial.actions.append(action)
                trial.states.append(state)
                trial.outcomes.append(outcome)
                trial.observations.append(observation)
                if outcome.done:
                    break
        except Exception as error:
            trial.error = f"{doing} raised {describe(error)}"
        return trial

    def _policy(self, name: str, rng: random.Random) -> Policy[Any, Any]:
        if name == ORACLE:
            return self._player.oracle()
        if name == ARBITRARY:
            return functools.partial(self._arbitrary, Sampler(self._action_schema, rng))
        return {**self._player.baselines(rng), **self._player.cheats(rng)}[name]

    @functools.cached_property
    def _action_schema(self) -> dict[str, Any]:
        return dict(self.env.action_type.model_json_schema())

    def _arbitrary(self, sampler: Sampler, observation: Any) -> Any:
        words = words_in(observation.model_dump(mode="json"))
        for _ in range(20):
            try:
                return self.env.action_type.model_validate_json(json.dumps(sampler.draw(words)))
            except ValidationError:
                continue
        return None


def label(task: str | None) -> str:
    return task or "all tasks in turn"


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 160 else text[:159] + "…"


def describe(error: Exception) -> str:
    """An exception, and the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})"
