"""`/v1/keys`, where an admin manages keys, and `/v1/me`, which identifies the caller."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.access.quotas import KeyHolder
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import admin_of, caller_of, gateway_of, read_body, reply
from envhost_store.keys import KeyRequest

router = APIRouter(prefix="/v1", tags=["keys"])


@router.get("/me", **documented())
async def me(request: Request) -> Response:
    """Identify the caller.

    Returns `{access, owner, admin, name}`. `access` is the service's access mode. `name` is the name of the caller's
    key, or null if no key is in use.
    """
    caller, access = caller_of(request), gateway_of(request).settings.access
    name = caller.key.name if isinstance(caller, KeyHolder) else None
    return reply({"access": access, "owner": caller.owner, "admin": caller.admin, "name": name})


@router.post("/keys", **documented(KeyRequest, status=201))
async def create_key(request: Request) -> Response:
    """Create a key.

    Returns the key's record. The secret is in the field `key`, and is never shown again. Only an admin may use this
    route.
    """
    admin_of(request)
    body = await read_body(request, KeyRequest)
    key, secret = await gateway_of(request).archive.run(lambda sql: sql.keys.create(body))
    return reply(msgspec.structs.asdict(key) | {"key": secret}, 201, {"Cache-Control": "no-store"})


@router.get("/keys", **documented())
async def list_keys(
    request: Request,
    revoked: Annotated[bool | None, Query(description="Selects only revoked keys, or only valid ones.")] = None,
    limit: Annotated[int | None, Query(ge=1, le=1000, description="Returns only this many of the newest keys.")] = None,
) -> Response:
    """List keys.

    Returns `{keys}`, oldest first. Each key's `usage` shows how much of each quota it is using. Only an admin may use
    this route.
    """
    admin_of(request)
    gateway = gateway_of(request)
    keys = await gateway.archive.run(
        lambda sql: [(key, sql.keys.queued_grades(key.key_id)) for key in sql.keys.all(revoked, limit)]
    )
    listed = []
    for key, grades in keys:
        sessions, steps = await gateway.quotas.sessions(key.key_id), await gateway.quotas.steps_per_s(key.key_id)
        usage = {"sessions": sessions, "steps_per_s": steps, "queued_grades": grades}
        listed.append(msgspec.structs.asdict(key) | {"usage": usage})
    return reply({"keys": listed})


@router.get("/keys/names", **documented())
async def key_names(request: Request) -> Response:
    """List the names of keys.

    Returns `{names}`, which maps each key's id to its name. This is quick even with thousands of keys. Only an admin
    may use this route.
    """
    admin_of(request)
    return reply({"names": await gateway_of(request).archive.run(lambda sql: sql.keys.names())})


@router.delete("/keys/{key_id}", **documented(status=204))
async def revoke_key(request: Request, key_id: Annotated[str, Path(description="The id of the key.")]) -> Response:
    """Revoke a key.

    The key's episodes stay in the archive, where admins can read them. Only an admin may use this route.
    """
    admin_of(request)
    gateway = gateway_of(request)
    if not (key_id.isalnum() and await gateway.archive.run(lambda sql: sql.keys.revoke(key_id))):
        raise EnvhostError("not_found", "no key has that id; GET /v1/keys lists them")
    await gateway.access.keyring.drop_revoked()
    return Response(status_code=204)
