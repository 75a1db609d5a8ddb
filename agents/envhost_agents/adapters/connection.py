"""What every adapter keeps about its run: the environment's present version, its open sessions and its failures."""

import collections
import contextlib
import os
import threading
import uuid
import warnings
import weakref
from collections.abc import Hashable, Mapping

import httpx

from envhost import Client, EnvhostError, Session
from envhost.client.address import find_address
from envhost.description import Description
from envhost_agents.runs import RunError

RECENT = 20
"""A run stops when more than half of this many scenarios, the latest, have failed."""
_MANY = 256
"""So many rollouts are enough to judge by, even if a run has fewer scenarios than that."""
_MOST_LABELS = 32
_CLOSING_S = 5.0


def run_id(given: str | None, labels: Mapping[str, str] | None) -> str:
    return given or (labels or {}).get("run") or f"adapter-{uuid.uuid4().hex[:12]}"


def with_run(labels: Mapping[str, str] | None, run: str) -> dict[str, str]:
    """The labels with the run's, unless that would be one more than the gateway takes."""
    labelled = {**(labels or {}), "run": run}
    return labelled if len(labelled) <= _MOST_LABELS else dict(labels or {})


class Connection:
    """One process's connection to one environment. Threads may share it.

    The sessions in `open` are closed by `close`, or else when this is collected or the program ends.
    """

    def __init__(self, client: Client, env: str) -> None:
        self.client = client
        self.env = self._describe(env)
        self.open: set[str] = set()
        self._recent: dict[Hashable, collections.deque[Exception | None]] = {}
        self._lock = threading.Lock()
        self._leftovers = (client.url, client.headers, self.open, os.getpid())
        weakref.finalize(self, _close_sessions, *self._leftovers)

    def follow(self, session: Session) -> Description:
        """The version that a new session's episode got, which is `env` from now on."""
        if self.client.episode(session.result.episode_id).env_version != self.env.version:
            self.env = self._describe(self.env.name)
        return self.env

    def note(self, failure: Exception | None, scenario: Hashable = None) -> None:
        """Count a rollout that has ended. Those of one `scenario` tend to crash together, so they count as one.

        An outage has nothing to do with the scenario. An upgrade ends all that are under way, and is not counted.
        """
        code = failure.code if isinstance(failure, EnvhostError) else None
        key = object() if scenario is None or code == "unavailable" else scenario
        if code != "version_gone":
            with self._lock:
                self._recent[key] = self._recent.pop(key, collections.deque(maxlen=_MANY))
                self._recent[key].append(failure)
                if len(self._recent) > RECENT:
                    del self._recent[next(iter(self._recent))]

    def require_working(self) -> None:
        """Raise `RunError` if most recent rollouts failed. The count then starts again."""
        with self._lock:
            groups = list(self._recent.values())
            rollouts = [each for group in groups for each in group]
            failed = sum(sum(map(bool, group)) / len(group) for group in groups)
            if 2 * failed <= (RECENT if len(rollouts) < _MANY else len(groups)):
                return
            self._recent.clear()
        failures = list(filter(None, rollouts))
        message = f"{len(failures)} of the last {len(rollouts)} rollouts of {self.env.name} failed, the latest with"
        raise RunError(f"{message} {failures[-1]}") from failures[-1]

    def close(self) -> None:
        _close_sessions(*self._leftovers)

    def _describe(self, name: str) -> Description:
        env = self.client.env(name)
        for warning in env.warnings:
            warnings.warn(warning, stacklevel=1)
        return env


def _close_sessions(url: str, headers: Mapping[str, str], session_ids: set[str], owner_pid: int) -> None:
    """It does without the client, which would wait out an outage, and whose thread may be the one that collects."""
    if session_ids and os.getpid() == owner_pid:
        http = httpx.Client(headers=headers, timeout=_CLOSING_S, trust_env=not find_address(url, None).loopback)
        with contextlib.suppress(httpx.HTTPError), http:
            for session_id in list(session_ids):
                if http.delete(f"{url}/v1/sessions/{session_id}").is_server_error:
                    break
                session_ids.discard(session_id)
