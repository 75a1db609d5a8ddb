"""Steps of the watched environment, sent straight to a backend."""

import asyncio
import itertools
import uuid

from msgspec import Raw

from envhost import EnvhostError, wire
from envhost_store.records import Header

SEEDS = itertools.count()


def header_of(watch, owner="ann", **options):
    ids = {"episode_id": uuid.uuid4().hex, "owner": owner, "session_id": "s", "created_at": 0}
    spec = {
        "task": "watch",
        "split": "train",
        "seed": next(SEEDS),
        "options": Raw(wire.encode(watch.options | options)),
    }
    return Header(env="watched", env_version="1", **ids, **spec)


def step(backend, header, deadline_s=None, number=1, isolated=False, **action):
    """A task whose result is "stepped", or the code of the error."""
    key = Raw(wire.scenario_key(wire.encode(header.spec)))
    request = wire.StepRequest(key, wire.EMPTY, Raw(wire.encode(action)), number)

    async def outcome():
        try:
            await backend.ask(request, header.owner, header, deadline_s=deadline_s, isolated=isolated)
        except EnvhostError as error:
            return error.code
        return "stepped"

    return asyncio.create_task(outcome())
