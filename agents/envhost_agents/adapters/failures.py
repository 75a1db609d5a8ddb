"""Stops a run in which most rollouts fail, because it could otherwise continue for days and learn nothing."""

import threading
from collections import deque
from collections.abc import Hashable

from envhost import EnvhostError
from envhost.runs.errors import RunError

RECENT = 20
"""A run stops when more than half this number of scenarios have failed, or of rollouts in a row met an outage."""
_ENOUGH_ROLLOUTS = 256
"""After this many rollouts, a run is judged even if it has fewer scenarios than `RECENT`."""
_SCENARIO_ERRORS = ("environment_failed", "environment_timeout", "episode_lost")


class FailureMonitor:
    """Counts recent failures.

    The rollouts of one scenario tend to crash together, so they count as one rollout, weighted by the share that
    failed.
    """

    def __init__(self, env: str) -> None:
        self._env = env
        self._recent: dict[Hashable, deque[Exception | None]] = {}
        self._outages_in_a_row = 0
        self._lock = threading.Lock()

    def note(self, failure: Exception | None, scenario: Hashable = None) -> None:
        """Count a rollout that has ended. Failures from an upgrade are ignored, because they will not recur."""
        code = failure.code if isinstance(failure, EnvhostError) else None
        key = object() if scenario is None else scenario
        if code == "version_gone":
            return
        with self._lock:
            self._outages_in_a_row = self._outages_in_a_row + 1 if failure and code not in _SCENARIO_ERRORS else 0
            self._recent[key] = self._recent.pop(key, deque(maxlen=_ENOUGH_ROLLOUTS))
            self._recent[key].append(failure)
            if len(self._recent) > RECENT:
                del self._recent[next(iter(self._recent))]

    def raise_if_most_failed(self) -> None:
        """Raise `RunError` if most recent rollouts failed, and then reset the count."""
        with self._lock:
            groups = list(self._recent.values())
            rollouts = [each for group in groups for each in group]
            failed = sum(sum(map(bool, group)) / len(group) for group in groups)
            out_of = RECENT if len(rollouts) < _ENOUGH_ROLLOUTS else len(groups)
            if 2 * failed <= out_of and 2 * self._outages_in_a_row <= RECENT:
                return
            self._recent, self._outages_in_a_row = {}, 0
        failures = list(filter(None, rollouts))
        message = f"{len(failures)} of the last {len(rollouts)} rollouts of {self._env} failed, the latest with"
        raise RunError(f"{message} {failures[-1]}") from failures[-1]
