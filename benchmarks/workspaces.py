"""The same operations on a workspace, in envhost and in Docker: start one, run a command and store it, and fork."""

import subprocess
import uuid
from typing import Protocol, TypeVar

import docker
import psutil

from benchmarks.scratch import append
from envhost import Client, Session

Workspace = TypeVar("Workspace")


class Host(Protocol[Workspace]):
    def start(self, seed: int) -> Workspace:
        """Start a new workspace, whose notes begin with the seed."""

    def run(self, workspace: Workspace, command: str) -> str:
        """Run the command, and return its output."""

    def store(self, workspace: Workspace) -> None:
        """Store the files as the last command left them."""

    def fork(self, workspace: Workspace) -> Workspace:
        """Create a separate workspace from the files that were stored last."""

    def clear(self) -> None:
        """Remove every workspace."""


class Envhost:
    def __init__(self, client: Client) -> None:
        self._client = client

    def start(self, seed: int) -> Session:
        return self._client.create("scratch", seed=seed)

    def run(self, workspace: Session, command: str) -> str:
        return workspace.step({"tool": "bash", "arguments": {"command": command}}).observation["result"]

    def store(self, workspace: Session) -> None:
        """Do nothing, because envhost stores each step before it replies."""

    def fork(self, workspace: Session) -> Session:
        return workspace.fork()[0]

    def clear(self) -> None:
        self._client.close_sessions(env="scratch")


class DockerApi:
    """Uses Docker in its fastest way: over an open connection, with no network, and with no pause for a commit."""

    def __init__(self, image: str) -> None:
        self.api = docker.from_env().api
        self._image = image
        self._label = f"envhost-benchmark-{uuid.uuid4().hex}"
        self._stored: dict[str, str] = {}
        self._images: list[str] = []

    def start(self, seed: int) -> str:
        """Like `docker run --detach`, this does not wait for the command."""
        return self._launch(self._image, ["bash", "-c", f"{append(str(seed))}; exec sleep infinity"])

    def run(self, workspace: str, command: str) -> str:
        return self.api.exec_start(self.api.exec_create(workspace, ["bash", "-c", command])).decode()

    def store(self, workspace: str) -> None:
        self._stored[workspace] = self._commit(workspace)
        self._images.append(self._stored[workspace])

    def fork(self, workspace: str) -> str:
        return self._launch(self._stored[workspace], ["sleep", "infinity"])

    def clear(self) -> None:
        for container in self._containers():
            self.api.remove_container(container, force=True)
        while self._images:
            self.api.remove_image(self._images.pop(), noprune=True)

    def memory(self) -> int:
        """Return the memory of the containers' processes and shims in bytes. The engine's own memory is excluded."""
        total = 0
        for container in self._containers():
            process = psutil.Process(self.api.inspect_container(container)["State"]["Pid"])
            total += sum(each.memory_full_info().pss for each in (process, process.parent()))
        return total

    def _containers(self) -> list[str]:
        return [each["Id"] for each in self.api.containers(all=True, quiet=True, filters={"label": self._label})]

    def _launch(self, image: str, command: list[str]) -> str:
        offline = self.api.create_host_config(network_mode="none")
        container = self.api.create_container(image, command, labels=[self._label], host_config=offline)["Id"]
        self.api.start(container)
        return container

    def _commit(self, container: str) -> str:
        return self.api.commit(container, pause=False)["Id"]


class DockerCommand(DockerApi):
    """Performs the same operations through the `docker` program, which starts once for each operation."""

    def run(self, workspace: str, command: str) -> str:
        return _docker("exec", workspace, "bash", "-c", command)

    def _launch(self, image: str, command: list[str]) -> str:
        return _docker("run", "--detach", "--network=none", f"--label={self._label}", image, *command).strip()

    def _commit(self, container: str) -> str:
        return _docker("commit", "--pause=false", container).split()[-1]


def _docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
