"""The launcher publishes its own health and each container's address here, in Redis, and gateways read them."""

import msgspec
from msgspec import Struct

from envhost import wire
from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal

_STATUSES = f"{PREFIX}containers"
_LAUNCHER = f"{PREFIX}launcher"
_INSTALLATION = f"{PREFIX}installation"

NO_LAUNCHER = (
    "images need the launcher, and none is running: use `envhost up` on a machine with Docker, "
    "or run `docker compose --profile launcher up --detach`"
)


class ContainerStatus(Struct):
    """A container's base URL, or the `problem` that keeps it from running."""

    url: str = ""
    image_id: str = ""
    problem: str = ""


class ContainerDirectory:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def launcher_error(self) -> str:
        """The reason why no container can be started now, or an empty string if one can."""
        reported = await self._journal.ask(_LAUNCHER, "GET")
        return NO_LAUNCHER if reported is None else str(reported.decode())

    async def report(self, launcher_error: str, valid_s: float) -> None:
        await self._journal.ask(_LAUNCHER, "SET", launcher_error, "PX", int(valid_s * 1000))

    async def installation(self, proposal: str) -> str:
        """The label that tells this service's containers from others on the same Docker engine."""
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
        """The launcher removes a container that is no longer listed, and starts another if a slot in it is held."""
        await self._journal.ask(_STATUSES, "HDEL", name)
