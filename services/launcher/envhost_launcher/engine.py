"""The interface through which the launcher starts and stops servers."""

from typing import NamedTuple, Protocol

from envhost_backends.proxy.containers import ContainerStatus
from envhost_backends.proxy.registry import Registration


class EngineError(Exception):
    """A server cannot be started or reached. The message is shown to the caller who needed the server."""


class Started(NamedTuple):
    server_id: str
    status: ContainerStatus


class Engine(Protocol):
    """Runs servers. Every method may raise `EngineError`."""

    async def start(self, registration: Registration) -> Started: ...

    async def servers(self) -> dict[str, bool]:
        """Map the id of each server that has not been removed to whether it has exited."""

    async def failure(self, server_id: str) -> str:
        """Return why a server exited without ever responding. Return "" if it had been working, to have it replaced."""

    async def remove(self, server_id: str) -> None:
        """Stop and remove a server, if it exists."""
