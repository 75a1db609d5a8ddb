"""Authorises proxied calls. During a call, it keeps the session alive and reserves memory for the request."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping

from envhost.config import FILE_NAME, ModelConfig
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.expiry import KeepAlive
from envhost_gateway.episodes.types import SessionRef
from envhost_gateway.model_proxy.exchange import Exchange
from envhost_gateway.model_proxy.request import ChatRequest
from envhost_gateway.model_proxy.upstream import Upstream
from envhost_store.records import Header


class ModelProxy:
    def __init__(self, core: Core, roles: Mapping[str, ModelConfig]) -> None:
        self._core = core
        self._roles = roles
        self._upstreams: dict[str, Upstream] = {}
        self._held_bytes = Counter[str]()
        """The total size of each owner's requests that are in progress."""

    async def admit(self, ref: SessionRef, role: str) -> tuple[Header, Upstream]:
        """Check that the caller may use this role in this session. Return the episode's header and the server."""
        ref.caller.check_may_use_proxy()
        header = (await self._core.counted(self._core.session_cache.load(ref))).header
        config = self._roles.get(role)
        if not (config and config.proxy):
            remedy = f"in {FILE_NAME}, its table under [models] needs proxy = true"
            raise EnvhostError("forbidden", f"no role {role[:100]!r} is open to agents; {remedy}")
        if config.envs is not None and header.env not in config.envs:
            raise EnvhostError("forbidden", f"the role {role!r} is not open to {header.env}; add it to the role's envs")
        if role not in self._upstreams:
            self._upstreams[role] = Upstream(role, config, self._core.models.server(role))
        return header, self._upstreams[role]

    @contextlib.asynccontextmanager
    async def call(self, ref: SessionRef, role: str, read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[Exchange]:
        """Authorise a call, read its body with `read`, and yield its `Exchange`. The call counts as one step."""
        header, upstream = await self.admit(ref, role)
        await ref.caller.admit_step()
        keeping = KeepAlive(self._core.journal, ref.name, self._core.session_idle_s).start()
        try:
            body = await read()
            with self._holding(ref.caller.owner, max(len(body), limits.PROXIED_MIN_BYTES)):
                yield Exchange(self._core, header, upstream, ChatRequest(body, upstream.config))
        finally:
            keeping.cancel()

    @contextlib.contextmanager
    def _holding(self, owner: str, size: int) -> Iterator[None]:
        """Reserve memory for a request. One owner may use at most 8/9 of the total, so that others are not locked out.

        A call can last for minutes, so calls have this separate limit and do not count against `max_operations`.
        """
        most = limits.PROXIED_BYTES_AT_ONCE
        if self._held_bytes.total() + size > most or self._held_bytes[owner] + size > most * 8 // 9:
            raise limits.overloaded("model calls in progress")
        self._held_bytes[owner] += size
        try:
            yield
        finally:
            self._held_bytes -= {owner: size}
