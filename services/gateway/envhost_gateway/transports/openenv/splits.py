"""OpenEnv's split and task routes. Our splits are infinite, so these routes list the first seeds of each task.

Every entry can be passed to a reset as it is.
"""

from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from envhost.description import Description
from envhost.environment import SPLITS, Split
from envhost.errors import EnvhostError
from envhost_gateway.transports.openenv.about import described
from envhost_gateway.transports.web import read_body, reply

router = APIRouter()
SEEDS_LISTED = 1000


class _Query(msgspec.Struct):
    split: Split
    index: int | None = None
    start: int | None = None
    stop: int | None = None


async def _described(request: Request, env: str, name: str) -> Description:
    if name != env:
        raise EnvhostError("not_found", f"this address serves {env!r}, not {name[:100]!r}")
    return await described(request, env)


def _entry(description: Description, split: Split, index: int) -> dict[str, Any]:
    seed, task = divmod(index, len(description.tasks))
    return {"task": description.tasks[task].id, "split": split, "seed": seed}


@router.get("/list_environments")
async def list_environments(request: Request, env: str) -> Response:
    return reply([(await described(request, env)).name])


@router.get("/{name}/splits")
async def splits(request: Request, env: str, name: str) -> Response:
    await _described(request, env, name)
    return reply([{"name": split, "type": split} for split in SPLITS])


@router.post("/{name}/num_tasks")
async def num_tasks(request: Request, env: str, name: str) -> Response:
    await read_body(request, _Query)
    return reply({"num_tasks": len((await _described(request, env, name)).tasks) * SEEDS_LISTED})


@router.post("/{name}/tasks")
@router.post("/{name}/task_range")
async def task_range(request: Request, env: str, name: str) -> Response:
    description, query = await _described(request, env, name), await read_body(request, _Query)
    indexes = range(len(description.tasks) * SEEDS_LISTED)[query.start : query.stop]
    return reply({"tasks": [_entry(description, query.split, index) for index in indexes], "env_name": env})


@router.post("/{name}/task")
async def task(request: Request, env: str, name: str) -> Response:
    description, query = await _described(request, env, name), await read_body(request, _Query)
    count = len(description.tasks) * SEEDS_LISTED
    if query.index is None or not 0 <= query.index < count:
        raise EnvhostError("unreadable", f"index: expected a number from 0 to {count - 1}")
    return reply({"task": _entry(description, query.split, query.index)})
