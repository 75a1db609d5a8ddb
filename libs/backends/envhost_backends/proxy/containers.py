"""What the launcher tells gateways: that it runs, and where each container is. Gateways tell it only their leases."""

import msgspec
from msgspec import Struct

from envhost import wire
from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal

_PLACES = f"{PREFIX}containers"
_LAUNCHER = f"{PREFIX}launcher"
_INSTALLATION = f"{PREFIX}installation"

NO_LAUNCHER = (
    "images need the launcher, and none is running: use `envhost up` on a machine with Docker, "
    "or run `docker compose --profile launcher up --detach`"
)


class Place(Struct):
    """A container's base URL, or the `problem` that keeps it from running."""

    url: str = ""
    image_id: str = ""
    problem: str = ""


class Containers:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def obstacle(self) -> str:
        """Why no container can be started now. It is empty if one can."""
        said = await self._journal.ask(_LAUNCHER, "GET")
        return NO_LAUNCHER if said is None else str(said.decode())

    async def report(self, obstacle: str, valid_s: float) -> None:
        await self._journal.ask(_LAUNCHER, "SET", obstacle, "PX", int(valid_s * 1000))

    async def installation(self, proposal: str) -> str:
        """The mark of this service's containers, among those of others on the same engine."""
        await self._journal.ask(_INSTALLATION, "SETNX", proposal)
        return str((await self._journal.ask(_INSTALLATION, "GET")).decode())

    async def place(self, name: str) -> Place | None:
        stored = await self._journal.ask(_PLACES, "HGET", name)
        return msgspec.json.decode(stored, type=Place) if stored else None

    async def listed(self) -> set[str]:
        return {name.decode() for name in await self._journal.ask(_PLACES, "HKEYS")}

    async def publish(self, name: str, place: Place) -> None:
        await self._journal.ask(_PLACES, "HSET", name, wire.encode(place).decode())

    async def withdraw(self, name: str) -> None:
        """The launcher removes a container that is no longer listed, and starts another if a seat in it is held."""
        await self._journal.ask(_PLACES, "HDEL", name)
