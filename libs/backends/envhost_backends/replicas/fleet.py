"""Finds the replicas behind a list of targets, keeps a link to each, and sorts them into pools by name and version.

A target is `HOST:PORT` or `unix:PATH`. Every address of HOST is a replica, and HOST is looked up again and again,
so scaling needs no restart. With `NAME=` in front, a replica that claims to be another environment is refused.
"""

import asyncio
import contextlib
import logging
import re
import socket
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from envhost.errors import EnvhostError
from envhost_backends.replicas.line import Address, Line
from envhost_backends.replicas.link import Hold
from envhost_backends.replicas.pool import Pool

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 2.0
_FORGET_AFTER_S = 30.0
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass
class _Replica:
    address: Address
    found_at: float
    listed_at: float
    pool: Pool | None = None
    up: bool = False
    task: asyncio.Task[None] | None = None


@dataclass
class _Target:
    place: str
    name: str | None
    replicas: dict[Address, _Replica] = field(default_factory=dict)
    last_pool: Pool | None = None


class Fleet:
    def __init__(
        self, targets: Sequence[str], deadline_s: float = 30.0, outage_s: float = 10.0, hold: Hold = lambda _: False
    ) -> None:
        """A call gets `deadline_s` to run, and waits up to `outage_s` for a replica to come back."""
        self._targets = [_parse(text) for text in targets]
        self._deadline_s = deadline_s
        self._outage_s = outage_s
        self._hold = hold
        self._pools: dict[tuple[str, str], Pool] = {}
        self._started = time.monotonic()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator["Fleet"]:
        watchers = [asyncio.create_task(self._watch(target)) for target in self._targets]
        try:
            yield self
        finally:
            tasks = [*watchers, *(replica.task for replica in self._replicas() if replica.task)]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for pool in self._pools.values():
                pool.close()

    def names(self) -> list[str]:
        """The environments that are served, or are expected back."""
        return sorted({pool.description.name for pool in self._expected()})

    def versions(self, name: str) -> list[Pool]:
        """An environment's pools. The last takes new episodes: it is the highest version that is up."""
        pools = [pool for (known, _), pool in self._pools.items() if known == name]
        if len(pools) == 1 and pools[0].links:  # Every reset asks, and this is nearly always so.
            return pools
        pools = [pool for pool in self._expected() if pool.description.name == name]
        return sorted(pools, key=lambda pool: (bool(pool.links), _natural(pool.description.version)))

    def silent(self) -> list[str]:
        """The targets at which nothing answers, by the environment's name if it is known."""
        return [
            target.name or (target.last_pool.description.name if target.last_pool else target.place)
            for target in self._targets
            if not any(replica.up for replica in target.replicas.values())
        ]

    def serving(self, name: str, version: str) -> Pool | None:
        """The pool of that version if it has a link now. This is the quick look-up on a step's path."""
        pool = self._pools.get((name, version))
        return pool if pool is not None and pool.links else None

    async def pool(self, name: str, version: str | None = None) -> Pool:
        """The pool of that version, or of the newest, waiting a while for a replica that may yet be it."""
        give_up = time.monotonic() + self._outage_s
        has_looked = False
        while True:
            pools = self.versions(name)
            matching = [pool for pool in pools if version in (None, pool.description.version)]
            if matching and matching[-1].links:
                return matching[-1]
            if not matching and not self._may_appear(name, known=bool(pools)):
                if version is None or has_looked:
                    raise self._absent(name, version, pools)
                # Another gateway may have found a replica of that version, and begun an episode on it, a moment ago.
                await asyncio.gather(*map(self._look, self._targets_of(name)))
                has_looked = True
                continue
            if time.monotonic() > give_up:
                raise EnvhostError("unavailable", f"no replica of {name} answers; nothing changed, so try again", 1)
            await asyncio.sleep(0.05)

    def _may_appear(self, name: str, known: bool) -> bool:
        lately = time.monotonic() - _FORGET_AFTER_S
        replicas = [replica for target in self._targets_of(name) for replica in target.replicas.values()]
        if any(replica.pool is None and replica.found_at > lately for replica in replicas):
            return True
        starting = self._started > lately
        unheard = [target for target in self._targets if target.last_pool is None]
        if known:
            return starting and any(target.name in (None, name) for target in unheard)
        return any(target.name == name or (starting and target.name is None) for target in unheard)

    def _absent(self, name: str, version: str | None, pools: list[Pool]) -> EnvhostError:
        if version is None:
            return EnvhostError("not_found", f"there is no environment {name!r}; GET /v1/envs lists them")
        served = ", ".join(pool.description.version for pool in pools) or "none"
        return EnvhostError(
            "version_gone",
            f"the episode is on {name} {version}, which no replica serves (served: {served}); "
            "start a replica of that version, or reset",
        )

    def _targets_of(self, name: str) -> list[_Target]:
        return [each for each in self._targets if each.last_pool and each.last_pool.description.name == name]

    def _replicas(self) -> list[_Replica]:
        return [replica for target in self._targets for replica in target.replicas.values()]

    def _expected(self) -> set[Pool]:
        pools = {replica.pool for replica in self._replicas()} | {target.last_pool for target in self._targets}
        return {pool for pool in pools if pool is not None}

    async def _look(self, target: _Target) -> None:
        for address in await _resolve(target.place):
            now = time.monotonic()
            replica = target.replicas.setdefault(address, _Replica(address, now, now))
            replica.listed_at = now
            replica.task = replica.task or asyncio.create_task(self._keep_linked(target, replica))

    async def _watch(self, target: _Target) -> None:
        while True:
            now = time.monotonic()
            await self._look(target)
            for address, replica in list(target.replicas.items()):
                if replica.task and not replica.up and replica.listed_at < now - _FORGET_AFTER_S:
                    replica.task.cancel()
                    del target.replicas[address]
            for pool in self._pools.values():
                pool.close_idle_lines()
            await asyncio.sleep(_LOOK_EVERY_S if target.replicas else 0.25)

    async def _keep_linked(self, target: _Target, replica: _Replica) -> None:
        while True:
            try:
                line = await Line.open(replica.address)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            name, version = line.description.name, line.description.version
            if target.name not in (None, name) or not _NAME.fullmatch(name):
                log.error("refusing the replica at %s, which calls itself %r", target.place, name)
                line.close()
                await asyncio.sleep(_LOOK_EVERY_S)
                continue
            pool = self._pools.setdefault((name, version), Pool(line.description, self._deadline_s, self._outage_s))
            link = pool.adopt(line, self._hold)
            replica.pool = target.last_pool = pool
            replica.up = True
            while not (await asyncio.wait([link.closed], timeout=_LOOK_EVERY_S))[0]:
                link.ping()
            replica.up = False


def _parse(text: str) -> _Target:
    match = re.fullmatch(rf"(?:({_NAME.pattern})=)?(unix:.+|[^=\s]+:\d+)", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a replica's address: write HOST:PORT or unix:PATH, with NAME= if you like")
    return _Target(place=match[2], name=match[1])


async def _resolve(place: str) -> list[Address]:
    if place.startswith("unix:"):
        return [place.removeprefix("unix:")]
    host, _, port = place.rpartition(":")
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)
    except OSError:
        return []
    family = socket.AF_INET if any(entry[0] == socket.AF_INET for entry in found) else socket.AF_INET6
    return [(str(entry[4][0]), int(port)) for entry in found if entry[0] == family]


def _natural(version: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|[A-Za-z]+", version)]
