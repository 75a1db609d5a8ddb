"""Runs recorded actions again and writes down what the agent gets. As a program, it is the checker's second process."""

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envhost.checker.subject import brief
from envhost.discovery import resolve
from envhost.environment import AnyEnvironment, Outcome
from envhost.local import make_setup
from envhost.processes import die_with


def record(env: AnyEnvironment, observation: Any, outcome: Outcome[Any] | None = None) -> str:
    """All that the agent gets from a reset or a step, as JSON."""
    fields = {"observation": observation.model_dump(mode="json"), "text": env.text(observation)}
    for name in ("reward", "done", "truncated", "score", "success", "metadata") if outcome else ():
        fields[name] = getattr(outcome, name)
    return json.dumps(fields, default=repr)


def replay(
    env: AnyEnvironment,
    task: str | None,
    seed: int,
    options: Mapping[str, Any],
    actions: Sequence[Any],
    *,
    stored: bool = False,
) -> Iterator[str]:
    """The record of the reset and of each step. With `stored`, the state goes through JSON before each."""
    scenario = env.scenario(make_setup(env, task, seed=seed, options=options))
    state, observation = env.reset(scenario)
    yield record(env, observation)
    for action in actions:
        if stored:
            state = env.state_type.model_validate_json(state.model_dump_json(by_alias=True))
        state, outcome = env.step(scenario, state, action)
        yield record(env, outcome.observation, outcome)


def difference(first: str, second: str) -> str:
    """Describe the first place where two unequal records differ."""
    path: list[str] = []
    one, other = json.loads(first), json.loads(second)
    while True:
        if isinstance(one, dict) and isinstance(other, dict) and list(one) == list(other):
            keys: list[Any] = list(one)
        elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            keys = list(range(len(one)))
        else:
            return f"{'.'.join(path)} was {brief(one)}, then {brief(other)}"
        key = next(key for key in keys if json.dumps(one[key]) != json.dumps(other[key]))
        path.append(str(key))
        one, other = one[key], other[key]


def main() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    die_with(request["parent"])
    out = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        env = resolve(request["target"])()
        for task, seed, actions in request["episodes"]:
            parsed = [env.action_type.model_validate_json(action) for action in actions]
            for line in replay(env, task, seed, request["options"], parsed):
                print(line, file=out, flush=True)
