"""The state that every adapter keeps: the environment's current version, the open sessions and recent failures."""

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
    """Return the labels with `run` added, unless that would exceed the gateway's limit on labels."""
    labelled = {**(labels or {}), "run": run}
    return labelled if len(labelled) <= _MAX_LABELS else dict(labels or {})


class Connection:
    """One process's connection to one environment. Threads may share it.

    `close` closes the sessions in `open`. They are also closed when this object is garbage-collected, or when the
    program exits.
    """

    def __init__(self, client: Client, env: str) -> None:
        self.client = client
        self.env = self._describe(env)
        self.open: set[str] = set()
        self.failures = FailureMonitor(env)
        self._leftovers = (client.url, client.headers, self.open, os.getpid())
        # `atexit` is not enough: a trainer's child process may be terminated while it waits for its queues to drain.
        Finalize(self, _close_sessions, self._leftovers, exitpriority=0)

    def follow(self, session: Session) -> Description:
        """Update `env` to the version that a new session is playing, and return it."""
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
    """Close sessions with plain HTTP requests.

    The client is not used. It would keep retrying during an outage, and this may run on the client's own thread during
    garbage collection.
    """
    if session_ids and os.getpid() == owner_pid:
        http = httpx.Client(headers=headers, timeout=_CLOSING_S, trust_env=not find_address(url, None).loopback)
        with contextlib.suppress(httpx.HTTPError), http:
            for session_id in list(session_ids):
                if http.delete(f"{url}/v1/sessions/{session_id}").is_server_error:
                    break
                session_ids.discard(session_id)
