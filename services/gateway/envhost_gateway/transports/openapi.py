"""Describes, in the OpenAPI document, the bodies that routes read with msgspec and FastAPI therefore cannot see."""

from typing import Any

import msgspec
from fastapi import FastAPI

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}


class Problem(msgspec.Struct):
    code: str
    message: str
    retry_after: float | msgspec.UnsetType = msgspec.UNSET


class Error(msgspec.Struct):
    error: Problem


def _content(kind: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _components.update(components)
    return {"content": {"application/json": {"schema": schema}}}


def documented(body: Any = None, result: Any = None, status: int = 200) -> dict[str, Any]:
    """Keyword arguments for a route's decorator."""
    responses: dict[int | str, Any] = {"default": {"description": "A refusal or a failure", **_content(Error)}}
    if result is not None:
        responses[status] = _content(result)
    extra = None if body is None else {"requestBody": _content(body)}
    return {"status_code": status, "responses": responses, "openapi_extra": extra}


def add_components(app: FastAPI) -> None:
    build = app.openapi

    def with_components() -> dict[str, Any]:
        document = build()
        document.setdefault("components", {}).setdefault("schemas", {}).update(_components)
        return document

    app.openapi = with_components  # type: ignore[method-assign]
