"""The OpenEnv routes that describe an environment and audit its graders. They do not use a session."""

from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.interface import Backend
from envhost_gateway.transports.web import caller_of, gateway_of, reply

router = APIRouter()

_METADATA = {
    "type": "object",
    "additionalProperties": True,
    "description": "The reward's parts, and the session's ids.",
}
_STATE = {"episode_id": {"type": "string"}, "step_count": {"type": "integer", "minimum": 0}}
_DESCRIPTIONS = {
    "/state": ("get", "The episode's progress."),
    "/schema": ("get", "JSON Schemas of the action, the observation and the state."),
    "/metadata": ("get", "The environment's name, version and tasks."),
    "/health": ("get", "Whether the environment answers."),
    "/mcp": ("post", "JSON-RPC 2.0, with actions as tools."),
    "/info": ("get", "The name, version and status."),
    "/tasks": ("get", "The tasks."),
    "/debug": ("get", "The build, and each grader's result on an untouched task."),
    "/diagnostics": ("get", "Whether each grader in the manifest can be imported."),
    "/validate-graders": ("post", "Runs each grader."),
}


async def newest_backend(request: Request, env: str) -> Backend:
    """Return the backend that new episodes use, even if its replicas are down."""
    backends = gateway_of(request).backends
    return (backends.versions(env) or [await backends.find(env)])[-1]


async def described(request: Request, env: str) -> Description:
    return (await newest_backend(request, env)).description


def _schemas(description: Description) -> dict[str, Any]:
    def extended(name: str, fields: dict[str, Any]) -> dict[str, Any]:
        schema = description.schemas.get(name) or {"type": "object"}
        return schema | {"properties": fields | schema.get("properties", {})}

    observation = extended("observation", {"metadata": _METADATA})
    return {
        "action": extended("action", {}),
        "observation": observation,
        "reset_observation": observation,
        "state": extended("state", _STATE),
        "options": extended("options", {}),
    }


@router.get("/health")
async def health(request: Request, env: str) -> Response:
    """Check the environment.

    Returns 200 if the environment and Redis answer, and 503 otherwise.
    """
    gateway = gateway_of(request)
    if gateway.backends.serving(env, (await described(request, env)).version) is None:
        raise EnvhostError("unavailable", f"no answer from {env}", 1)
    if not await gateway.journal.connection.answers():
        raise EnvhostError("unavailable", "no answer from redis", 1)
    return reply({"status": "healthy"})


@router.get("/schema")
async def schema(request: Request, env: str) -> Response:
    """Read the schemas.

    Returns the JSON Schemas of the action, the observation, the state and the options.
    """
    return reply(_schemas(await described(request, env)))


@router.get("/metadata")
async def metadata(request: Request, env: str) -> Response:
    """Read the environment's metadata.

    Returns its name, description, version, README and tasks.
    """
    backend = await gateway_of(request).backends.find(env)
    return reply(
        {
            **backend.description.model_dump(include={"name", "description", "version"}),
            "readme_content": await backend.ask(wire.AuditRequest("readme"), caller_of(request).owner),
            "author": None,
            "documentation_url": None,
            "tasks": [{"id": task.id, "has_grader": task.has_grader} for task in backend.description.tasks],
        }
    )


@router.get("/info")
async def info(request: Request, env: str) -> Response:
    """Read the environment's status.

    Returns its name, version and status.
    """
    version = (await described(request, env)).version
    status = "healthy" if gateway_of(request).backends.serving(env, version) else "unhealthy"
    return reply({"name": env, "version": version, "status": status})


@router.get("/tasks")
async def tasks(request: Request, env: str) -> Response:
    """List the tasks.

    Returns the environment's tasks, and how many of them have a grader.
    """
    listed = [task.model_dump(mode="json") for task in (await described(request, env)).tasks]
    graded = sum(task["has_grader"] for task in listed)
    return reply({"tasks": listed, "total_tasks": len(listed), "tasks_with_graders": graded})


@router.get("/debug")
@router.get("/diagnostics")
@router.post("/validate-graders")
async def audit(request: Request, env: str) -> Response:
    """Audit the graders.

    `debug` returns the build and each grader's result on an untouched task. `diagnostics` reports whether each grader
    can be imported. `validate-graders` runs each grader and checks its output.
    """
    core, report = gateway_of(request).core, request.scope["route"].path.rpartition("/")[2]
    backend = await core.backends.find(env)
    return reply(await core.counted(backend.ask(wire.AuditRequest(report), caller_of(request).owner, isolated=True)))


@router.get("/openapi.json")
async def openapi(request: Request, env: str) -> Response:
    """Read the environment's OpenAPI document.

    OpenEnv's validator reads this document, so its paths have no prefix and its version is the protocol's.
    """
    description = await described(request, env)

    def operation(summary: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        request_body = {"requestBody": {"content": {"application/json": {"schema": body}}}} if body else {}
        return {"summary": summary, "responses": {"200": {"description": "JSON"}}, **request_body}

    action = {"$id": f"urn:envhost:{env}:action", **_schemas(description)["action"]}
    reset = {"task": {"type": "string"}, "split": {"type": "string"}, "seed": {"type": "integer", "minimum": 0}}
    paths = {
        "/reset": {"post": operation("Begin an episode. Other keys are options.", {"properties": reset})},
        "/step": {"post": operation("Take a step.", {"properties": {"action": action}})},
        **{path: {method: operation(summary)} for path, (method, summary) in _DESCRIPTIONS.items()},
    }
    about = {"title": env, "description": description.description, "version": "1.0.0"}
    root = quote(gateway_of(request).settings.root_path)
    servers = [{"url": root + request.scope["path"].removesuffix("/openapi.json")}]
    return reply({"openapi": "3.1.0", "info": about, "servers": servers, "paths": paths})
