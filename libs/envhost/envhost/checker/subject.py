"""The environment under test, and the episodes that the checks share. It plays; it does not judge."""

import functools
import itertools
import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from envhost.calls.local import StandIns
from envhost.checker.difference import brief
from envhost.checker.faults import NotApplicable, describe
from envhost.checker.fresh import FreshProcesses
from envhost.checker.player import Calls, ChangedRequest, Player, Request, Turn
from envhost.checker.replay import Script
from envhost.checker.sampling import Sampler, words_in
from envhost.checker.watch import begin
from envhost.environment import AnyEnvironment, Outcome, Policy, Split
from envhost.local import make_setup

EPISODES = 20
EPISODES_WITH_CALLS = 4
"""Calls cost time and money, so an environment that makes any plays fewer episodes unless more are asked for."""
ORACLE = "oracle"
ARBITRARY = "arbitrary actions"
"""The checker's own policy: any action that the schema allows."""
ARBITRARY_STEPS = 50
LONGEST_EPISODE = 5_000
SAMPLE_SEEDS = 2
ONE_DECISION_FACTOR = 10


@dataclass
class Trial:
    """An episode as far as it got. `observations`, `states` and `calls` begin with the reset's.

    `stopped_at` has the requests at which an episode that may make no call was stopped.
    """

    task: str | None
    seed: int
    policy: str
    scenario: Any = None
    observations: list[Any] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    outcomes: list[Outcome[Any]] = field(default_factory=list)
    calls: list[Calls] = field(default_factory=list)
    error: str | None = None
    stopped_at: tuple[Request, ...] = ()

    def add(self, turn: Turn) -> None:
        self.states.append(turn.state)
        self.observations.append(turn.observation)
        self.calls.append(turn.calls)
        if turn.outcome is not None:
            self.outcomes.append(turn.outcome)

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

    def __init__(
        self,
        env: AnyEnvironment,
        tasks: Sequence[str],
        episodes: int | None,
        options: Mapping[str, Any],
        models: StandIns | None,
    ) -> None:
        self.env = env
        self.player = Player(env, models)
        self.options = options
        self.tasks: list[str | None] = [*tasks] or [task.id for task in env.tasks]
        if not tasks and make_setup(env, options=options).task is None:
            self.tasks.append(None)
        self._episodes = episodes
        self._trials: dict[tuple[str | None, int, str], Trial] = {}
        self._scenarios: dict[tuple[str | None, Split, int], Any] = {}
        self._policies = self.new_instance()  # They come from an instance that has never seen a scenario.
        self.fresh = FreshProcesses(self)

    def new_instance(self) -> AnyEnvironment:
        begin(f"the constructor of {type(self.env).__name__}", loading=True)
        return type(self.env)()

    @functools.cached_property
    def cheats(self) -> list[str]:
        return list(self._policies.cheats(random.Random(0)))

    @functools.cached_property
    def has_oracle(self) -> bool:
        try:
            self._policies.oracle()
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
        episodes = self._episodes or (EPISODES_WITH_CALLS if self.makes_calls else EPISODES)
        if task is None:
            return max(1, episodes // 4)
        return episodes * (ONE_DECISION_FACTOR if self.one_decision(task) and not self.makes_calls else 1)

    @property
    def makes_calls(self) -> bool:
        """Whether a call has been made so far."""
        return bool(self.player.made)

    def seeds(self, task: str | None, policy: str, doublings: int = 0) -> Iterator[int]:
        """The seeds for a policy to play. The first call that is made cuts them short, but none that was played."""
        seed = 0
        while seed < self.episodes(task) << doublings or (self.makes_calls and (task, seed, policy) in self._trials):
            yield seed
            seed += 1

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
            for seed in itertools.islice(self.seeds(task, ARBITRARY), most_seeds):
                for policy in [*self.policies, ARBITRARY]:
                    yield self.trial(task, seed, policy)

    def sample(self) -> list[Trial]:
        """A few episodes of each task and policy, for the checks that cost most."""
        sample = [trial for trial in self.trials(SAMPLE_SEEDS) if trial.states]
        if not sample:
            raise NotApplicable("no episode could begin")
        return sample

    def script(self, trial: Trial) -> Script:
        actions = [action.model_dump_json(by_alias=True) for action in trial.actions]
        return Script(trial.where(), trial.task, trial.seed, dict(self.options), actions, trial.calls)

    def scripts(self) -> list[Script]:
        """Those of the sample."""
        return [self.script(trial) for trial in self.sample()]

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

    def play(self, task: str | None, seed: int, policy: str, split: Split = "train", *, may_call: bool = True) -> Trial:
        trial = Trial(task, seed, policy)
        env, recorded = self.env, None if may_call else Calls()

        def start(call: str) -> str:
            begin(call := f"{trial.where()}: {call}")
            return call

        doing = f"{trial.where()}: the reset"
        try:
            trial.scenario = self.scenario(task, seed, split)
            begin(doing)
            trial.add(self.player.turn(env, trial.scenario, recorded=recorded))
            doing = start("the policy")
            decide = self._policy(policy, random.Random(f"{task} {seed} {policy}"))
            for step in range(1, min(env.max_steps, ARBITRARY_STEPS if policy == ARBITRARY else LONGEST_EPISODE) + 1):
                doing = start(f"the policy, at step {step},")
                shown = trial.observations[-1].model_dump_json(by_alias=True)
                chosen = decide(env.observation_type.model_validate_json(shown))
                if chosen is None and policy == ARBITRARY:
                    break
                action = env.action_type.model_validate(chosen)
                doing = start(f"step {step}, given {brief(action.model_dump(mode='json', exclude_defaults=True))},")
                trial.add(self.player.turn(env, trial.scenario, trial.states[-1], action, recorded=recorded))
                trial.actions.append(action)
                if trial.ended:
                    break
        except ChangedRequest as stop:
            trial.stopped_at = stop.asked
        except Exception as error:
            trial.error = f"{doing} raised {describe(error)}"
        return trial

    def _policy(self, name: str, rng: random.Random) -> Policy[Any, Any]:
        if name == ORACLE:
            return self._policies.oracle()
        if name == ARBITRARY:
            return functools.partial(self._arbitrary, Sampler(self._action_schema, rng))
        return {**self._policies.baselines(rng), **self._policies.cheats(rng)}[name]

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
