"""A fleet of our own replicas and the registered foreign environments. Where both have a name, ours wins."""

import asyncio

from envhost_backends.proxy.backend import ForeignPool
from envhost_backends.proxy.mailbox import Run
from envhost_backends.proxy.registry import Registry
from envhost_backends.replicas.fleet import Fleet
from envhost_backends.replicas.pool import Pool
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings


class MixedFleet(Fleet):
    """`silent` leaves foreign environments out: another's outage does not make this service unhealthy."""

    def __init__(self, settings: StoreSettings, journal: Journal, run: Run) -> None:
        super().__init__(
            settings.replica_targets, settings.step_deadline_s, settings.outage_patience_s, journal.appends.after
        )
        self.registry = Registry(journal)
        self.foreign: dict[str, ForeignPool] = {}
        self._run = run
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Read the registry again."""
        async with self._refreshing:
            pools = {}
            for name, registration in (await self.registry.all()).items():
                if registration.description and not self.is_ours(name):
                    known = self.foreign.get(name)
                    same = known and known.registration.token == registration.token
                    pools[name] = known if known and same else ForeignPool(registration, self._run)
                    pools[name].registration = registration
            for removed in set(self.foreign.values()) - set(pools.values()):
                removed.links = []
            self.foreign = pools

    def is_ours(self, name: str) -> bool:
        return bool(super().versions(name)) or any(target.name == name for target in self._targets)

    def names(self) -> list[str]:
        return sorted({*super().names(), *self.foreign})

    def versions(self, name: str) -> list[Pool]:
        return [self.foreign[name]] if name in self.foreign else super().versions(name)

    def serving(self, name: str, version: str) -> Pool | None:
        pool = self._pools.get((name, version)) or self._foreign(name, version)
        return pool if pool is not None and pool.links else None

    async def pool(self, name: str, version: str | None = None) -> Pool:
        if not self._foreign(name, version) and not self.is_ours(name):
            await self.refresh()
        if pool := self._foreign(name, version):
            return pool
        if name in self.foreign:
            raise self._absent(name, version, self.versions(name))
        return await super().pool(name, version)

    def _foreign(self, name: str, version: str | None) -> ForeignPool | None:
        pool = self.foreign.get(name)
        return pool if pool and version in (None, pool.description.version) else None
