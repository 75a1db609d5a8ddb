"""Makes creates, resets and forks idempotent. A receipt stores a request's digest and the episodes that it created."""

import hashlib
from collections.abc import Sequence

import msgspec

from envhost.errors import EnvhostError
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import StepResult
from envhost_store.records import FORMAT, Header, Receipt


def digest_of(*request: object) -> str:
    return hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()[:24]


def receipt_for(digest: str, step: int, headers: Sequence[Header]) -> Receipt:
    return Receipt(FORMAT, digest, step, [(header.session_id, header.episode_id) for header in headers])


async def first_reply(core: Core, receipt: Receipt, digest: str) -> list[StepResult]:
    """Return the request's original results. Raise `conflict` if its id was used with a different body."""
    if receipt.digest != digest:
        raise EnvhostError("conflict", "this request_id was already used with a different body; use a new id")
    return [await core.result_of(episode_id, receipt.step) for _, episode_id in receipt.episodes]
