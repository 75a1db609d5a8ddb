"""Watches the registry. Until it has an entry, that is all that foreign environments cost: the rest is not loaded."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.proxy.mailbox import Errand
from envhost_backends.proxy.registry import Source
from envhost_backends.settings import BackendSettings
from envhost_store.history import History
from envhost_store.journal import Journal

if TYPE_CHECKING:
    from envhost_backends.proxy.router import Keeper

_LOOK_EVERY_S = 2.0


class Hosting:
    def __init__(self, settings: BackendSettings, journal: Journal, history: History) -> None:
        self.backends = Catalog(settings, journal, self._run)
        self._settings = settings
        self._journal = journal
        self._history = history
        self._keeper: Keeper | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watching.cancel()
            if self._keeper:
                await self._keeper.close()

    async def add(self, name: str, source: Source) -> None:
        from envhost_backends.proxy.adding import add

        await add(self._settings, self.backends, self._started(), name, source)

    async def _run(self, errand: Errand) -> wire.Answer:
        return await self._started().run(errand)

    def _started(self) -> "Keeper":
        if self._keeper is None:
            from envhost_backends.proxy.router import Keeper

            self._keeper = Keeper(self._settings, self._journal, self._history, self.backends)
        return self._keeper

    async def _watch(self) -> None:
        while True:
            with contextlib.suppress(EnvhostError):
                await self.backends.refresh()
            for backend in self.backends.proxies.values():
                self._started()
                if backend.registration.source.image and (flag := self._settings.launcher_flag):
                    flag.touch()
            await asyncio.sleep(_LOOK_EVERY_S)
