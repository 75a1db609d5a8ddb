"""Registers a foreign environment. It is served only after its server has responded like an OpenEnv server."""

import asyncio
import re
import secrets
import time
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace
from pydantic import ValidationError

from envhost.config import Completion, problems_in
from envhost.errors import EnvhostError
from envhost_backends.proxy import probe
from envhost_backends.proxy.containers import NO_LAUNCHER
from envhost_backends.proxy.overrides import with_overrides
from envhost_backends.proxy.registry import Registration, Source
from envhost_backends.proxy.router import SessionRouter
from envhost_backends.proxy.upstream import Disconnected
from envhost_backends.replicas.discovery import NAME

_LAUNCHER_START_S = 30.0
_START_S = 180.0
_ADD_S = 900.0


async def add(router: SessionRouter, name: str, source: Source) -> None:
    """Examine and register a server. Adding the same name and source again changes nothing."""
    router.start()
    backends = router.backends
    registration = Registration(name=name, token=secrets.token_hex(6), source=_checked(name, source))
    await backends.refresh()
    known = backends.proxies.get(name)
    if known and known.registration.source == with_overrides(registration, router.settings.toml).source:
        return
    if source.image and name not in backends.names():
        await _require_launcher(router)
    is_taken = name in backends.names() or name in backends.folders or backends.replicas.claims(name)
    if is_taken or not await backends.registry.put(registration):
        raise EnvhostError("conflict", f"there is already an environment {name!r}; remove it, or use another name")
    try:
        fields = await _examine(router, registration)
    except BaseException:
        await backends.registry.remove(registration)
        raise
    if not await backends.registry.change(registration, **fields):
        raise EnvhostError("conflict", f"another request added or removed {name!r} meanwhile")
    await backends.refresh()


def _checked(name: str, source: Source) -> Source:
    if not NAME.fullmatch(name):
        raise EnvhostError("invalid", "name: use 1 to 64 letters, digits and any of _ . - with a letter or digit first")
    if source.folder is not None:
        raise EnvhostError("invalid", "folder: only `envhost up --env` or a `source` in envhost.toml can name a folder")
    try:
        Completion.model_validate({field: getattr(source, field) for field in Completion.model_fields})
    except ValidationError as error:
        raise EnvhostError("invalid", problems_in(error)) from None
    if (source.url is None) == (source.image is None):
        raise EnvhostError("invalid", "url: give either a url or an image")
    if source.url is None:
        return source
    for field in ("port", "containers", "memory_mb", "variables"):
        if getattr(source, field) != getattr(Source(), field):
            raise EnvhostError("invalid", f"{field}: this field applies only to an image; leave it out")
    urls = list(dict.fromkeys(map(_base_url, source.urls)))
    return replace(source, url=urls if len(urls) > 1 else urls[0])


def _base_url(text: str) -> str:
    """Validate and normalise a server's base URL. A WebSocket URL, such as ws://HOST:8000/ws, is accepted too."""
    try:
        parts = urlsplit(text)
        scheme = {"http": "http", "https": "https", "ws": "http", "wss": "https"}[parts.scheme]
        usable = parts.hostname and parts.port != 0 and not (parts.query or parts.fragment or re.search(r"\s", text))
    except (KeyError, ValueError):
        usable = False
    if not usable:
        raise EnvhostError("invalid", "url: expected the server's base URL, such as http://HOST:8000, with no query")
    path = parts.path.rstrip("/")
    return f"{scheme}://{parts.netloc}{path.removesuffix('/ws') if parts.scheme.startswith('ws') else path}"


async def _require_launcher(router: SessionRouter) -> None:
    give_up = time.monotonic()
    if router.settings.launcher_flag:
        router.settings.launcher_flag.touch()
        give_up += _LAUNCHER_START_S
    while (launcher_error := await router.containers.launcher_error()) == NO_LAUNCHER and time.monotonic() < give_up:
        await asyncio.sleep(0.1)
    if launcher_error:
        raise EnvhostError("invalid", f"image: {launcher_error}")


async def _examine(router: SessionRouter, registration: Registration) -> dict[str, Any]:
    urls = registration.source.urls
    field = "url" if urls else "image"
    try:
        async with asyncio.timeout(_ADD_S):
            if urls:
                return await probe.examine(registration, router.settings, urls, None)
            return await _examine_image(router, registration)
    except Disconnected as error:
        raise EnvhostError("invalid", f"{field}: no OpenEnv server answers: {error}") from None
    except TimeoutError:
        raise EnvhostError("invalid", f"{field}: the server did not answer in time") from None


async def _examine_image(router: SessionRouter, registration: Registration) -> dict[str, Any]:
    slot, container = next(iter(registration.slots().items()))
    await router.leases.take(slot)
    try:
        status = await router.slots.wait_for_container(registration, container)
        try:
            async with asyncio.timeout(_START_S):
                return await probe.examine(registration, router.settings, [status.url], status.image_id)
        except TimeoutError:
            raise Disconnected(
                f"it ran for {_START_S:g} s, and nothing answered on its port; is --port right?"
            ) from None
        except Disconnected:
            await asyncio.sleep(2)  # If the container has exited, give the launcher time to report the reason.
            await router.slots.wait_for_container(registration, container)
            raise
    finally:
        await router.leases.release(slot)
