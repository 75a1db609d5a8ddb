"""What the launcher needs of whatever runs servers."""

from typing import NamedTuple, Protocol

from envhost_backends.proxy.containers import ContainerStatus
from envhost_backends.proxy.registry import Registration


class EngineError(Exception):
    """A server cannot be started or reached. The message is shown to whoever asked for the server."""


class Started(NamedTuple):
    server_id: str
    status: ContainerStatus


class Engine(Protocol):
    """Every method may raise `EngineError`."""

    async def start(self, registration: Registration) -> Started: ...

    async def servers(self) -> dict[str, bool]:
        """The id of each server that has not been removed, and whether it has ended."""

    async def failure(self, server_id: str) -> str:
        """Why a server ended without ever working. It is empty for one that had worked, which is just replaced."""

    async def remove(self, server_id: str) -> None:
        """End a server, if it is there."""
