"""Completes the OpenAPI document.

Routes read their bodies with msgspec, so FastAPI cannot see the bodies' schemas, and this module adds them. It also
uses the first line of a route's docstring as the route's summary, and the rest as its description.
"""

import functools
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI
from msgspec import Meta

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}


class Problem(msgspec.Struct):
    """Why a request was refused or failed."""

    code: Annotated[str, Meta(description="A stable name for the kind of error, such as `not_found`.")]
    message: Annotated[str, Meta(description="The cause, and usually a remedy. The wording may change.")]
    retry_after: Annotated[
        float | msgspec.UnsetType,
        Meta(description="How many seconds to wait before a retry. It is present with status 429 or 503."),
    ] = msgspec.UNSET


class Error(msgspec.Struct):
    """The body of an error response."""

    error: Annotated[Problem, Meta(description="The error.")]


def _content(kind: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    for name, component in components.items():
        if _components.setdefault(name, component) != component:
            raise TypeError(f"two classes in the OpenAPI document are named {name}; rename one of them")
    return {"content": {"application/json": {"schema": schema}}}


def documented(body: Any = None, result: Any = None, status: int = 200) -> dict[str, Any]:
    """Return the keyword arguments that make a route's decorator document its request body and its response."""
    responses: dict[int | str, Any] = {
        "default": {"description": "The request was refused, or it failed.", **_content(Error)}
    }
    if result is not None:
        responses[status] = _content(result)
    extra = None if body is None else {"requestBody": _content(body)}
    return {"status_code": status, "responses": responses, "openapi_extra": extra}


def add_components(app: FastAPI) -> None:
    build = app.openapi

    @functools.cache
    def with_components() -> dict[str, Any]:
        document = build()
        document.setdefault("components", {}).setdefault("schemas", {}).update(_components)
        for operation in (each for methods in document["paths"].values() for each in methods.values()):
            summary, _, operation["description"] = operation.get("description", "").partition("\n\n")
            operation["summary"] = summary.removesuffix(".")
        return document

    app.openapi = with_components  # type: ignore[method-assign]
