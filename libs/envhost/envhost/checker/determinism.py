"""Checks that an episode is a function of its reset and its actions, wherever and however often a step runs."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from envhost.checker.replay import difference, record, replay
from envhost.checker.subject import Broken, NotApplicable, Subject, Trial, describe
from envhost.checker.watch import begin
from envhost.local import make_setup


def same_again(subject: Subject) -> str:
    """The same reset and actions give the same episode."""
    for trial in subject.sample():
        _compare(trial, _replay(subject, trial), _replay(subject, trial), "use setup.rng(), and read no clock")
    return f"{len(subject.sample())} episodes played twice"


def second_process(subject: Subject) -> str:
    """A second process, with another hash seed, gives the same episode."""
    kind = type(subject.env)
    if kind.__module__ == "__main__" or kind.__qualname__ != kind.__name__:
        raise NotApplicable(f"another process cannot import {kind.__qualname__}; define it at the top of a module")
    sample = subject.sample()[::-1]
    request = {
        "parent": os.getpid(),
        "path": sys.path,
        "target": f"{kind.__module__}:{kind.__name__}",
        "options": dict(subject.options),
        "episodes": [[t.task, t.seed, [each.model_dump_json(by_alias=True) for each in t.actions]] for t in sample],
    }
    with contextlib.closing(_replay_in_subprocess(request)) as records:
        for trial in sample:
            theirs = list(_timed(trial, records, "in a second process"))
            _compare(trial, _replay(subject, trial), theirs, "sort sets before use, and never call hash() or id()")
    return f"{len(sample)} episodes"


def stored_state(subject: Subject) -> str:
    """The state survives being stored and loaded at every step."""
    for trial in subject.sample():
        advice = "keep all that changes in public fields of the state, with exact types"
        try:
            _compare(trial, _replay(subject, trial), _replay(subject, trial, stored=True), advice)
        except Broken:
            raise
        except Exception as error:
            raise Broken(f"{trial.where()}: a stored state led to {describe(error)}; {advice}") from error
    largest = max(len(state.model_dump_json()) for trial in subject.sample() for state in trial.states)
    return f"the largest state is {largest:,} bytes"


def pure_steps(subject: Subject) -> str:
    """A step changes nothing but what it returns, so it can be retried or forked."""
    advice = "a step must not change its state, its scenario or the environment; return a new state"
    for trial in subject.sample():
        begin(f"{trial.where(0)}, run again,")
        env = type(subject.env)()
        scenario = env.scenario(make_setup(env, trial.task, seed=trial.seed, options=subject.options))
        state, _ = env.reset(scenario)
        taken = []
        for step, action in enumerate(trial.actions, 1):
            begin(f"{trial.where(step)}, run again,")
            before = state.model_dump_json()
            following, outcome = env.step(scenario, state, action)
            if state.model_dump_json() != before:
                raise Broken(f"{trial.where(step)}: the state that was passed in changed; {advice}")
            taken.append((step, state, action, record(env, outcome.observation, outcome)))
            state = following
        for step, state, action, first in reversed(taken):
            begin(f"{trial.where(step)}, run again later,")
            _, outcome = env.step(scenario, state, action)
            if first != (again := record(env, outcome.observation, outcome)):
                raise Broken(f"{trial.where(step)}, run again later: {difference(first, again)}; {advice}")
    return "every step run again, last to first"


def _replay(subject: Subject, trial: Trial, *, stored: bool = False) -> Iterator[str]:
    records = replay(type(subject.env)(), trial.task, trial.seed, subject.options, trial.actions, stored=stored)
    return _timed(trial, records, "run again")


def _timed(trial: Trial, records: Iterator[str], how: str) -> Iterator[str]:
    """The trial's share of `records`, each with a deadline of its own."""
    for step in range(len(trial.states)):
        begin(f"{trial.where(step)}, {how},")
        yield next(records)


def _replay_in_subprocess(request: dict[str, Any]) -> Generator[str, None, None]:
    """The records of a replay in another process, as they come. Asking for one that never comes is `Broken`."""
    command = [sys.executable, "-c", "from envhost.checker.replay import main; main()"]
    variables = {**os.environ, "PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    with tempfile.TemporaryFile("w+") as asked, tempfile.TemporaryFile("w+", errors="replace") as log:
        json.dump(request, asked)
        asked.seek(0)
        with subprocess.Popen(
            command, stdin=asked, stdout=subprocess.PIPE, stderr=log, text=True, env=variables
        ) as child:
            try:
                yield from (line.removesuffix("\n") for line in child.stdout or ())
                status = child.wait()
            finally:
                child.kill()
        log.seek(0)
        raise Broken(f"the second process failed with status {status}: {log.read().strip()[-500:]}")


def _compare(trial: Trial, first: Iterable[str], second: Iterable[str], advice: str) -> None:
    for step, (one, other) in enumerate(zip(first, second, strict=True)):
        if one != other:
            raise Broken(f"{trial.where(step)}: {difference(one, other)}; {advice}")
