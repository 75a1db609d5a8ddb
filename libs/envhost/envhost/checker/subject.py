"""The environment under test, and the episodes that the checks share. This module only plays the episodes."""

import contextlib
import functools
import itertools
import json
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from envhost.actions import Actions
from envhost.calls.local import StandIns
from envhost.checker.difference import brief
from envhost.checker.errors import NotApplicable, describe_error
from envhost.checker.fresh_processes import FreshProcesses
from envhost.checker.player import Calls, ChangedRequest, Player
from envhost.checker.replay import Script
from envhost.checker.sampling import Sampler, words_in
from envhost.checker.toolbox import Toolbox
from envhost.checker.trial import ARBITRARY, ORACLE, REFERENCE, UNTOUCHED, Trial, label
from envhost.checker.watchdog import begin
from envhost.datasets import Dataset
from envhost.environment import SPLITS, AnyEnvironment, BaseEnvironment, Outcome, Policy, Split
from envhost.local import make_setup, reference_actions, truncate_at_max_steps
from envhost.shell.environment import ShellEnvironment
from envhost.tools.environment import ToolCall

EPISODES = 20
EPISODES_WITH_CALLS = 4
"""The default number of episodes for an environment that makes calls, which cost time and money."""
EPISODES_OF_A_SHELL_CHEAT = 2
"""Few episodes are needed, because an exploit of a grader usually works on every seed or on none. Each is slow."""
LONGEST_EPISODE = 5_000
MAX_STEPS = {ARBITRARY: 50, UNTOUCHED: 1}
SAMPLE_SEEDS = 2
ONE_DECISION_FACTOR = 10
SLOW_CONSTRUCTOR_S = 0.25
PROBES = 100
PROBES_WITH_CALLS = 2
"""The maximum number of probes that make calls, for each tool in each task."""


