"""The interface of a policy, and the two policies that need no model."""

import random
from collections.abc import Sequence
from typing import Any, Protocol

from pydantic_core import to_json

from envhost.actions import Actions
from envhost.checker.sampling import Sampler, words_in
from envhost.description import Description
from envhost.environment import AnyEnvironment, Policy
from envhost.local import make_setup, reference_actions
from envhost.runs.evaluation import EvaluationError, Settings, Slot
from envhost.tools.calling import action_schema

RANDOM_DRAWS = 50

Data = dict[str, Any]


class Forfeit(Exception):
    """The policy has no usable action. That is its own fault, so it counts against its score."""


class Outage(Exception):
    """A service that the policy depends on did not respond. An outage never counts against the score."""


class Agent(Protocol):
    """A policy in one episode. It may take over an episode that is already in progress."""

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        """Return the action for the last observation. `refusal` says why the previous action was not accepted.

        It may raise `Unusable` if it has no action yet. It is then called again, with that error's message as
        `refusal`.
        """


class OracleAgent:
    """The environment's own oracle. It runs in this process, and sees only what the gateway sends.

    If the environment has no oracle, this plays each episode's reference actions.
    """

    def __init__(self, env: AnyEnvironment, settings: Settings, slot: Slot) -> None:
        self._env = env
        self._actions = Actions(env)
        self._shown = 0
        try:
            self._decide = env.oracle()
        except NotImplementedError:
            self._decide = _reference_policy(env, settings, slot)

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        if refusal:
            raise Forfeit(f"the oracle's action was refused: {refusal}")
        try:
            for observation in observations[self._shown :]:
                chosen = self._decide(self._env.observation_type.model_validate_json(to_json(observation)))
            self._shown = len(observations)
            return self._actions.dump(chosen)
        except Exception as error:
            raise Forfeit(f"the oracle raised {type(error).__name__}: {error}") from error


def _reference_policy(env: AnyEnvironment, settings: Settings, slot: Slot) -> Policy[Any, Any]:
    try:
        setup = make_setup(env, slot.task, split=settings.split, seed=slot.seed, options=settings.options)
        actions = reference_actions(env, env.scenario(setup))
    except NotImplementedError:
        raise EvaluationError(f"{env.name} has no oracle; choose another policy") from None
    except ValueError as error:
        raise EvaluationError(f"{env.name} cannot give the reference for seed {slot.seed}: {error}") from error
    left = iter(actions)
    return lambda observation: next(left, actions[-1])


class RandomAgent:
    """Picks one of the environment's `choices` or, if it has none, any action that its schema allows."""

    def __init__(self, env: Description, slot: Slot) -> None:
        self._env = env
        self._slot = slot
        self._draws = 0

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        self._draws = self._draws + 1 if refusal else 0
        if self._draws == RANDOM_DRAWS:
            raise Forfeit(f"{RANDOM_DRAWS} random actions in a row were refused: {refusal}")
        rng = random.Random(f"{self._slot.index} {self._slot.seed} {len(actions)} {self._draws}")
        if self._env.choices:
            return self._env.choices[rng.choice(sorted(self._env.choices))]
        action: Data = Sampler(action_schema(self._env), rng).draw(words_in(observations[-1]))
        return action
