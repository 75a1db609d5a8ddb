"""OpenEnv's routes that list splits and tasks.

They list every row of a task with a data set, and the first `SEEDS_LISTED` seeds of any other task. Each entry can be
passed to a reset unchanged. If a hosted OpenEnv server has these routes, the request is forwarded to it.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from envhost import parsing
from envhost.description import Description, nth_scenario
from envhost.environment import SPLITS, Split
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend
from envhost_gateway import limits
from envhost_gateway.transports.openenv.about import described, newest_backend
from envhost_gateway.transports.web import body_of, gateway_of, reply

router = APIRouter()
SEEDS_LISTED = 1000
MAX_ENTRIES = 100_000


class _Query(msgspec.Struct):
    split: Split
    index: int | None = None
    start: int | None = None
    stop: int | None = None


_queries = msgspec.json.Decoder(_Query)


def _sizes(description: Description, split: Split) -> list[int]:
    return [SEEDS_LISTED if (rows := task.rows_in(split)) is None else rows for task in description.tasks]


def _entry(description: Description, split: Split, sizes: list[int], index: int) -> dict[str, Any]:
    task, seed = nth_scenario(sizes, index)
    return {"task": description.tasks[task].id, "split": split, "seed": seed}


def _splits(description: Description) -> list[dict[str, str]]:
    empty = [split for split in SPLITS if description.tasks and not any(_sizes(description, split))]
    return [{"name": split, "type": split} for split in SPLITS if split not in empty]


def _num_tasks(description: Description, query: _Query) -> dict[str, Any]:
    return {"num_tasks": sum(_sizes(description, query.split))}


def _task_range(description: Description, query: _Query) -> dict[str, Any]:
    sizes = _sizes(description, query.split)
    indexes = range(sum(sizes))[query.start : query.stop]
    if len(indexes) > max(MAX_ENTRIES, len(sizes) * SEEDS_LISTED):
        advice = f"use task_range to list at most {MAX_ENTRIES:,} at a time"
        raise EnvhostError("too_large", f"the list would have {len(indexes):,} tasks; {advice}")
    return {
        "tasks": [_entry(description, query.split, sizes, index) for index in indexes],
        "env_name": description.name,
    }


def _task(description: Description, query: _Query) -> dict[str, Any]:
    count = sum(sizes := _sizes(description, query.split))
    if query.index is None or not 0 <= query.index < count:
        raise EnvhostError("unreadable", f"index: expected a number from 0 to {count - 1}")
    return {"task": _entry(description, query.split, sizes, query.index)}


async def _backend(request: Request, env: str, name: str) -> Backend:
    if name != env:
        raise EnvhostError("not_found", f"this address serves {env!r}, not {name[:100]!r}")
    return await newest_backend(request, env)


@router.get("/list_environments")
async def list_environments(request: Request, env: str) -> Response:
    """List the environment's name.

    Returns a list that contains only this environment's name.
    """
    return reply([(await described(request, env)).name])


@router.get("/{name}/splits")
async def splits(request: Request, env: str, name: str) -> Response:
    """List the splits.

    Returns the splits that have at least one entry. `name` must be the environment's name.
    """
    backend = await _backend(request, env, name)
    own = await gateway_of(request).core.counted(backend.task_route("splits", None))
    return reply(_splits(backend.description) if own is None else own)


def _add_route(route: str, listed: Callable[[Description, _Query], dict[str, Any]]) -> None:
    @router.post(f"/{{name}}/{route}")
    async def answer(request: Request, env: str, name: str) -> Response:
        """Count or list a split's tasks.

        The body has `split`. `num_tasks` counts the entries, `tasks` and `task_range` list them from `start` to `stop`,
        and `task` returns the one at `index`. Each entry can be passed to a reset.
        """
        backend, body = await _backend(request, env, name), await body_of(request) or b"{}"
        query = parsing.read_object(body, "body", limits.OPTIONS_BYTES)
        own = await gateway_of(request).core.counted(backend.task_route(route, query))
        if own is None:
            return reply(listed(backend.description, parsing.read(_queries, body)))
        return reply(own | {"env_name": env} if isinstance(own, dict) and "env_name" in own else own)


for _route, _listed in {
    "num_tasks": _num_tasks,
    "tasks": _task_range,
    "task_range": _task_range,
    "task": _task,
}.items():
    _add_route(_route, _listed)
