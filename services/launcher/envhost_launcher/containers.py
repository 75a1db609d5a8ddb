"""The engine for images. Each server is a container, with a tunnel into it."""

import asyncio
import secrets

from envhost_backends.proxy.containers import ContainerDirectory, ContainerStatus
from envhost_backends.proxy.registry import Registration
from envhost_launcher.docker_client import Docker
from envhost_launcher.engine import EngineError, Started
from envhost_launcher.tunnel import Tunnel


class ContainerEngine:
    def __init__(self, directory: ContainerDirectory, host: str) -> None:
        """The tunnels listen on `host`."""
        self._directory = directory
        self._host = host
        self._known_docker: Docker | None = None
        self._tunnels: dict[str, Tunnel] = {}

    async def start(self, registration: Registration) -> Started:
        docker = await self._docker()
        container = await asyncio.to_thread(docker.start, registration)
        tunnel = self._tunnels[container.container_id] = Tunnel(docker, container)
        try:
            return Started(container.container_id, ContainerStatus(await tunnel.listen(self._host), container.image_id))
        except OSError as error:
            raise EngineError(f"the launcher cannot listen on {self._host}: {error}") from error

    async def servers(self) -> dict[str, bool]:
        return await asyncio.to_thread((await self._docker()).containers)

    async def failure(self, server_id: str) -> str:
        if self._tunnels[server_id].has_answered:
            return ""
        return await asyncio.to_thread((await self._docker()).exit_reason, server_id)

    async def remove(self, server_id: str) -> None:
        if tunnel := self._tunnels.pop(server_id, None):
            tunnel.close()
        await asyncio.to_thread((await self._docker()).remove, server_id)

    async def _docker(self) -> Docker:
        self._known_docker = self._known_docker or Docker(await self._directory.installation(secrets.token_hex(8)))
        return self._known_docker
