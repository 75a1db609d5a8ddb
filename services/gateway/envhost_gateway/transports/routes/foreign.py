"""`/v1/foreign`: lets an admin add, list and remove hosted OpenEnv servers."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from envhost.errors import EnvhostError
from envhost_backends.proxy import adding
from envhost_backends.proxy.backend import ProxyBackend
from envhost_backends.proxy.registry import Source
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import admin_of, gateway_of, read_body, reply

router = APIRouter(prefix="/v1/foreign", tags=["environments"])

EnvName = Annotated[str, Path(description="The name that the environment is hosted under.")]


@router.get("", **documented())
async def list_foreign(request: Request) -> Response:
    """List the hosted OpenEnv servers.

    Returns `{envs}`. Each entry has the server's source without its secrets, its status, what is known about its
    replays, and its warnings. Only an admin may use this route.
    """
    admin_of(request)
    gateway = gateway_of(request)
    await gateway.backends.refresh()
    containers = await gateway.session_router.containers.listed()
    return reply({"envs": [_entry(backend, containers) for _, backend in sorted(gateway.backends.proxies.items())]})


@router.put("/{name}", **documented(Source))
async def add_foreign(request: Request, name: EnvName) -> Response:
    """Host an OpenEnv server.

    Hosts a third-party OpenEnv server, by URL or by container image. The response is sent once the server has
    answered, which may take minutes for an image. Only an admin may use this route.
    """
    admin_of(request)
    gateway = gateway_of(request)
    await adding.add(gateway.session_router, name, await read_body(request, Source))
    if name not in gateway.backends.proxies:
        raise EnvhostError("conflict", f"another request removed {name!r} meanwhile")
    return reply(_entry(gateway.backends.proxies[name], await gateway.session_router.containers.listed()))


@router.delete("/{name}", **documented(status=204))
async def remove_foreign(request: Request, name: EnvName) -> Response:
    """Stop hosting an OpenEnv server.

    The server's episodes stay in the archive. Its live sessions can continue only if the same server is added again.
    Only an admin may use this route.
    """
    admin_of(request)
    backends = gateway_of(request).backends
    registration = (await backends.registry.all()).get(name)
    if registration is None:
        raise EnvhostError("not_found", f"no environment was added as {name[:100]!r}; `envhost envs list` shows them")
    if name in backends.folders and registration.source.folder:
        raise EnvhostError("conflict", f"`envhost up` serves {name} from a folder; restart it without that folder")
    await backends.registry.remove(registration)
    await backends.refresh()
    return Response(status_code=204)


def _entry(backend: ProxyBackend, containers: set[str]) -> dict[str, Any]:
    registration, source = backend.registration, backend.registration.source
    entry: dict[str, Any] = {
        "name": registration.name,
        "version": backend.description.version,
        "status": "up" if backend.replicas else "down",
    }
    shared = {"replays": registration.replays, "ignore": source.ignore, "warnings": backend.description.warnings}
    if urls := [re.sub(r"^(\w+://)[^/]*@", r"\1***@", url) for url in source.urls]:
        return entry | {"url": urls[0], "urls": urls} | shared
    entry |= {"folder": source.folder} if source.folder else {"image": source.image, "image_id": registration.image_id}
    pool = {
        "containers": source.containers,
        "running": len(containers & set(registration.slots().values())),
        "sessions_each": registration.slots_each,
        "variables": sorted(source.variables),
    }
    return entry | pool | shared
