"""The status of each OpenEnv folder that `envhost up` serves, stored as one file per folder.

A folder's launcher writes the file, and gateways and workers read it. A folder is served only while its file says that
it is ready, even if it is still in the registry. This hides folders that are no longer configured, and folders on other
machines, whose servers cannot be reached from here.
"""

import contextlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from envhost.errors import EnvhostError


class FolderState(Struct, frozen=True):
    stage: Literal["starting", "ready", "failed"] = "starting"
    detail: str = "its folder is being read"
    """The work in progress, or the cause of the failure."""

    def refusal(self, name: str) -> EnvhostError:
        if self.stage == "failed":
            return EnvhostError("environment_failed", f"{name} cannot start, because {self.detail}")
        return EnvhostError("unavailable", f"{name} is not ready, because {self.detail}; try again", 1)


READY = FolderState("ready", "")


def read_states(place: Path | None) -> dict[str, FolderState]:
    states = {}
    for file in place.glob("*.json") if place else ():
        with contextlib.suppress(OSError, ValueError):
            states[file.stem] = msgspec.json.decode(file.read_bytes(), type=FolderState)
    return states


def write_state(place: Path, name: str, state: FolderState) -> None:
    (draft := place / f"{name}.new").write_bytes(msgspec.json.encode(state))
    draft.replace(place / f"{name}.json")
