"""Looks up keys by their secrets. Known keys are cached in memory, so steps still work while the database is down."""

import asyncio
import base64
import contextlib
import re

from envhost.errors import EnvhostError
from envhost_gateway.access.quotas import KeyHolder
from envhost_store.archive import AsyncArchive
from envhost_store.journal.quotas import Quotas
from envhost_store.keys import REFRESH_S, digest_of

_SECRET = re.compile(r"eh_[0-9a-f]{12}_[0-9a-f]{48}")
_HOW = "send one as a bearer token or as the password in the URL; `envhost keys create NAME` makes one"


class Keyring:
    def __init__(self, archive: AsyncArchive, quotas: Quotas) -> None:
        self._archive = archive
        self._quotas = quotas
        self._holders: dict[str, KeyHolder] = {}

    async def holder(self, authorization: str | None) -> KeyHolder:
        """Return the caller whose key is in this `Authorization` header, or raise `unauthenticated`."""
        if not authorization:
            raise EnvhostError("unauthenticated", f"this service needs a key: {_HOW}")
        secret = _secret_in(authorization)
        digest = digest_of(secret)
        if digest not in self._holders:
            key = await self._archive.run(lambda sql: sql.keys.usable(digest)) if _SECRET.fullmatch(secret) else None
            if key is None:
                raise EnvhostError("unauthenticated", f"the key is unknown or has been revoked: {_HOW}")
            self._holders.setdefault(digest, KeyHolder(key, self._quotas, self._archive))
        return self._holders[digest]

    async def keep_fresh(self) -> None:
        """Periodically drop revoked keys from the cache, and report each key's step count to Redis."""
        while True:
            await asyncio.sleep(REFRESH_S)
            with contextlib.suppress(EnvhostError):
                await self.drop_revoked()
            with contextlib.suppress(EnvhostError):
                await self._report_steps()

    async def drop_revoked(self) -> None:
        """Drop the keys that were revoked or have a new secret. A run's key gets a new secret for each attempt."""
        if held := set(self._holders):
            for digest in held - await self._archive.run(lambda sql: sql.keys.still_usable(held)):
                if holder := self._holders.pop(digest, None):
                    holder.revoked = True

    async def _report_steps(self) -> None:
        for holder in [each for each in self._holders.values() if each.steps_unreported]:
            count, holder.steps_unreported = holder.steps_unreported, 0
            await self._quotas.report_steps(holder.owner, count)


def _secret_in(authorization: str) -> str:
    """Return the secret in a Bearer or Basic header, or an empty string if there is none."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip() if scheme.lower() == "bearer" else ""
    try:
        user, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return ""
    return password or user
