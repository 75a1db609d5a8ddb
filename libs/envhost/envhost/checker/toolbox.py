"""Generates valid and invalid calls of an environment's tools, which are methods or the members of a union."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from envhost.actions import Actions
from envhost.checker.sampling import Sampler, words_in
from envhost.checker.trial import ARBITRARY, Trial
from envhost.environment import AnyEnvironment
from envhost.tools.definition import ToolError
from envhost.tools.environment import ToolEnvironment, ToolResult, methods_of

DRAWS = 400
UNKNOWN_FIELD = "no_such_field"
WRONG_VALUES: tuple[Any, ...] = (None, "x", -1.5, [[]], {UNKNOWN_FIELD: {}})


class Toolbox:
    def __init__(self, env: AnyEnvironment, actions: Actions) -> None:
        self._actions = actions
        self._methods = methods_of(type(env)) if isinstance(env, ToolEnvironment) else {}
        published = actions.tools()
        self._bare_actions: dict[str, dict[str, Any]] = published["tool_actions"]
        self.parameters = {each["function"]["name"]: each["function"]["parameters"] for each in published["tools"]}
        self.names: list[str] = list(self.parameters)

    @classmethod
    def of(cls, env: AnyEnvironment, actions: Actions) -> "Toolbox | None":
        """Create a toolbox, or return None if the action is a single model. Arbitrary actions cover that case."""
        return cls(env, actions) if isinstance(env, ToolEnvironment) or len(actions.models) > 1 else None

    @staticmethod
    def was_refused(trial: Trial) -> bool:
        """Return whether the trial's last tool call returned an error."""
        return isinstance(result := trial.observations[-1], ToolResult) and result.error

    def action(self, name: str, arguments: Any) -> dict[str, Any]:
        return self._bare_actions[name] | ({"arguments": arguments} if self._methods else arguments)

    def accepts(self, name: str, arguments: Any) -> bool:
        try:
            if self._methods:
                self._methods[name].read(arguments)
            else:
                self._actions.validate_json(json.dumps(self.action(name, arguments)))
        except (ToolError, ValidationError):
            return False
        return True

    def arguments_of(self, action: Any) -> dict[str, Any]:
        """Return the arguments of a tool call. For a member of a union, they include its tag."""
        data = self._actions.dump(action)
        arguments = data["arguments"] if self._methods else data
        return arguments if isinstance(arguments, dict) else {}

    def valid_calls(self, name: str, bases: Sequence[Trial]) -> Iterator[tuple[Trial, int, Any]]:
        """Yield distinct valid calls of a tool, each with a trial and the number of steps after which to branch.

        Random arguments rarely get past a tool's first lookup. Arguments are therefore drawn from text that the episode
        has shown, and from values that its policy passed to any parameter of the same name.
        """
        rng, tried = random.Random(name), set()
        sampler = Sampler(self.parameters[name], rng, extremes=True)
        begun = [(base, self._given_in(base)) for base in bases if base.states]
        for _ in range(DRAWS if begun else 0):
            base, given = rng.choice(begun)
            step = rng.randrange(len(base.states) - base.ended)
            arguments = sampler.draw(_words_shown(base, step))
            arguments |= {key: rng.choice(given[key]) for key in arguments if given[key] and rng.random() < 2 / 3}
            call = (base.where(step), json.dumps(arguments))
            try:
                is_new = call not in tried and self.accepts(name, arguments)
            except Exception:  # A validator has a bug. For a tool method, the step will report it.
                is_new = bool(self._methods)
            if is_new:
                tried.add(call)
                yield base, step, self._actions.validate_json(json.dumps(self.action(name, arguments)))

    def _given_in(self, trial: Trial) -> dict[str, list[Any]]:
        """Return the values that a scripted policy passed to tools, by parameter name."""
        given = defaultdict(list)
        for action in trial.actions if trial.policy != ARBITRARY else ():
            for key, value in self.arguments_of(action).items():
                given[key].append(value)
        return given

    def mistakes(self, name: str, valid: dict[str, Any]) -> Iterator[Any]:
        """Yield invalid arguments like a model's: an extra one, a missing one, a wrong type, or a non-object."""
        yield valid | {UNKNOWN_FIELD: 1}
        for parameter in self.parameters[name].get("properties", {}):
            yield {key: value for key, value in valid.items() if key != parameter}
            yield from (valid | {parameter: wrong} for wrong in WRONG_VALUES)
        if self._methods:
            yield from ("{", [1])


def _words_shown(trial: Trial, step: int) -> list[str]:
    """Return the strings and keys that the agent has seen by `step`, and any words in them that look like ids."""
    shown = [observation.model_dump(mode="json") for observation in trial.observations[: step + 1]]
    texts = words_in(shown, keys=True)
    return list(dict.fromkeys([*texts, *re.findall(r"[\w.-]*[\d@/_][\w@/.-]*(?<!\.)", " ".join(texts)[:10_000])]))
