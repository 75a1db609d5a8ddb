"""Finds the backend for an environment, among our own replicas and the registered foreign servers.

If a replica and a foreign server have the same name, the replica is used.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from envhost.errors import EnvhostError
from envhost_backends.interface import Backend
from envhost_backends.proxy.backend import ProxyBackend
from envhost_backends.proxy.folders import READY, read_states
from envhost_backends.proxy.mailbox import Route
from envhost_backends.proxy.overrides import with_overrides
from envhost_backends.proxy.registry import Registration, Registry
from envhost_backends.replicas.discovery import Replicas, not_served_error
from envhost_store.graders import REPLAY
from envhost_store.journal import Journal
from envhost_store.records import Episode
from envhost_store.settings import StoreSettings


class Catalog:
    def __init__(self, settings: StoreSettings, journal: Journal, run: Route) -> None:
        """`run` sends a request for a foreign server to the gateway that can reach that server."""
        self.replicas = Replicas(
            settings.replica_targets, settings.step_deadline_s, settings.outage_patience_s, settings.toml
        )
        self.registry = Registry(journal)
        self.proxies: dict[str, ProxyBackend] = {}
        self.folders = read_states(settings.folders)
        self._settings = settings
        self._run = run
        self._refreshing = asyncio.Lock()

    def names(self) -> list[str]:
        return sorted({*self.replicas.names(), *self.proxies})

    def versions(self, name: str) -> list[Backend]:
        """Return an environment's backends, whether or not they are up. New episodes go to the last one."""
        return [self.proxies[name]] if name in self.proxies else [*self.replicas.versions(name)]

    def serving(self, name: str, version: str) -> Backend | None:
        """Return the backend for that version if it is up now, and otherwise None."""
        up = (each for each in self.versions(name) if each.replicas and each.description.version == version)
        return next(up, None)

    async def find(self, name: str, version: str | None = None, *, exact: bool = False) -> Backend:
        """Return the backend for that version, or the newest one. Wait briefly for replicas that are still starting.

        Unless `exact` is set, a compatible later version is used while no replica of the requested version is up.
        """
        if not self._proxy(name, version) and not self.replicas.claims(name):
            await self.refresh()
            await self._wait_for_folder(name)
        if proxy := self._proxy(name, version):
            return proxy
        if name in self.proxies:
            raise not_served_error(name, version, self.versions(name), "add a server of that version again, or reset")
        return await self.replicas.find(name, version, exact=exact)

    async def for_grading(self, episode: Episode, grader: str) -> Backend:
        """Return the backend that runs a grader on an episode. `episode` only needs to contain its last step."""
        if grader == REPLAY.name:
            return await self.find(episode.header.env, episode.header.env_version, exact=True)
        return await self.find(episode.header.env, episode.steps[-1].env_version)

    async def refresh(self) -> None:
        """Reload the registry of foreign servers."""
        async with self._refreshing:
            proxies, folders = {}, read_states(self._settings.folders)
            for name, registration in (await self.registry.all()).items():
                is_served = not registration.source.folder or folders.get(name) == READY
                if is_served and registration.description and not self.replicas.claims(name):
                    known, registration = self.proxies.get(name), with_overrides(registration, self._settings.toml)
                    proxies[name] = (
                        known if known and known.adopt(registration) else ProxyBackend(registration, self._run)
                    )
            for removed in set(self.proxies.values()) - set(proxies.values()):
                removed.is_up = False
            self.proxies, self.folders = proxies, folders

    async def record_replay(self, registration: Registration, update: Callable[[Registration], Registration]) -> None:
        """Apply `update` to a registration to record a replay's result. Nothing is written if nothing changes."""
        if update(registration) != registration:
            await self.registry.update(registration, update)
            await self.refresh()

    async def starting(self) -> list[str]:
        """Return the names of the folders that are still being installed or imported."""
        if any(each.stage == "starting" for each in self.folders.values()):
            with contextlib.suppress(EnvhostError):
                await self.refresh()
        return sorted(name for name, each in self.folders.items() if each.stage == "starting")

    async def _wait_for_folder(self, name: str) -> None:
        """If `name` is a folder that is not ready, wait for it. Raise an error if it fails or the wait times out."""
        give_up = time.monotonic() + self._settings.outage_patience_s
        while name not in self.proxies and (state := self.folders.get(name, READY)) != READY:
            if state.stage == "failed" or time.monotonic() > give_up:
                raise state.refusal(name)
            await asyncio.sleep(0.2)
            if read_states(self._settings.folders) != self.folders:
                await self.refresh()

    def _proxy(self, name: str, version: str | None) -> ProxyBackend | None:
        proxy = self.proxies.get(name)
        return proxy if proxy and version in (None, proxy.description.version) else None
