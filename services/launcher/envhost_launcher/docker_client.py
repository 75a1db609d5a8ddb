"""A thin wrapper around Docker's API. Every method blocks, and raises `EngineError` on failure."""

import contextlib
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import LogConfig

from envhost_backends.proxy.registry import Registration
from envhost_launcher.engine import EngineError

LABEL = "envhost.launcher"
_OPENENV_PORT = 8000
_USER = "10001:10001"
_PROCESSES = 256
_LOG_TAIL_CHARS = 1500


@dataclass(frozen=True)
class Container:
    container_id: str
    image_id: str
    port: int


@contextlib.contextmanager
def _engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise EngineError(f"the launcher cannot {doing}: {cause}") from error


class Docker:
    def __init__(self, installation: str) -> None:
        """Manage only the containers that have this installation's label."""
        self._installation = installation

    @cached_property
    def _client(self) -> docker.DockerClient:
        return docker.from_env(max_pool_size=64)

    def containers(self) -> dict[str, bool]:
        """Map the id of each container to whether it has exited."""
        with _engine_errors("reach Docker"):
            found = self._client.api.containers(all=True, filters={"label": f"{LABEL}={self._installation}"})
        return {each["Id"]: each["State"] in ("exited", "dead") for each in found}

    def start(self, registration: Registration) -> Container:
        """Start a container. An image that has been probed is run by its id, because its tag may since have moved."""
        source = registration.source
        wanted = registration.image_id or source.image or ""
        with _engine_errors(f"get the image {source.image}"):
            try:
                image = self._client.images.get(wanted)
            except ImageNotFound:
                if registration.image_id:
                    raise EngineError(f"the image that was {source.image} is gone; remove and add it") from None
                image = self._client.images.pull(wanted)
        config = image.attrs.get("Config") or {}
        user = config.get("User") or "root"
        with _engine_errors(f"start {source.image}"):
            created = self._client.api.create_container(
                str(image.id),
                user=_USER if user.partition(":")[0] in ("root", "0") else user,
                environment={"HOME": "/tmp", **source.variables},
                labels={LABEL: self._installation, "envhost.env": registration.name},
                healthcheck={"test": ["NONE"]},
                host_config=self._confinement(source.memory_mb),
                use_config_proxy=False,
            )
            self._client.api.start(created["Id"])
        return Container(created["Id"], str(image.id), source.port or _port_of(config))

    def _confinement(self, memory_mb: int) -> Any:
        return self._client.api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges:true"],
            mem_limit=memory_mb << 20,
            memswap_limit=memory_mb << 20,
            pids_limit=_PROCESSES,
            tmpfs={"/tmp": "size=256m,mode=1777"},
            log_config=LogConfig(type="json-file", config={"max-size": "1m"}),
        )

    def attach(self, container_id: str, command: list[str]) -> socket.socket:
        """Run a command in a container. Return a socket for its input and its output, which is in Docker's frames."""
        with _engine_errors("enter a container"):
            execution = self._client.api.exec_create(container_id, command, stdin=True, stderr=False)
            stream: Any = self._client.api.exec_start(execution["Id"], socket=True)
            with contextlib.closing(stream), contextlib.closing(stream._response):
                return socket.socket(fileno=socket.dup(stream.fileno()))

    def exit_reason(self, container_id: str) -> str:
        with _engine_errors("read a container's log"):
            state = self._client.api.inspect_container(container_id)["State"]
            log = self._client.api.logs(container_id, tail=12).decode(errors="replace").strip()[-_LOG_TAIL_CHARS:]
        cause = "ran out of memory" if state.get("OOMKilled") else f"ended with status {state['ExitCode']}"
        return f"its container {cause}: {log}" if log else f"its container {cause}"

    def remove(self, container_id: str) -> None:
        with _engine_errors("remove a container"), contextlib.suppress(NotFound):
            self._client.api.remove_container(container_id, v=True, force=True)


def _port_of(config: dict[str, Any]) -> int:
    exposed = [int(each.removesuffix("/tcp")) for each in config.get("ExposedPorts") or () if each.endswith("/tcp")]
    return min(exposed) if exposed and _OPENENV_PORT not in exposed else _OPENENV_PORT
