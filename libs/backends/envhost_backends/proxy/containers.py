"""The directory in Redis where launchers publish their health and their servers' addresses for gateways to read.

In this module, "container" means any server that a launcher runs: an image's container or a folder's process.
"""

import msgspec
from msgspec import Struct

from envhost import wire
from envhost_backends.proxy import PREFIX
from envhost_backends.proxy.registry import Registration
from envhost_store.journal import Journal

_STATUSES = f"{PREFIX}containers"
_INSTALLATION = f"{PREFIX}installation"

IMAGES = "launcher"
NO_LAUNCHER = (
    "images need the launcher, and none is running: use `envhost up` on a machine with Docker, "
    "or run `docker compose --profile launcher up --detach`"
)


def launcher_of(registration: Registration) -> str:
    """Return the name of the registration's launcher.

    All images share one, and each version of a folder has its own.
    """
    return f"launcher:{registration.token}" if registration.source.folder else IMAGES


class ContainerStatus(Struct):
    """A container's base URL, or the `problem` that prevents it from running."""

    url: str = ""
    image_id: str = ""
    problem: str = ""


class ContainerDirectory:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def launcher_error(self, launcher: str = IMAGES) -> str:
        """Return the reason why the launcher cannot start servers now, or an empty string if it can."""
        reported = await self._journal.ask(PREFIX + launcher, "GET")
        if reported is None:
            return NO_LAUNCHER if launcher == IMAGES else "its launcher is starting again"
        return str(reported.decode())

    async def report(self, launcher: str, launcher_error: str, valid_s: float) -> None:
        await self._journal.ask(PREFIX + launcher, "SET", launcher_error, "PX", int(valid_s * 1000))

    async def installation(self, proposal: str) -> str:
        """Return the label that distinguishes this deployment's containers from others on the same Docker engine."""
        await self._journal.ask(_INSTALLATION, "SETNX", proposal)
        return str((await self._journal.ask(_INSTALLATION, "GET")).decode())

    async def status(self, name: str) -> ContainerStatus | None:
        stored = await self._journal.ask(_STATUSES, "HGET", name)
        return msgspec.json.decode(stored, type=ContainerStatus) if stored else None

    async def listed(self) -> set[str]:
        return {name.decode() for name in await self._journal.ask(_STATUSES, "HKEYS")}

    async def publish(self, name: str, status: ContainerStatus) -> None:
        await self._journal.ask(_STATUSES, "HSET", name, wire.encode(status).decode())

    async def withdraw(self, name: str) -> None:
        """Unlist a container. The launcher then removes it, and starts a replacement if one of its slots is held."""
        await self._journal.ask(_STATUSES, "HDEL", name)
