"""Runs scripts on a Redis or a Redis Cluster, and retries for a while if Redis is unreachable.

A script may therefore run twice. Every write is conditional, so the second run changes nothing.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Sequence
from typing import Any

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from envhost.errors import EnvhostError
from envhost_store.journal import layout

_REPLY_S = 10.0
_MAX_IDLE_CONNECTIONS = 16
FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.sha = hashlib.sha1(source.encode()).hexdigest()


class Connection:
    def __init__(self, url: str, patience_s: float) -> None:
        scheme, _, rest = url.partition("://")
        self.is_cluster = scheme.endswith("+cluster")
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "socket_timeout": None, "protocol": 2}
        if self.is_cluster:  # Serve the shards whose nodes are up, and keep the URL's name when addresses change.
            options |= {"require_full_coverage": False, "dynamic_startup_nodes": False}
        kind = RedisCluster if self.is_cluster else Redis
        self.redis: Any = kind.from_url(f"{scheme.removesuffix('+cluster')}://{rest}", **options)
        self._idle: list[AbstractConnection] = []
        self._patience_s = patience_s
        self._down_since: float | None = None
        self._last_failure = 0.0
        self.failures = 0
        """The number of failed attempts. While it is unchanged, no script has run twice."""

    async def run(self, script: Script, keys: Sequence[str | bytes], arguments: Sequence[str | bytes | int]) -> Any:
        """Run a script and return its result, or raise `unavailable`."""
        began, give_up = time.monotonic(), 0.0
        while True:
            try:
                try:
                    result = await self._send(("EVALSHA", script.sha, len(keys), *keys, *arguments))
                except exceptions.NoScriptError:
                    result = await self._send(("EVAL", script.source, len(keys), *keys, *arguments))
            except exceptions.OutOfMemoryError:
                message = "Redis is at its memory limit; close sessions, or wait for the archive to catch up"
                raise EnvhostError("unavailable", message, 2) from None
            except FAILURES as error:
                give_up = give_up or self._outage_start(began) + self._patience_s
                self._last_failure = time.monotonic()
                self.failures += 1
                if self._last_failure > give_up:
                    raise _unreachable(error) from error
                await asyncio.sleep(0.05)
            else:
                self._down_since = None
                return result

    def _outage_start(self, began: float) -> float:
        """Return when the current outage began, so that requests late in a long outage fail instead of queueing."""
        if self._down_since is None or began - self._last_failure > self._patience_s:
            self._down_since = began
        return self._down_since

    async def _send(self, command: tuple[Any, ...]) -> Any:
        async with asyncio.timeout(_REPLY_S):
            if self.is_cluster:
                return await self.redis.execute_command(*command)
            # Borrowing from redis-py's pool for each command costs more CPU, and that pool never shrinks.
            connection = self._idle.pop() if self._idle else self.redis.connection_pool.make_connection()
            try:  # redis-py disconnects after an error or a cancellation, so no reply is left for the next command.
                await self.redis.connection_pool.ensure_connection(connection)
                await connection.send_command(*command)
                return await connection.read_response()
            finally:
                if len(self._idle) < _MAX_IDLE_CONNECTIONS:
                    self._idle.append(connection)
                else:
                    await connection.disconnect(nowait=True)

    async def answers(self) -> bool:
        """Return whether Redis responds. On a Cluster, check every shard, because a ping may reach only one node."""
        try:
            async with asyncio.timeout(2):
                for shard in layout.SHARDS if self.is_cluster else ():
                    await self.redis.execute_command("ZCARD", layout.outbox_key(shard))
                return bool(await self.redis.ping())
        except FAILURES:
            return False

    async def describe_nodes(self) -> list[dict[str, Any]]:
        """Return each primary's `INFO` fields and durability settings, as far as the server allows reading them."""
        if not self.is_cluster:
            return [await self._describe()]
        await self.redis.initialize()
        return await asyncio.gather(*(self._describe(target_nodes=node) for node in self.redis.get_primaries()))

    async def _describe(self, **target: Any) -> dict[str, Any]:
        """Describe one node. Most managed services forbid `CONFIG`, so it is used only for `appendfsync`.

        `INFO` may be forbidden too.
        """
        node: dict[str, Any] = {}
        with contextlib.suppress(exceptions.ResponseError):
            node |= await self.redis.info(**target)
            node |= await self.redis.config_get("appendfsync", **target)
        if "aof_enabled" in node:
            node["appendonly"] = "yes" if node["aof_enabled"] else "no"
        if "maxmemory_policy" in node:
            node["maxmemory-policy"] = node["maxmemory_policy"]
        return node

    async def close(self) -> None:
        for connection in self._idle:
            await connection.disconnect(nowait=True)
        await self.redis.aclose()


def _unreachable(error: Exception) -> EnvhostError:
    cause = str(error) if isinstance(error, exceptions.ResponseError) else type(error).__name__
    remedy = "a write may or may not have been stored, so send it again with the same step number or request id"
    return EnvhostError("unavailable", f"Redis does not answer ({cause}); {remedy}", 1)
