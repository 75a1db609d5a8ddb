"""Checks that an episode depends only on its reset, its actions and its calls' results, in any process."""

import contextlib
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator

from envhost.checker.difference import difference
from envhost.checker.errors import CheckFailed, NotApplicable
from envhost.checker.player import ChangedRequest
from envhost.checker.replay import RAISED, Script, can_shift_clock, failure_in, failure_record, mismatch, record, replay
from envhost.checker.subject import Subject
from envhost.checker.watchdog import begin
from envhost.environment import AsyncEnvironment

NO_REPLAY = "an episode could not be replayed; see the check same_again"


def same_again(subject: Subject) -> str:
    """Check that the same reset and actions produce the same episode, and the same requests to `ctx`."""
    advice = "use setup.rng(), read no clock, and keep nothing between episodes"
    if isinstance(subject.env, AsyncEnvironment):
        advice += "; use ctx.effect for anything else that varies"
    for script in subject.scripts():
        records = itertools.zip_longest(_first_replay(subject, script), _replay(subject, script), fillvalue="")
        for index, (one, other) in enumerate(records):
            if one != other or failure_in(one):
                raise CheckFailed(f"{script.where(index)}: {mismatch(one, other)}; {advice}")
    calls = sum(len(each.records) for script in subject.scripts() for each in script.calls)
    return f"{len(subject.sample())} episodes played twice" + (f", from {calls:,} recorded calls" if calls else "")


def second_process(subject: Subject) -> str:
    """Check that a second process, with a different hash seed and date, produces the same episode."""
    kind = type(subject.env)
    if kind.__module__ == "__main__" or getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is not kind:
        raise NotApplicable(f"another process cannot import {kind.__qualname__}; define it at the top of a module")
    scripts = subject.scripts()[::-1]
    advice = "read no clock or date, sort sets before use, never call hash() or id(), and keep nothing between episodes"
    with contextlib.closing(_replay_in_subprocess(f"{kind.__module__}:{kind.__name__}", scripts)) as records:
        begin("loading the environment in a second process", loading=True)
        next(records)
        for script in scripts:
            _compare(script, _first_replay(subject, script), _timed(script, records), "a second process", advice)
    return f"{len(scripts)} episodes" + ("" if can_shift_clock() else "; for another date, pip install time-machine")


def stored_state(subject: Subject) -> str:
    """Check that an episode is the same if its state is serialized and parsed again before every step."""
    advice = "keep everything that changes in public fields of the state, with exact types"
    for script in subject.scripts():
        stored = list(_replay(subject, script, stored=True))
        if stored != _first_replay(subject, script):
            # The clock may have advanced since the first replay, so compare with a new one.
            _compare(script, _replay(subject, script), stored, "a stored state", advice)
    largest = max(len(state.model_dump_json()) for trial in subject.sample() for state in trial.states)
    return f"the largest state is {largest:,} bytes"


def pure_steps(subject: Subject) -> str:
    """Check that a step has no side effects, so that it can be retried or forked."""
    advice = "a step must not change its state, its scenario or the environment; return a new state"
    for trial in subject.sample():
        env, taken = subject.new_instance(), []
        begin(f"{trial.where(0)}, run again,")
        scenario = subject.script(trial).build_scenario(env)
        try:
            state = subject.player.turn(env, scenario, recorded=trial.calls[0]).state
            for step, action in enumerate(trial.actions, 1):
                begin(f"{trial.where(step)}, run again,")
                before = state.model_dump_json()
                turn = subject.player.turn(env, scenario, state, action, recorded=trial.calls[step])
                if (after := state.model_dump_json()) != before:
                    change = difference(before, after)
                    raise CheckFailed(f"{trial.where(step)}: the state that was passed in changed: {change}; {advice}")
                taken.append((step, state, action, record(env, turn.observation, turn.outcome)))
                state = turn.state
        except ChangedRequest:
            raise NotApplicable(NO_REPLAY) from None
        for step, state, action, first in reversed(taken):
            begin(f"{trial.where(step)}, run again later,")
            try:
                turn = subject.player.turn(env, scenario, state, action, recorded=trial.calls[step])
                again = record(env, turn.observation, turn.outcome)
            except Exception as error:
                again = failure_record(error)
            if again != first:
                raise CheckFailed(f"{trial.where(step)}, run again later: {mismatch(first, again)}; {advice}")
    return "every step run again, last to first"


def _replay(subject: Subject, script: Script, *, stored: bool = False) -> Iterator[str]:
    return replay(subject.player, subject.new_instance(), script, "run again", stored=stored)


def _first_replay(subject: Subject, script: Script) -> list[str]:
    """Return the records of a script's first replay. Three checks use them, so they are cached."""
    if (key := (script.name, *script.actions)) not in subject.replays:
        subject.replays[key] = list(_replay(subject, script))
    return subject.replays[key]


def _compare(script: Script, plain: Iterable[str], varied: Iterable[str], cause: str, advice: str) -> None:
    """Raise `CheckFailed` at the first difference between two replays. Replays that match have the same length."""
    for index, (one, other) in enumerate(zip(plain, varied, strict=False)):
        if failure_in(one):
            raise NotApplicable(NO_REPLAY)
        if one != other:
            found = mismatch(one, other)
            result = found.removeprefix(RAISED) if found.startswith(RAISED) else f"a difference: {found}"
            raise CheckFailed(f"{script.where(index)}: {cause} led to {result}; {advice}")


def _timed(script: Script, records: Iterator[str]) -> Iterator[str]:
    """Yield the second process's records for one script, starting a new deadline for each."""
    for index in itertools.count():
        begin(f"{script.where(index)}, in a second process,")
        yield next(records)


def _replay_in_subprocess(target: str, scripts: list[Script]) -> Generator[str, None, None]:
    """Yield the lines that `replay.main` prints. Raises `CheckFailed` if the caller reads past the last one."""
    command = [sys.executable, "-c", "from envhost.checker.replay import main; main()"]
    variables = {**os.environ, "PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    variables["PYTHONIOENCODING"] = "utf-8"
    with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile("w+", errors="replace") as log:
        pickle.dump((os.getpid(), sys.path, target, scripts), asked)
        asked.seek(0)
        with subprocess.Popen(
            command, stdin=asked, stdout=subprocess.PIPE, stderr=log, encoding="utf-8", env=variables
        ) as child:
            try:
                yield from (line.removesuffix("\n") for line in child.stdout or ())
                status = child.wait()
            finally:
                child.kill()
        log.seek(0)
        raise CheckFailed(f"the second process failed with status {status}: {log.read().strip()[-500:]}")
