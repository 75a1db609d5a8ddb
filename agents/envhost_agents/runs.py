"""What evaluations and training runs share: heartbeats, holding a folder, and the score of an unfinished episode."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from envhost import EnvhostError, foreign
from envhost.description import Description
from envhost.runs.errors import RunError

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from envhost import Client

BAD_ACTION = ("invalid", "too_large")
BAD_REQUEST = (*BAD_ACTION, "unauthenticated", "forbidden")
"""Refusals of a reset that every other episode would meet too."""
HEARTBEAT_S = 5.0
"""How often a run shows the gateway that it is alive, which it promises as `heartbeat_s` in its summary."""


@contextlib.contextmanager
def heartbeats(client: "Client", run_id: str) -> Iterator[None]:
    """Show the gateway from a thread that a run is alive, by adding no points to it."""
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
    """Lock a folder that is new, empty, or has the file `mark` of an earlier run. The caller releases it."""
    from filelock import FileLock, Timeout  # Every `envhost` command imports this module.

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
    """The size of a seed that a trainer draws."""
    return foreign.SEED_BITS if env.foreign else 53


def lowest_score(env: Description) -> float | None:
    """The score of an episode that the policy did not finish, or None if the environment has no scores."""
    return None if env.foreign and env.scored_rewards is None else env.score_range[0]
