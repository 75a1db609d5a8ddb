"""API keys. Only a digest of each is stored; a key has 192 random bits, so a plain SHA-256 is enough."""

import hashlib
import secrets
from typing import Annotated

from msgspec import Meta, Struct

REFRESH_S = 0.5
"""How often a gateway looks for revocations."""


class KeyRequest(Struct, forbid_unknown_fields=True, kw_only=True):
    """A quota that is null is no limit."""

    name: Annotated[str, Meta(min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")]
    admin: bool = False
    max_sessions: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    max_steps_per_s: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    max_queued_grades: Annotated[int, Meta(ge=0, le=10**9)] | None = None


class Key(KeyRequest, kw_only=True):
    """`key_id` is public, and is the owner of all that the key makes."""

    key_id: str
    created_at: float
    revoked_at: float | None = None


def new_secret(key_id: str) -> str:
    return f"eh_{key_id}_{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
