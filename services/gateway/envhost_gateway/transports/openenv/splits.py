"""OpenEnv's split and task routes. They list each row of a data set, and the first seeds of any other task.

Every entry can be passed to a reset as it is.
"""

from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from envhost.description import Description, nth_scenario
from envhost.environment import SPLITS, Split
from envhost.errors import EnvhostError
from envhost_gateway.transports.openenv.about import described
from envhost_gateway.transports.web import read_body, reply

router = APIRouter()
SEEDS_LISTED = 1000
MOST_ENTRIES = 100_000


class _Query(msgspec.Struct):
    split: Split
    index: int | None = None
    start: int | None = None
    stop: int | None = None


async def _described(request: Request, env: str, name: str) -> Description:
    if name != env:
        raise EnvhostError("not_found", f"this address serves {env!r}, not {name[:100]!r}")
    return await described(request, env)


def _sizes(description: Description, split: Split) -> list[int]:
    return [SEEDS_LISTED if (rows := task.rows_in(split)) is None else rows for task in description.tasks]


def _entry(description: Description, split: Split, sizes: list[int], index: int) -> dict[str, Any]:
    task, seed = nth_scenario(sizes, index)
    return {"task": description.tasks[task].id, "split": split, "seed": seed}


@router.get("/list_environments")
async def list_environments(request: Request, env: str) -> Response:
    return reply([(await described(request, env)).name])


@router.get("/{name}/splits")
async def splits(request: Request, env: str, name: str) -> Response:
    description = await _described(request, env, name)
    empty = [split for split in SPLITS if description.tasks and not any(_sizes(description, split))]
    return reply([{"name": split, "type": split} for split in SPLITS if split not in empty])


@router.post("/{name}/num_tasks")
async def num_tasks(request: Request, env: str, name: str) -> Response:
    query = await read_body(request, _Query)
    return reply({"num_tasks": sum(_sizes(await _described(request, env, name), query.split))})


@router.post("/{name}/tasks")
@router.post("/{name}/task_range")
async def task_range(request: Request, env: str, name: str) -> Response:
    description, query = await _described(request, env, name), await read_body(request, _Query)
    sizes = _sizes(description, query.split)
    indexes = range(sum(sizes))[query.start : query.stop]
    if len(indexes) > max(MOST_ENTRIES, len(sizes) * SEEDS_LISTED):
        advice = f"ask task_range for at most {MOST_ENTRIES:,} at a time"
        raise EnvhostError("too_large", f"the list would have {len(indexes):,} tasks; {advice}")
    return reply({"tasks": [_entry(description, query.split, sizes, index) for index in indexes], "env_name": env})


@router.post("/{name}/task")
async def task(request: Request, env: str, name: str) -> Response:
    description, query = await _described(request, env, name), await read_body(request, _Query)
    count = sum(sizes := _sizes(description, query.split))
    if query.index is None or not 0 <= query.index < count:
        raise EnvhostError("unreadable", f"index: expected a number from 0 to {count - 1}")
    return reply({"task": _entry(description, query.split, sizes, query.index)})
