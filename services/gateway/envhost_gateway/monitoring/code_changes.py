"""Warns when an environment's code has changed and its version has not."""

import asyncio
import contextlib
import logging

from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.replicas.discovery import Replicas
from envhost_store.archive.entries import Selection
from envhost_store.journal import layout
from envhost_store.queries.listing import Listing

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 0.5


async def warn_of_code_changes(replicas: Replicas, listing: Listing) -> None:
    """Periodically compare each version's code digest with the previous one, and log a warning if they differ.

    The first comparison uses the digest of the version's newest episode from before this gateway started.
    """
    digests: dict[tuple[str, str], str | None] = {}
    # Ids sort by creation time. Episodes after this id may already use the new code.
    started = layout.new_episode_id(0)
    while True:
        await asyncio.sleep(_LOOK_EVERY_S)
        for env in [backend.description for name in replicas.names() for backend in replicas.versions(name)]:
            key = env.name, env.version
            with contextlib.suppress(EnvhostError):  # If a store is down, the next pass tries again.
                earlier = digests[key] if key in digests else await _stored_digest(listing, env, started)
                digests[key] = env.code_digest
                if earlier and env.code_digest and earlier != env.code_digest:
                    log.warning(
                        "the code of %s has changed (%s to %s), and its version is still %s; "
                        "if any outcome differs now, raise the version",
                        *(env.name, earlier, env.code_digest, env.version),
                    )


async def _stored_digest(listing: Listing, env: Description, before: str) -> str | None:
    page = await listing.page(Selection(env=env.name, env_version=env.version, forks=False), before, 1)
    return page.episodes[0].code_digest if page.episodes else None
