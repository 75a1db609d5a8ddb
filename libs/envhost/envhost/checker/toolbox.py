"""Makes up calls of an environment's tools, right and wrong. The tools are methods, or the members of a union."""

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
STRAY = "no_such_field"
WRONG_VALUES: tuple[Any, ...] = (None, "x", -1.5, [[]], {STRAY: {}})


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
        """None if the environment's action is one model of its own, which arbitrary actions cover."""
        return cls(env, actions) if isinstance(env, ToolEnvironment) or len(actions.models) > 1 else None

    @staticmethod
    def was_refused(trial: Trial) -> bool:
        """Whether the trial's last call got an error as its result."""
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
        """Of a union's member, they include its tag."""
        data = self._actions.dump(action)
        arguments = data["arguments"] if self._methods else data
        return arguments if isinstance(arguments, dict) else {}

    def valid_calls(self, name: str, bases: Sequence[Trial]) -> Iterator[tuple[Trial, int, Any]]:
        """Different calls of a tool, each with a trial and the count of its steps after which to make it.

        Made-up arguments seldom get past a tool's first lookup. So they draw on what the episode has shown, and on what
        its policy gave to any tool under the same name.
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
            except Exception:  # A validator is at fault, which a tool's step will show.
                is_new = bool(self._methods)
            if is_new:
                tried.add(call)
                yield base, step, self._actions.validate_json(json.dumps(self.action(name, arguments)))

    def _given_in(self, trial: Trial) -> dict[str, list[Any]]:
        """The values that a scripted policy gave to parameters, by their names."""
        given = defaultdict(list)
        for action in trial.actions if trial.policy != ARBITRARY else ():
            for key, value in self.arguments_of(action).items():
                given[key].append(value)
        return given

    def mistakes(self, name: str, valid: dict[str, Any]) -> Iterator[Any]:
        """Arguments as a model gets them wrong: one too many, one left out, one of another type, or no object."""
        yield valid | {STRAY: 1}
        for parameter in self.parameters[name].get("properties", {}):
            yield {key: value for key, value in valid.items() if key != parameter}
            yield from (valid | {parameter: wrong} for wrong in WRONG_VALUES)
        if self._methods:
            yield from ("{", [1])


def _words_shown(trial: Trial, step: int) -> list[str]:
    """The texts and keys that the agent has seen by a step, and the ids in them: words with a digit, @, / or _."""
    shown = [observation.model_dump(mode="json") for observation in trial.observations[: step + 1]]
    texts = words_in(shown, keys=True)
    return list(dict.fromkeys([*texts, *re.findall(r"[\w.-]*[\d@/_][\w@/.-]*(?<!\.)", " ".join(texts)[:10_000])]))
