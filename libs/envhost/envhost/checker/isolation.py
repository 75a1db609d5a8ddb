"""Checks that no episode affects another. Only behaviour is compared, so harmless caches are allowed."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from envhost.checker.errors import CheckFailed, NotApplicable
from envhost.checker.fingerprints import fingerprint, fingerprint_state
from envhost.checker.replay import Script, failure_record, mismatch, record, replay
from envhost.checker.subject import Subject
from envhost.checker.trial import Trial
from envhost.checker.watchdog import begin
from envhost.environment import AsyncEnvironment

MAX_ALONE = 18
FEWEST_ALONE = 3
ALONE_BUDGET_S = 10.0
"""The time budget for playing episodes in fresh processes, each of which must refill the environment's caches."""
MAX_INTERLEAVED = 24
MAX_NAMED = 5
REPEATS = 3


def isolated_episodes(subject: Subject) -> str:
    """Check that an episode is the same in a fresh process, after other episodes, and interleaved with them."""
    for _ in subject.trials():  # Play all episodes first, so that any state that they leak is present in this process.
        pass
    trials = _spread(subject.sample())
    began, alone = time.monotonic(), 0
    for script in itertools.islice(_variations(subject, trials), MAX_ALONE):
        if alone >= FEWEST_ALONE and time.monotonic() - began > ALONE_BUDGET_S:
            break
        expected = subject.fresh.run(_play, script, "alone in a fresh process")
        how = "after other episodes"
        _compare(subject, script, expected, _play(subject, script, how), f"alone and then {how}")
        alone += 1
    trials = trials[:MAX_INTERLEAVED]
    _interleave(subject, [subject.script(trial) for trial in trials])
    _overlap(subject, [trial for trial in trials if trial.actions])
    return f"{alone} episodes alone, {len(trials)} interleaved"


def _spread(sample: Sequence[Trial]) -> list[Trial]:
    """Order the sample so that its first trials cover many tasks and policies.

    Later trials are preferred, because more leaked state can have affected them.
    """
    left, spread = list(reversed(sample)), list[Trial]()
    while left and len(spread) < MAX_INTERLEAVED:
        trial = min(left, key=lambda one: sum((one.task == t.task) + (one.policy == t.policy) for t in spread))
        spread.append(trial)
        left = [each for each in left if each is not trial]
    return spread


def _variations(subject: Subject, trials: Sequence[Trial]) -> Iterator[Script]:
    """Yield the script of each episode, and two variations that can occur in production.

    The first variation runs the last step without a reset, as happens after a crash. The second takes the same actions
    in another scenario, which detects a result that is cached by the action alone.
    """
    for trial in trials:
        yield (script := subject.script(trial))
        if trial.actions:
            state = trial.states[-2].model_dump_json(by_alias=True)
            yield dataclasses.replace(script, state=state, first=len(trial.actions) - 1)
        other = next((each for each in subject.sample() if each.task == trial.task and each.seed != trial.seed), None)
        if other and trial.actions:
            name = f"{trial.where()}, with its actions taken on seed {other.seed}"
            yield dataclasses.replace(script, name=name, seed=other.seed, calls=[other.calls[0], *trial.calls[1:]])


def _replay(subject: Subject, script: Script, how: str) -> Iterator[str]:
    """Replay a script on the shared environment instance and its cached scenarios, as a host would."""
    return replay(subject.player, subject.env, script, how, cached=subject.scenario)


def _play(subject: Subject, script: Script, how: str) -> list[str]:
    return list(_replay(subject, script, how))


def _interleave(subject: Subject, scripts: Sequence[Script]) -> None:
    how = "in turn with other episodes"
    expected = [_play(subject, script, "run again") for script in scripts]
    rounds = list(itertools.zip_longest(*(_replay(subject, script, how) for script in scripts)))
    for place, script in enumerate(scripts):
        records = [each[place] for each in rounds if each[place] is not None]
        _compare(subject, script, expected[place], records, f"by itself and then {how}")


def _overlap(subject: Subject, trials: Sequence[Trial]) -> None:
    """Run one step of each episode concurrently on one event loop, and compare each with its result alone.

    The step with the most calls is chosen, because other steps can run while it waits for them.
    """
    env = subject.env
    if not isinstance(env, AsyncEnvironment) or env.steps_per_process == 1:
        return
    scripts, steps = [], []
    for trial in trials:
        first = max(range(len(trial.actions)), key=lambda index: len(trial.calls[index + 1].records))
        script, state = subject.script(trial), trial.states[first].model_dump_json(by_alias=True)
        scripts.append(dataclasses.replace(script, actions=script.actions[: first + 1], state=state, first=first))
        loaded = env.state_type.model_validate_json(state)
        steps.append((trial.scenario, loaded, trial.actions[first], trial.calls[first + 1]))
    expected = [_play(subject, script, "run again") for script in scripts]
    begin(f"running {len(steps)} steps at once")
    for script, alone, turn in zip(scripts, expected, subject.player.together(env, steps), strict=True):
        if isinstance(turn, BaseException) and not isinstance(turn, Exception):
            raise turn
        found = failure_record(turn) if isinstance(turn, Exception) else record(env, turn.observation, turn.outcome)
        _compare(subject, script, alone, [found], "by itself and then while other steps ran")


def _compare(subject: Subject, script: Script, expected: Sequence[str], found: Sequence[str], how: str) -> None:
    for index, (one, other) in enumerate(zip(expected, found, strict=False)):
        if one != other:
            _report_difference(subject, script, f"{script.where(index)}, {how}: {mismatch(one, other)}")


def _report_difference(subject: Subject, script: Script, finding: str) -> NoReturn:
    """Report a difference as a leak, unless the episode is also nondeterministic in fresh processes."""
    if len({tuple(subject.fresh.run(_play, script, "alone in a fresh process")) for _ in range(REPEATS)}) > 1:
        raise NotApplicable("an episode is not deterministic, even in a fresh process; see the check same_again")
    before, after = subject.fresh.run(_fingerprints, script), _fingerprints(subject, script)
    changed = [name for name, value in after.items() if before.get(name) != value]
    if named := ", ".join(changed[:MAX_NAMED]):
        cause = f"state leaks between episodes, and these values changed during play: {named}"
    else:
        cause = "state leaks between episodes, or the code reads a clock or a global random generator"
    raise CheckFailed(
        f"{finding}; {cause}; keep everything that changes in the state, and copy what is shared before changing it"
    )


def _fingerprints(subject: Subject, script: Script) -> dict[str, bytes]:
    begin("looking for what the environment keeps", loading=True)
    places = fingerprint_state(subject.env)
    try:
        return {"the scenario": fingerprint(subject.scenario(script.task, script.split, script.seed))} | places
    except Exception:
        return places