class Subject:
    """The environment under test. Each episode is played when a check first needs it, and is then cached."""

    def __init__(
        self,
        env: AnyEnvironment,
        tasks: Sequence[str | None],
        episodes: int | None,
        options: Mapping[str, Any],
        models: StandIns | None,
    ) -> None:
        self.env = env
        self.tasks = tasks
        self.options = options
        self.actions = Actions(env)
        self.player = Player(env, models)
        self.datasets = {task.id: task.dataset for task in env.tasks if task.dataset and task.id in tasks}
        self.replays: dict[tuple[str, ...], list[str]] = {}
        """The records of each script's first replay, keyed by the script's name and actions."""
        self.learned: dict[str | None, Mapping[str, Callable[[], Policy[Any, Any]]]] = {}
        """The learned cheats of each task, once they have been fitted. They play the `test` split."""
        self._episodes = episodes
        self._trials: dict[tuple[str | None, int, str], Trial] = {}
        self._probes: dict[str | None, dict[str, list[Trial]]] = {}
        self._scenarios: dict[tuple[str | None, Split, int], Any] = {}
        self._spare: AnyEnvironment | None = None
        begin(f"the constructor of {type(env).__name__}", loading=True)
        self.policy_source = type(env)()
        """A separate instance that creates the policies. It has never seen a scenario, so it cannot leak one."""
        self.fresh = FreshProcesses(self)

    def new_instance(self) -> AnyEnvironment:
        """Return a new instance of the environment. If the constructor is slow, all replays share one instance."""
        if self._spare:
            return self._spare
        begin(f"the constructor of {type(self.env).__name__}", loading=True)
        began, env = time.monotonic(), type(self.env)()
        if time.monotonic() - began > SLOW_CONSTRUCTOR_S:
            self._spare = env
        return env

    @functools.cached_property
    def toolbox(self) -> Toolbox | None:
        return Toolbox.of(self.env, self.actions)

    @functools.cached_property
    def cheats(self) -> list[str]:
        return list(self.policy_source.cheats(random.Random(0)))

    @functools.cached_property
    def _has_oracle(self) -> bool:
        try:
            self.policy_source.oracle()
        except NotImplementedError:
            return False
        return True

    def dataset(self, task: str | None) -> Dataset | None:
        return self.datasets.get(task or "")

    def solver(self, task: str | None) -> str | None:
        """Return the name of the policy that must solve a task, or None if there is no oracle and no reference."""
        if task in self._tasks_with_references:
            return REFERENCE
        return ORACLE if self._has_oracle else None

    @functools.cached_property
    def _tasks_with_references(self) -> set[str]:
        """The tasks for which `reference` is implemented. Other errors from it are reported when it is played."""
        if type(self.env).reference is BaseEnvironment.reference:
            return set()
        tasks = set(self.datasets) if self._has_oracle else set(filter(None, self.tasks))
        for task in sorted(tasks):
            try:
                self.env.reference(self.build_scenario(task, played_split(self.dataset(task)), 0))
            except NotImplementedError:
                tasks.remove(task)
            except Exception:
                continue
        return tasks

    def policies(self, task: str | None) -> list[str]:
        return [*filter(None, [self.solver(task)]), *self.cheats]

    def one_decision(self, task: str | None) -> bool:
        return any(each.one_decision for each in self.env.tasks if each.id == task)

    @property
    def makes_calls(self) -> bool:
        """Whether the environment has made any live call so far."""
        return bool(self.player.made)

    @property
    def usual_episodes(self) -> int:
        return self._episodes or (EPISODES_WITH_CALLS if self.makes_calls else EPISODES)

    def episodes(self, task: str | None) -> int:
        """Return how many seeds to play. Episodes that span tasks get fewer, because they are long and repetitive."""
        episodes = self.usual_episodes
        if task is None:
            return max(1, episodes // 4)
        return episodes * (ONE_DECISION_FACTOR if self.one_decision(task) and not self.makes_calls else 1)

    def seeds(self, task: str | None, policy: str, doublings: int = 0) -> Iterator[int]:
        """Yield the seeds for a policy. Once a call has been made there are fewer, but played seeds are included."""
        dataset = self.dataset(task)
        for seed in range(dataset.sizes[self._split(task, policy)]) if dataset else itertools.count():
            was_played = self.makes_calls and (task, seed, policy) in self._trials
            episodes = EPISODES_OF_A_SHELL_CHEAT if self._plays_few(policy) else self.episodes(task)
            if seed >= episodes << doublings and not was_played:
                return
            yield seed

    def _split(self, task: str | None, policy: str) -> Split:
        return "test" if policy in self.learned.get(task, ()) else played_split(self.dataset(task))

    def _plays_few(self, policy: str) -> bool:
        return not self._episodes and isinstance(self.env, ShellEnvironment) and policy in self.cheats

    def scenario(self, task: str | None, split: Split, seed: int) -> Any:
        """Return a scenario, which is built once and then cached, as in a replica."""
        if (task, split, seed) not in self._scenarios:
            self._scenarios[task, split, seed] = self.build_scenario(task, split, seed)
        return self._scenarios[task, split, seed]

    def build_scenario(self, task: str | None, split: Split, seed: int) -> Any:
        begin(f"{label(task)}, seed {seed} of {split}: scenario()")
        return self.env.scenario(make_setup(self.env, task, split=split, seed=seed, options=self.options))

    def trial(self, task: str | None, seed: int, policy: str) -> Trial:
        if (task, seed, policy) not in self._trials:
            self._trials[task, seed, policy] = self.play(Trial(task, self._split(task, policy), seed, policy))
        return self._trials[task, seed, policy]

    def played(self, task: str | None, policy: str) -> list[Trial]:
        """The episodes of a task and policy that have been played so far."""
        return [trial for trial in self._trials.values() if (trial.task, trial.policy) == (task, policy)]

    def trials(self, *, few: bool = False) -> Iterator[Trial]:
        """Every policy's episodes on every task, and the probes of every tool."""
        for task in self.tasks:
            for seed in itertools.islice(self.seeds(task, ARBITRARY), SAMPLE_SEEDS if few else None):
                for policy in [*self.policies(task), ARBITRARY]:
                    if seed < EPISODES_OF_A_SHELL_CHEAT or not self._plays_few(policy):
                        yield self.trial(task, seed, policy)
            for probes in self.probes(task).values():
                accepted = [each for each in probes if not Toolbox.was_refused(each)]
                yield from (accepted or probes)[:1] + accepted[1:][-1:] if few else probes

    def probes(self, task: str | None) -> Mapping[str, list[Trial]]:
        """Return the probes of each tool. A probe branches from another episode to call the tool with valid input."""
        if self.toolbox and task not in self._probes:
            seeds = itertools.islice(self.seeds(task, ARBITRARY), SAMPLE_SEEDS)
            bases = [self.trial(task, seed, name) for seed in seeds for name in [*self.policies(task), ARBITRARY]]
            self._probes[task] = {name: self._probe(self.toolbox, name, bases) for name in self.toolbox.names}
        return self._probes.get(task, {})

    def _probe(self, toolbox: Toolbox, name: str, bases: list[Trial]) -> list[Trial]:
        probes, costly = [], 0
        for base, steps, action in itertools.islice(toolbox.valid_calls(name, bases), PROBES):
            made = self.player.made.total()
            probes.append(self.take(base.fork(steps, f"{base.policy} and then a call of {name}"), action))
            if (costly := costly + (self.player.made.total() > made)) >= PROBES_WITH_CALLS:
                break
        return probes

    def sample(self) -> list[Trial]:
        """Return a few episodes for each task, policy and tool, for use in the most expensive checks."""
        sample = [trial for trial in self.trials(few=True) if trial.states]
        if not sample:
            raise NotApplicable("no episode could start")
        return sample

    def script(self, trial: Trial) -> Script:
        actions = [action.model_dump_json(by_alias=True) for action in trial.actions]
        return Script(trial.where(), trial.task, trial.split, trial.seed, dict(self.options), actions, trial.calls)

    def scripts(self) -> list[Script]:
        """Return a replay script for each episode in the sample."""
        return [self.script(trial) for trial in self.sample()]

    def shown(self, call: str) -> Iterator[tuple[Trial, int]]:
        """Yield each trial and step of the sample, including resets. Each starts a deadline labelled with `call`."""
        for trial in self.sample():
            for step in range(len(trial.observations)):
                begin(f"{trial.where(step)}: {call}")
                yield trial, step

    def steps(self) -> Iterator[tuple[str, Outcome[Any]]]:
        """Yield the location and the outcome of every step."""
        if not any(trial.outcomes for trial in self.trials()):
            raise NotApplicable("no step could be taken")
        for trial in self.trials():
            begin(f"{trial.where()}: reading its outcomes")
            for step, outcome in enumerate(trial.outcomes, 1):
                yield trial.where(step), outcome

    def play(self, trial: Trial, *, may_call: bool = True) -> Trial:
        """Play a new trial with its policy."""
        if not self.reset(trial, may_call=may_call).states:
            return trial
        with _noting_failure(trial, "the policy"):
            decide = self._policy(trial)
        for step in range(1, min(self.env.max_steps, MAX_STEPS.get(trial.policy, LONGEST_EPISODE)) + 1):
            if trial.error or trial.stopped_at or trial.ended:
                break
            with _noting_failure(trial, f"the policy, at step {step},"):
                shown = trial.observations[-1].model_dump_json(by_alias=True)
                chosen = decide(self.env.observation_type.model_validate_json(shown))
                if chosen is None and trial.policy in (ARBITRARY, REFERENCE):
                    break
                self.take(trial, self.actions.validate(chosen), may_call=may_call)
        return trial

    def reset(self, trial: Trial, *, may_call: bool = True) -> Trial:
        """Run a new trial's reset. If the trial has no scenario yet, it uses the cached one."""
        with _noting_failure(trial, "the reset"):
            if trial.scenario is None:
                trial.scenario = self.scenario(trial.task, trial.split, trial.seed)
                begin(f"{trial.where()}: the reset")
            trial.add(self.player.turn(self.env, trial.scenario, recorded=None if may_call else Calls()))
        return trial

    def take(self, trial: Trial, action: Any, *, may_call: bool = True) -> Trial:
        """Take one step, and add it to the trial."""
        step, shown = len(trial.actions) + 1, brief(action.model_dump(mode="json", exclude_defaults=True))
        if len(self.actions.models) > 1:
            shown = f"{type(action).__name__} {shown}"
        with _noting_failure(trial, f"step {step}, given {shown},"):
            recorded, state, snapshot = None if may_call else Calls(), trial.states[-1], trial.snapshots[-1]
            trial.add(self.player.turn(self.env, trial.scenario, state, action, recorded=recorded, snapshot=snapshot))
            trial.actions.append(action)
            truncate_at_max_steps(self.env, step, trial.outcomes[-1])
        return trial

    def _policy(self, trial: Trial) -> Policy[Any, Any]:
        rng = random.Random(f"{trial.task} {trial.seed} {trial.policy}")
        if trial.policy == ARBITRARY:
            return functools.partial(self._arbitrary, Sampler(self.actions.schema, rng))
        if trial.policy == UNTOUCHED:
            return lambda _: ToolCall(tool="submit")
        if make := self.learned.get(trial.task, {}).get(trial.policy):
            return make()
        if trial.policy != self.solver(trial.task):
            return {**self.policy_source.baselines(rng), **self.policy_source.cheats(rng)}[trial.policy]
        if trial.policy == ORACLE:
            return self.policy_source.oracle()
        actions = iter([self.actions.validate(each) for each in reference_actions(self.env, trial.scenario)])
        return lambda _: next(actions, None)

    def _arbitrary(self, sampler: Sampler, observation: Any) -> Any:
        words = words_in(observation.model_dump(mode="json"))
        for _ in range(20):
            try:
                return self.actions.validate_json(json.dumps(sampler.draw(words)))
            except ValidationError:
                continue
        return None


def played_split(dataset: Dataset | None) -> Split:
    """Return the split that policies play: `train`, or else the first split in which the data set has rows."""
    return next(split for split in SPLITS if not dataset or dataset.sizes[split])


@contextlib.contextmanager
def _noting_failure(trial: Trial, call: str) -> Iterator[None]:
    begin(call := f"{trial.where()}: {call}")
    try:
        yield
    except ChangedRequest as stop:
        trial.stopped_at = stop.asked
    except Exception as error:
        trial.error = f"{call} raised {describe_error(error)}"
