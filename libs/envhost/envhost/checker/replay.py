"""Replays recorded actions and serializes what the agent receives. `main` is the checker's second process."""

import contextlib
import datetime
import importlib.util
import json
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envhost.actions import Actions
from envhost.attributes import overrides
from envhost.checker.difference import difference
from envhost.checker.errors import describe_error
from envhost.checker.player import Calls, ChangedRequest, Player
from envhost.checker.watchdog import begin
from envhost.discovery import resolve
from envhost.environment import AnyEnvironment, Outcome, Split
from envhost.local import make_setup
from envhost.processes import die_with

RAISED = "it raised "
CLOCK_SHIFT = datetime.timedelta(days=400, hours=7, minutes=13, seconds=17)
"""How far ahead the second process's clock is set. The offset changes every component of the date and the time."""


@dataclass(frozen=True)
class Script:
    """The plain data that is needed to replay an episode. `actions` and `state` are JSON text.

    `calls[0]` contains the reset's calls. If `state` is set, the replay skips the reset and continues after step
    `first`.
    """

    name: str
    task: str | None
    split: Split
    seed: int
    options: Mapping[str, Any]
    actions: Sequence[str]
    calls: Sequence[Calls]
    state: str | None = None
    first: int = 0

    def build_scenario(self, env: AnyEnvironment) -> Any:
        return env.scenario(make_setup(env, self.task, split=self.split, seed=self.seed, options=self.options))

    def where(self, index: int) -> str:
        """Describe the episode and step of the replay's record at `index`, for a message."""
        return f"{self.name}, step {index if self.state is None else self.first + 1 + index}"


def record(env: AnyEnvironment, observation: Any, outcome: Outcome[Any] | None = None, previous: Any = None) -> str:
    """Serialize everything that the agent receives from a reset or a step, as JSON."""
    fields = {"text": env.text(observation)}
    if previous is not None and overrides(env, "text_since"):
        fields["text_since"] = env.text_since(previous, observation)
    for name in ("reward", "done", "truncated", "score", "success", "metadata") if outcome else ():
        fields[name] = getattr(outcome, name)
    # The observation is most of a record, and Pydantic serializes it several times as fast as `json` would.
    return f'{{"observation": {observation.model_dump_json()}, {json.dumps(fields, default=repr).removeprefix("{")}'


def failure_record(error: Exception) -> str:
    """Return the record for a reset or a step that raised an exception."""
    return json.dumps(str(error) if isinstance(error, ChangedRequest) else RAISED + describe_error(error))


def failure_in(record: str) -> str | None:
    return json.loads(record) if record.startswith('"') else None


def mismatch(one: str, other: str) -> str:
    """Describe how two unequal records differ."""
    return failure_in(other) or failure_in(one) or difference(one, other)


def replay(
    player: Player,
    env: AnyEnvironment,
    script: Script,
    how: str,
    *,
    stored: bool = False,
    cached: Callable[[str | None, Split, int], Any] | None = None,
) -> Iterator[str]:
    """Yield the record of the reset and of each step, until the episode ends or fails. Calls are replayed.

    With `stored`, the state is serialized to JSON and parsed again before each step. If `cached` is given, it supplies
    the scenario. Otherwise a new scenario is built.
    """
    actions = Actions(env)
    try:
        begin(f"{script.where(0)}, {how},")
        scenario = cached(script.task, script.split, script.seed) if cached else script.build_scenario(env)
        if script.state is None:
            state, observation, *_ = player.turn(env, scenario, recorded=script.calls[0])
            yield record(env, observation)
        else:
            state, observation = env.state_type.model_validate_json(script.state), None
        for step in range(script.first + 1, len(script.actions) + 1):
            begin(f"{script.name}, step {step}, {how},")
            if stored:
                state = env.state_type.model_validate_json(state.model_dump_json(by_alias=True))
            action = actions.validate_json(script.actions[step - 1])
            previous = observation
            state, observation, outcome, *_ = player.turn(env, scenario, state, action, recorded=script.calls[step])
            yield record(env, observation, outcome, previous)
            if outcome and outcome.done:
                return
    except Exception as error:
        yield failure_record(error)


def can_shift_clock() -> bool:
    """Return whether `time_machine` is installed. The `envhost` command has it, but an environment's image does not."""
    return importlib.util.find_spec("time_machine") is not None


def main() -> None:
    """Print an empty line once the environment is loaded, and then each record."""
    parent, sys.path[:], target, scripts = pickle.load(sys.stdin.buffer)
    die_with(parent)
    out = sys.stdout
    if can_shift_clock():
        importlib.import_module("time_machine").travel(CLOCK_SHIFT).start()
    with contextlib.redirect_stdout(sys.stderr):
        env = resolve(target)()
        print(file=out, flush=True)
        with Player(env) as player:
            for script in scripts:
                for line in replay(player, env, script, "in a second process"):
                    print(line, file=out, flush=True)
