"""Watches the registry, and starts the session router once a foreign environment has been added."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.proxy.mailbox import RoutedRequest
from envhost_backends.proxy.registry import Source
from envhost_backends.settings import BackendSettings
from envhost_store.history import History
from envhost_store.journal import Journal

if TYPE_CHECKING:
    from envhost_backends.proxy.router import SessionRouter

_POLL_EVERY_S = 2.0


class ProxyManager:
    def __init__(self, settings: BackendSettings, journal: Journal, history: History) -> None:
        self.backends = Catalog(settings, journal, self._run)
        self._settings = settings
        self._journal = journal
        self._history = history
        self._router: SessionRouter | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watching.cancel()
            if self._router:
                await self._router.close()

    async def add(self, name: str, source: Source) -> None:
        from envhost_backends.proxy.adding import add

        await add(self._settings, self.backends, self._started(), name, source)

    async def _run(self, routed: RoutedRequest) -> wire.Answer:
        return await self._started().run(routed)

    def _started(self) -> "SessionRouter":
        if self._router is None:
            from envhost_backends.proxy.router import SessionRouter

            self._router = SessionRouter(self._settings, self._journal, self._history, self.backends)
        return self._router

    async def _watch(self) -> None:
        while True:
            with contextlib.suppress(EnvhostError):
                await self.backends.refresh()
            for backend in self.backends.proxies.values():
                self._started()
                if backend.registration.source.image and (flag := self._settings.launcher_flag):
                    flag.touch()
            await asyncio.sleep(_POLL_EVERY_S)
