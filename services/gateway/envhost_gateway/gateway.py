"""Creates the components of a gateway, and starts and stops their background tasks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from envhost.addresses import parse_targets
from envhost.calls.models import Models
from envhost.shell.sandboxes import Sandboxes
from envhost_backends.proxy.router import SessionRouter
from envhost_gateway import limits
from envhost_gateway.access.admission import Access
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.expiry import sweep_forever
from envhost_gateway.episodes.statistics import StatisticsReader
from envhost_gateway.model_proxy.proxy import ModelProxy
from envhost_gateway.monitoring.code_changes import warn_of_code_changes
from envhost_gateway.monitoring.monitor import Monitor
from envhost_gateway.settings import Settings
from envhost_store.archive import AsyncArchive
from envhost_store.health.checks import require_usable_stores
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.journal.quotas import Quotas
from envhost_store.queries.listing import Listing
from envhost_store.traces.standalone import StandaloneTraces


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.archive = AsyncArchive(settings.database)
        self.journal = Journal(settings.journal, settings.outage_patience_s, self.archive.read)
        history = History(self.journal, self.archive)
        self.listing = Listing(self.journal, self.archive)
        self.statistics = StatisticsReader(self.listing, history, self.archive)
        self.session_router = SessionRouter(settings, self.journal, history)
        self.backends = self.session_router.backends
        models, wake = Models(settings.toml.models), settings.sandbox_flag.touch if settings.sandbox_flag else None
        sandboxes = Sandboxes(parse_targets(settings.sandboxes), settings.toml.envs, settings.outage_patience_s, wake)
        stores = self.journal, history, StandaloneTraces(self.journal, self.archive, history)
        self.core = Core(*stores, self.backends, models, sandboxes, settings.max_operations, settings.session_idle_s)
        self.model_proxy = ModelProxy(self.core, settings.toml.models)
        self.quotas = Quotas(self.journal)
        self.access = Access(settings, self.archive, self.quotas)
        self.monitor = Monitor(self.core, self.archive, settings.redis)
        self.budget = limits.MemoryBudget()
        self.sockets = 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(require_usable_stores(self.settings, warn=True))
            stack.push_async_callback(self.journal.connection.close)
            stack.callback(self.archive.close)
            stack.push_async_callback(self.core.models.close)
            stack.push_async_callback(self.core.sandboxes.close)
            await stack.enter_async_context(self.backends.replicas.running())
            await stack.enter_async_context(self.session_router.running())
            stack.push_async_callback(self.monitor.close)
            stack.callback(asyncio.create_task(self.monitor.publish_forever()).cancel)
            stack.callback(asyncio.create_task(sweep_forever(self.journal, self.settings.session_idle_s)).cancel)
            stack.callback(asyncio.create_task(self.access.keyring.keep_fresh()).cancel)
            stack.callback(asyncio.create_task(warn_of_code_changes(self.backends.replicas, self.listing)).cancel)
            yield
