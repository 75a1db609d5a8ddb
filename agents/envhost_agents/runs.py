"""Helpers for both evaluations and training runs: heartbeats, locking a folder, and scoring unfinished episodes."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from envhost import EnvhostError, third_party
from envhost.description import Description
from envhost.runs.errors import RunError

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from envhost import Client

BAD_ACTION = ("invalid", "too_large")
BAD_REQUEST = (*BAD_ACTION, "unauthenticated", "forbidden")
"""If a reset is refused with one of these codes, every other reset would be refused too."""
HEARTBEAT_S = 5.0
"""How often a run tells the gateway that it is alive. The run's summary states this as `heartbeat_s`."""


@contextlib.contextmanager
def heartbeats(client: "Client", run_id: str) -> Iterator[None]:
    """Send heartbeats from a background thread. A heartbeat is a request that adds no points to the run."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_S):
            with contextlib.suppress(EnvhostError):
                client.add_points(run_id, [])

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def hold_folder(path: Path, mark: str, kind: str, refusal: type[RunError]) -> "BaseFileLock":
    """Lock a folder that is new, is empty, or contains an earlier run's file `mark`. The caller releases the lock."""
    from filelock import FileLock, Timeout  # Imported late, because every `envhost` command imports this module.

    lock = FileLock(path / ".lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not (path / mark).exists() and any(not each.name.startswith(".") for each in path.iterdir()):
            raise refusal(f"{path} holds other files; give the {kind} a folder of its own")
        lock.acquire()
    except Timeout:
        raise refusal(f"another {kind} is under way in {path}") from None
    except OSError as error:
        raise refusal(f"cannot write to {path}: {error}") from error
    return lock


def seed_bits(env: Description) -> int:
    """Return the number of bits in the seeds that a trainer draws."""
    return third_party.SEED_BITS if env.foreign else 53


def lowest_score(env: Description) -> float | None:
    """Return the score of an episode that the policy did not finish, or None if the environment has no scores."""
    return None if env.foreign and env.scored_rewards is None else env.score_range[0]
