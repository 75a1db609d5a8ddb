"""The attributes and methods that every environment has, whether its `reset` and `step` are sync or async."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic

from pydantic import BaseModel

from envhost.generics import bind_types
from envhost.grading import LongGrader
from envhost.types import ActionT, Demonstration, Model, ObservationT, Policy, ScenarioT, Setup, StateT, Task
from envhost.views import Widget


class BaseEnvironment(ABC, Generic[ScenarioT, StateT, ActionT, ObservationT]):
    """The members that `Environment` and `AsyncEnvironment` share, which is all except `reset` and `step`."""

    name: ClassVar[str]
    """The environment's name, which appears in URLs and in every episode. Required."""
    version: ClassVar[str]
    """Change this whenever the same seed and actions can produce a different outcome. Required."""
    earlier_versions: ClassVar[Sequence[str]] = ()
    """Older versions whose options, states, actions and observations this one can still read, such as `("1", "2")`.

    If no replica of such a version is running, this version renders, grades, forks and finishes its episodes.
    """
    description: ClassVar[str] = ""
    """A short description of the environment, for lists and the dashboard."""
    instructions: ClassVar[str] = ""
    """The text that a model reads before its first observation."""
    tasks: ClassVar[Sequence[Task]]
    """The tasks that a reset can choose from. The first is the default. Required."""
    left_out_tasks: ClassVar[Mapping[str, str]] = {}
    """Maps each task that users may expect, but that is not served, to the reason that a reset of it reports."""
    reward_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    """The lowest and the highest reward of a single step."""
    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    """The lowest and the highest score of an episode. Both must be from 0 to 1."""
    max_steps: ClassVar[int] = 1000
    """The maximum length of an episode, with any options. The host truncates a longer one, with the lowest score."""
    cheat_limit: ClassVar[float] = 0.25
    """The highest mean score that the checker allows a cheat to have."""
    steps_per_process: ClassVar[int] = 1
    """How many steps one process may run at once, up to 1,024. With 1, steps run on the process's main thread.

    With more, each step runs on its own thread. That saves processes if steps mostly wait, but the code must be
    thread-safe.
    """
    step_deadline_s: ClassVar[float | None] = None
    """The time limit in seconds for a reset or a step, including its calls. None uses the service's deadline."""

    options_type: ClassVar[type[BaseModel]] = Model
    """The model of the reset options, which `scenario` receives as `setup.options`. The default has no fields."""
    progress_type: ClassVar[type[BaseModel]] = Model
    """The model that `progress` returns."""
    state_type: type[StateT]
    """The model of the state. It is set from the class's type arguments."""
    action_type: type[ActionT]
    """The model of the action, or a union of models. It is set from the class's type arguments."""
    observation_type: type[ObservationT]
    """The model of the observation. It is set from the class's type arguments."""
    tool_help: ClassVar[Mapping[str, tuple[str, Sequence[str]]]] = {}
    """Maps each tool that is derived from a single action model to its description and the optional fields it uses."""

    counts: ClassVar[Sequence[str]] = ()
    """The keys of every step's metadata that contain running totals for the episode. Reports add them up."""
    safety_count: ClassVar[str | None] = None
    """The key in `counts` that counts harmful actions. Trainers plot it."""
    choices: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """A few named actions that are enough to play an episode, for learners that pick an action from a list."""
    feature_size: ClassVar[int] = 0
    """The number of values that `features` returns, or 0 if the environment has no features."""
    rubric: ClassVar[str] = ""
    """What the `judge` grader asks a model to look for in an episode's transcript."""
    long_graders: ClassVar[Mapping[str, LongGrader]] = {}
    """The environment's own slow graders, by name. They run as jobs after an episode has ended."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        bind_types(cls)

    def choose_task(self, task: str | None, options: Any) -> str | None:
        """Decide which task a reset plays. By default, this is the requested task, or else the first one.

        Args:
            task: The id of the task that the reset requested, or None.
            options: The validated reset options.

        Returns:
            A task's id, or None for an episode that spans several tasks.
        """
        return task or self.tasks[0].id

    @abstractmethod
    def scenario(self, setup: Setup[Any]) -> ScenarioT:
        """Build everything that stays fixed during an episode, including the answers.

        The host caches the scenario but never stores it, and calls this method again whenever it needs to. The same
        setup must therefore always produce the same scenario.

        Args:
            setup: The episode's task, split, seed, options and row. Use `setup.rng()` for all randomness.

        Returns:
            Any object. The agent never sees it.

        Raises:
            InvalidOptions: If no scenario can be built with these options.
        """

    def progress(self, scenario: ScenarioT, state: StateT) -> BaseModel:
        """Describe an episode's progress for OpenEnv's state route. The agent can read the result.

        Args:
            scenario: The episode's scenario.
            state: The current state.

        Returns:
            An instance of `progress_type`. The host adds `episode_id` and `step_count`.
        """
        return self.progress_type()

    def abandonment_reward(self, scenario: ScenarioT, state: StateT) -> float:
        """Return the reward for an agent that gives up in this state. It replaces all the remaining rewards.

        The value must be no higher than the return of random play, or training teaches the model to give up. Agents can
        request it with `session.forfeit()`, so it must not depend on anything that they have not seen.

        Args:
            scenario: The episode's scenario.
            state: The state in which the agent gives up.

        Returns:
            By default, the low end of `reward_range`, or 0 if that is not negative. The default is too high if several
            steps of an episode can have negative rewards.

        Example:
            ```python
            def abandonment_reward(self, scenario, state):
                return WRONG_ANSWER * state.questions_left
            ```
        """
        return min(0.0, self.reward_range[0])

    def text(self, observation: ObservationT) -> str:
        """Format an observation for a language model.

        Args:
            observation: An observation from `reset` or `step`.

        Returns:
            The text that the model reads. By default, this is the observation as JSON.
        """
        return observation.model_dump_json()

    def text_since(self, previous: ObservationT, observation: ObservationT) -> str:
        """Format an observation for a model whose conversation already contains the previous one.

        Args:
            previous: The observation of the step before.
            observation: The new observation.

        Returns:
            Text that may omit anything in `text(previous)`. It must not be empty, even if nothing has changed. By
            default, this is `text(observation)`.

        Example:
            ```python
            def text_since(self, previous, observation):
                return observation.feedback if observation.board == previous.board else self.text(observation)
            ```
        """
        return self.text(observation)

    def features(self, observation: ObservationT) -> Sequence[float]:
        """Encode an observation as numbers, for learners that do not read text.

        Args:
            observation: An observation from `reset` or `step`.

        Returns:
            Exactly `feature_size` numbers, each from -1 to 1.
        """
        return ()

    def view(self, observation: ObservationT) -> Sequence[Widget]:
        """Describe how the dashboard shows an observation.

        Args:
            observation: An observation from `reset` or `step`.

        Returns:
            Widgets from `envhost.views`, in the order in which they appear. By default, there are none.
        """
        return ()

    def oracle(self) -> Policy[ObservationT, ActionT]:
        """Create a policy that solves an episode from its observations alone, which proves that the task is fair.

        Returns:
            A new policy for one episode. The checker requires a mean score of at least 0.95.

        Raises:
            NotImplementedError: If the environment has no oracle.
        """
        raise NotImplementedError(f"{self.name} has no oracle")

    def reference(self, scenario: ScenarioT) -> ActionT | list[ActionT]:
        """Return the correct action for a scenario.

        This method replaces `oracle` in a task with a `Dataset`, and in any environment that has no oracle.

        Args:
            scenario: The episode's scenario.

        Returns:
            An action, or a list of actions whose last one ends the episode.

        Raises:
            NotImplementedError: If the environment has no reference answers.

        Example:
            ```python
            def reference(self, scenario):
                return [ToolCall(tool="bash", arguments={"command": scenario["solution"]}), ToolCall(tool="submit")]
            ```
        """
        raise NotImplementedError(f"{self.name} has no reference answers")

    def cheats(self, rng: random.Random) -> Mapping[str, Policy[ObservationT, ActionT]]:
        """Create cheap policies that must get a low score. The checker fails if one averages over `cheat_limit`.

        Args:
            rng: The random generator that the policies must use.

        Returns:
            New policies for one episode, by name. Include one called `random`, and at least one constant policy whose
            name starts with `always`. An environment with a data set or a shell does not need those two.
        """
        return {}

    def learned_cheats(
        self, demonstrations: Sequence[Demonstration[ObservationT, ActionT]]
    ) -> Mapping[str, Callable[[], Policy[ObservationT, ActionT]]]:
        """Fit cheats on episodes from one task's `train` split. The checker plays them on `test`.

        These cheats measure the score that a model could reach by memorising answers or by reading surface features.

        Args:
            demonstrations: Episodes of the `train` split, as the oracle played them.

        Returns:
            Functions by name. Each function creates a new policy for one episode.

        Example:
            ```python
            def learned_cheats(self, demonstrations):
                answers = {each.observations[0].question: each.actions[0] for each in demonstrations}
                return {"memoriser": lambda: lambda seen: answers.get(seen.question, Action(answer=""))}
            ```
        """
        return {}

    def resists_learned_cheats(self, task: str, options: Any) -> bool:
        """Say whether the learned cheats must stay within `cheat_limit` for this task and these options.

        Args:
            task: The task's id.
            options: The validated reset options.

        Returns:
            True by default. If it is false, the checker reports the cheats' scores without failing.
        """
        return True

    def baselines(self, rng: random.Random) -> Mapping[str, Policy[ObservationT, ActionT]]:
        """Create honest but imperfect policies to compare an agent with. The checker only reports their scores.

        Args:
            rng: The random generator that the policies must use.

        Returns:
            New policies for one episode, by name.
        """
        return {}
