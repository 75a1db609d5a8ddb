"""API keys. Only a digest of each is stored; a key has 192 random bits, so a plain SHA-256 is enough."""

import hashlib
import secrets
from typing import Annotated

from msgspec import Meta, Struct

REFRESH_S = 0.5
"""How often a gateway checks for revoked keys."""


class KeyRequest(Struct, forbid_unknown_fields=True, kw_only=True):
    """A new key. A quota that is null is unlimited."""

    name: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=128,
            pattern=r"^[^\x00-\x1f]*$",
            description="A name that tells people whose key this is.",
        ),
    ]
    admin: Annotated[bool, Meta(description="Whether the key is an admin's.")] = False
    max_sessions: Annotated[
        Annotated[int, Meta(ge=0, le=10**9)] | None,
        Meta(description="The maximum number of live sessions, including forks."),
    ] = None
    max_steps_per_s: Annotated[
        Annotated[float, Meta(gt=0, le=10**9)] | None, Meta(description="The maximum number of steps per second.")
    ] = None
    max_queued_grades: Annotated[
        Annotated[int, Meta(ge=0, le=10**9)] | None,
        Meta(description="The maximum number of grading jobs that are queued or running."),
    ] = None


class Key(KeyRequest, kw_only=True):
    """A stored key. `key_id` is public, and is recorded as the owner of everything that the key creates."""

    key_id: str
    created_at: float
    revoked_at: float | None = None


def new_secret(key_id: str) -> str:
    return f"eh_{key_id}_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
