"""What every adapter keeps about its run: the environment's present version, its open sessions and its failures."""

import contextlib
import os
import uuid
import warnings
from collections.abc import Mapping
from multiprocessing.util import Finalize

import httpx

from envhost import Client, Session
from envhost.client.address import find_address
from envhost.description import Description
from envhost_agents.adapters.failures import FailureMonitor

_MAX_LABELS = 32
_CLOSING_S = 5.0


def run_id(given: str | None, labels: Mapping[str, str] | None) -> str:
    return given or (labels or {}).get("run") or f"adapter-{uuid.uuid4().hex[:12]}"


def with_run(labels: Mapping[str, str] | None, run: str) -> dict[str, str]:
    """The labels with the run's, unless that would be one more than the gateway takes."""
    labelled = {**(labels or {}), "run": run}
    return labelled if len(labelled) <= _MAX_LABELS else dict(labels or {})


class Connection:
    """One process's connection to one environment. Threads may share it.

    The sessions in `open` are closed by `close`, or else when this is collected or the program ends.
    """

    def __init__(self, client: Client, env: str) -> None:
        self.client = client
        self.env = self._describe(env)
        self.open: set[str] = set()
        self.failures = FailureMonitor(env)
        self._leftovers = (client.url, client.headers, self.open, os.getpid())
        # A trainer's child process may never reach `atexit`: it waits for its queues to be read, and is terminated.
        Finalize(self, _close_sessions, self._leftovers, exitpriority=0)

    def follow(self, session: Session) -> Description:
        """The version that a new session's episode got, which is `env` from now on."""
        if self.client.episode(session.result.episode_id).env_version != self.env.version:
            self.env = self._describe(self.env.name)
        return self.env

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
