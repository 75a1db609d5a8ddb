"""A counter whose steps block, as one that calls a model, a database or a subprocess does."""

import time
from collections import Counter as Tally
from pathlib import Path
from typing import Any

from envhost import Environment, Outcome, Setup
from harness import counter
from harness.counter import Counter, Observation, State

WAITING = "harness.waiting:Waiting"
_COUNTER = Counter()


class Options(counter.Options):
    run_log: str | None = None
    """A file to which a step appends its `tag` each time that it starts to run."""


class Action(counter.Action):
    wait_s: float = 0
    tag: str | None = None
    note: str = ""
    """It has no effect, except on the size of the stored step."""


class Waiting(Environment[Options, State, Action, Observation]):
    """Sleeps for `wait_s`, and then gives the counter's outcome."""

    name = "waiting"
    version = "1"
    description = "Waits, and then adds to a number."
    tasks = Counter.tasks
    max_steps = Counter.max_steps
    options_type = Options

    def scenario(self, setup: Setup[Any]) -> Options:
        options: Options = setup.options
        return options

    def reset(self, scenario: Options) -> tuple[State, Observation]:
        return _COUNTER.reset(scenario)

    def step(self, scenario: Options, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
        if scenario.run_log and action.tag:
            with Path(scenario.run_log).open("a") as log:
                log.write(f"{action.tag}\n")
        if action.wait_s:
            time.sleep(action.wait_s)
        return _COUNTER.step(scenario, state, action)


def count_runs(run_log: Path) -> Tally[str]:
    """How many times each tagged step has started to run, in any process."""
    return Tally(run_log.read_text().splitlines())
