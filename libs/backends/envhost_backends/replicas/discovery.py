"""Finds the replicas behind a list of targets, stays connected to each, and groups them by name and version.

A target is `HOST:PORT` or `unix:PATH`. Every address of HOST is a replica, and HOST is resolved periodically, so
scaling needs no restart. With the prefix `NAME=`, a replica that reports another environment's name is refused.
`file:PATH` stands for the targets listed in that file, which may change.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from envhost import protocol, wire
from envhost.addresses import resolve
from envhost.config import Config
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend, Call
from envhost_backends.replicas.backend import ReplicaBackend
from envhost_backends.replicas.connection import Address, Connection, ReplicaConnection, connect
from envhost_backends.replicas.legacy import LegacyConnection

log = logging.getLogger(__name__)

_POLL_EVERY_S = 2.0
_READ_EVERY_S = 0.25
_FORGET_AFTER_S = 30.0
_AWAIT_EXACT_S = 1.0
"""How long to wait for a new replica to report its version, before falling back to a later version."""
_ADD_TO_EARLIER_VERSIONS = (
    'if the present code still understands that version, add "{}" to its class\'s `earlier_versions`; '
    "otherwise start a replica of that version, or reset"
)
_ONLY_EXACT = "a replay needs the exact version, so start a replica of it"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_TARGET = re.compile(rf"(?:({NAME.pattern})=)?(unix:.+|[^=\s]+:\d+)")
_FILE = re.compile(r"\s*file:(/.*?)\s*")


@dataclass
class _Replica:
    address: Address
    found_at: float
    listed_at: float
    backend: ReplicaBackend | None = None
    up: bool = False
    task: asyncio.Task[None] | None = None


@dataclass
class _Target:
    place: str
    name: str | None
    replicas: dict[Address, _Replica] = field(default_factory=dict)
    last_backend: ReplicaBackend | None = None
    watcher: asyncio.Task[None] | None = None

    def cancel(self) -> list[asyncio.Task[None]]:
        tasks = [task for task in (self.watcher, *(each.task for each in self.replicas.values())) if task]
        for task in tasks:
            task.cancel()
        return tasks


class Replicas:
    def __init__(
        self, targets: Sequence[str], deadline_s: float = 30.0, outage_s: float = 10.0, config: Config | None = None
    ) -> None:
        """A call waits up to `outage_s` for a replica to come back.

        A call's deadline comes from `config`, or else from the environment itself, or else from `deadline_s`.
        """
        self._configured = config.envs if config else {}
        self._files = [Path(found[1]) for text in targets if (found := _FILE.fullmatch(text))]
        self._named = [_parse(text) for text in targets if not _FILE.fullmatch(text)]
        self._listed = {text: _parse(text) for text in self._read_files()}
        self._targets = [*self._named, *self._listed.values()]
        self._deadline_s = deadline_s
        self._outage_s = outage_s
        self._backends: dict[tuple[str, str], ReplicaBackend] = {}
        self._started = time.monotonic()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Replicas"]:
        for target in self._targets:
            target.watcher = asyncio.create_task(self._watch(target))
        readers = [asyncio.create_task(self._follow_files())] if self._files else []
        try:
            yield self
        finally:
            for reader in readers:
                reader.cancel()
            tasks = [task for target in self._targets for task in target.cancel()]
            await asyncio.gather(*readers, *tasks, return_exceptions=True)

    def names(self) -> list[str]:
        """Return the names of the environments that are served, or are expected to come back."""
        return sorted({backend.description.name for backend in self._expected()})

    def versions(self, name: str) -> list[ReplicaBackend]:
        """Return an environment's backends.

        New episodes go to the last one, which is the highest version that is up.
        """
        backends = [backend for (known, _), backend in self._backends.items() if known == name]
        if len(backends) == 1 and backends[0].replicas:  # A fast path for the usual case, since every reset calls this.
            return backends
        backends = [backend for backend in self._expected() if backend.description.name == name]
        return sorted(backends, key=lambda backend: (bool(backend.replicas), _natural(backend.description.version)))

    def unresponsive(self) -> list[str]:
        """Return the targets that are not responding, each by its environment's name if that is known."""
        return [
            target.name or (target.last_backend.description.name if target.last_backend else target.place)
            for target in self._targets
            if not any(replica.up for replica in target.replicas.values())
        ]

    def claims(self, name: str) -> bool:
        """Return whether a replica has that name, or a target reserves the name with `NAME=`."""
        return bool(self.versions(name)) or any(target.name == name for target in self._targets)

    async def find(self, name: str, version: str | None = None, *, exact: bool = False) -> ReplicaBackend:
        """Like `Catalog.find`, but only among the replicas."""
        began = time.monotonic()
        has_looked = False
        while True:
            backends = self.versions(name)
            matching = [backend for backend in backends if version in (None, backend.description.version)]
            if matching and matching[-1].replicas:
                return matching[-1]
            may_appear = self._may_appear(name, known=bool(backends))
            later = [each for each in backends if version and not exact and each.description.understands(version)]
            if later and later[-1].replicas and (not may_appear or time.monotonic() > began + _AWAIT_EXACT_S):
                return later[-1]
            if not (matching or later or may_appear):
                if version is None or has_looked:
                    raise not_served_error(
                        name, version, backends, _ONLY_EXACT if exact else _ADD_TO_EARLIER_VERSIONS.format(version)
                    )
                # Another gateway may just have found a replica of that version and begun an episode on it, so look
                # again.
                await asyncio.gather(*map(self._discover, self._targets_of(name)))
                has_looked = True
                continue
            if time.monotonic() > began + self._outage_s:
                raise EnvhostError("unavailable", f"no replica of {name} answers; nothing changed, so try again", 1)
            await asyncio.sleep(0.05)

    def _stand_in(self, backend: ReplicaBackend, call: Call) -> ReplicaBackend | None:
        """Return another version's backend that can run a call while `backend` has no replica."""
        up = [each for each in self.versions(backend.description.name) if each.replicas]
        up = [each for each in up if call.calls or not each.description.makes_calls]
        if type(call.request) is not wire.ResetRequest:
            needed = {backend.description.version, *([call.header.env_version] if call.header else ())}
            up = [each for each in up if all(map(each.description.understands, needed))]
        return up[-1] if up else None

    def _may_appear(self, name: str, known: bool) -> bool:
        lately = time.monotonic() - _FORGET_AFTER_S
        replicas = [replica for target in self._targets_of(name) for replica in target.replicas.values()]
        if any(replica.backend is None and replica.found_at > lately for replica in replicas):
            return True
        starting = self._started > lately
        unheard = [target for target in self._targets if target.last_backend is None]
        if known:
            return starting and any(target.name in (None, name) for target in unheard)
        return any(target.name == name or (starting and target.name is None) for target in unheard)

    def _targets_of(self, name: str) -> list[_Target]:
        return [each for each in self._targets if each.last_backend and each.last_backend.description.name == name]

    def _replicas(self) -> list[_Replica]:
        return [replica for target in self._targets for replica in target.replicas.values()]

    def _expected(self) -> set[ReplicaBackend]:
        backends = {replica.backend for replica in self._replicas()} | {target.last_backend for target in self._targets}
        return {backend for backend in backends if backend is not None}

    def _read_files(self) -> list[str]:
        """Return the targets in the files. Missing files and invalid lines are ignored."""
        lines = []
        for file in self._files:
            with contextlib.suppress(FileNotFoundError):
                lines += file.read_text(errors="replace").splitlines()
        return [line for line in lines if _TARGET.fullmatch(line.strip())]

    async def _follow_files(self) -> None:
        while True:
            await asyncio.sleep(_READ_EVERY_S)
            try:
                lines = self._read_files()
            except OSError:  # The process may briefly be out of file descriptors.
                continue
            for text in self._listed.keys() - set(lines):
                self._listed.pop(text).cancel()
            for text in set(lines) - self._listed.keys():
                target = self._listed[text] = _parse(text)
                target.watcher = asyncio.create_task(self._watch(target))
            self._targets = [*self._named, *self._listed.values()]

    async def _discover(self, target: _Target) -> None:
        for address in await _resolve(target.place):
            now = time.monotonic()
            replica = target.replicas.setdefault(address, _Replica(address, now, now))
            replica.listed_at = now
            replica.task = replica.task or asyncio.create_task(self._stay_connected(target, replica))

    async def _watch(self, target: _Target) -> None:
        while True:
            now = time.monotonic()
            await self._discover(target)
            for address, replica in list(target.replicas.items()):
                if replica.task and not replica.up and replica.listed_at < now - _FORGET_AFTER_S:
                    replica.task.cancel()
                    del target.replicas[address]
            await asyncio.sleep(_POLL_EVERY_S if target.replicas else 0.25)

    async def _stay_connected(self, target: _Target, replica: _Replica) -> None:
        while True:
            try:
                connection = await self._connect(replica.address, target.name)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            except ValueError as error:
                log.error("refusing the replica at %s: %s", target.place, error)
                await asyncio.sleep(_POLL_EVERY_S)
                continue
            description = connection.description
            new = ReplicaBackend(description, self._outage_s, self._stand_in)
            backend = self._backends.setdefault((description.name, description.version), new)
            replica.backend = target.last_backend = backend
            replica.up = True
            for (name, _), other in self._backends.items():
                if name == description.name and other is not backend:  # This runs after `use` has added the connection.
                    asyncio.get_running_loop().call_soon(other.forward_waiting)
            await backend.use(connection)
            replica.up = False
            await asyncio.sleep(0.05)

    async def _connect(self, address: Address, name: str | None) -> Connection:
        """Connect to a replica. Raise `ValueError` if it has another name or speaks an unknown protocol."""
        first, _, writer = await connect(address)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(writer.transport.abort)
            greeting = msgspec.json.decode(first, type=protocol.Greeting)
            if greeting.protocol not in (1, protocol.VERSION):
                raise ValueError(f"it speaks protocol {greeting.protocol}; upgrade the gateways and workers")
            description = Description.model_validate_json(bytes(greeting.environment) or first)
            if name not in (None, description.name) or not NAME.fullmatch(description.name):
                raise ValueError(f"it calls itself {description.name!r}")
            if configured := self._configured.get(description.name):
                description.step_deadline_s = configured.step_deadline_s or description.step_deadline_s
            if greeting.protocol == 1:
                return LegacyConnection(address, description, self._deadline_s, first)
            cleanup.pop_all()
            return ReplicaConnection(address, description, self._deadline_s, writer)


def not_served_error(name: str, version: str | None, served: Sequence[Backend], remedy: str) -> EnvhostError:
    if version is None:
        return EnvhostError("not_found", f"there is no environment {name!r}; GET /v1/envs lists them")
    versions = ", ".join(backend.description.version for backend in served) or "none"
    cause = f"the episode is on {name} {version}, which no replica serves (served: {versions})"
    return EnvhostError("version_gone", f"{cause}; {remedy}")


def _parse(text: str) -> _Target:
    match = _TARGET.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a replica's address: write HOST:PORT or unix:PATH, with NAME= if you like")
    return _Target(place=match[2], name=match[1])


async def _resolve(place: str) -> list[Address]:
    return [place.removeprefix("unix:")] if place.startswith("unix:") else [*await resolve(place)]


def _natural(version: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|[A-Za-z]+", version)]
