"""Applies the six checks of `openenv validate --url` to an environment's OpenEnv routes, without that package."""

import asyncio
from typing import Any

import httpx

from envhost import AsyncClient
from envhost.client.address import find_address
from envhost.runs.report import Compliance

TIMEOUT_S = 10.0


async def check_compliance(client: AsyncClient, env: str) -> Compliance:
    direct = find_address(client.url, None).loopback
    async with httpx.AsyncClient(headers=client.headers, timeout=TIMEOUT_S, trust_env=not direct) as http:
        base = f"{client.url}/envs/{env}"
        requests = [http.get(f"{base}/{path}") for path in ("openapi.json", "health", "metadata", "schema")]
        replies = await asyncio.gather(*requests, http.post(f"{base}/mcp", json={}), return_exceptions=True)
    if any(isinstance(reply, BaseException) for reply in replies):
        return Compliance(status="unknown")
    openapi, health, metadata, schema, mcp = map(_note_mistake, replies)
    paths = _mapping(openapi.get("paths"))
    checks = {
        "openapi_version_available": isinstance(_mapping(openapi.get("info")).get("version"), str),
        "health_endpoint": health.get("status") == "healthy",
        "metadata_endpoint": all(isinstance(metadata.get(key), str) for key in ("name", "description")),
        "schema_endpoint": all(isinstance(schema.get(key), dict) for key in ("action", "observation", "state")),
        "mcp_endpoint": mcp.get("jsonrpc") == "2.0",
        "mode_endpoint_consistency": len({path in paths for path in ("/reset", "/step", "/state")}) == 1
        and bool(paths),
    }
    return Compliance(status="compliant" if all(checks.values()) else "not_compliant", checks=checks)


def _note_mistake(reply: Any) -> dict[str, Any]:
    try:
        return _mapping(reply.json()) if reply.status_code == 200 else {}
    except ValueError:
        return {}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
