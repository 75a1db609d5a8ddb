"""Describes the gateway's routes from its OpenAPI document."""

import functools
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI

from docsite.tables import Schema, default_of, table, type_of
from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from envhost_gateway.transports.openapi import add_components
from envhost_gateway.transports.openenv import about, http, splits

Operation = dict[str, Any]

_FILTERS_ONLY = "POST /v1/scans"
"""A route whose parameters are exactly the filters that select episodes."""


@functools.cache
def document() -> dict[str, Any]:
    """Return the OpenAPI document of a gateway with the default settings. The gateway is never started."""
    app = create_app(Gateway(Settings.model_construct()))
    assert isinstance(app, FastAPI)
    return app.openapi()


@functools.cache
def native() -> dict[str, Operation]:
    """Return each native operation by its method and path, such as `GET /v1/envs`."""
    return _operations(document())


def openenv() -> dict[str, Operation]:
    """Return the OpenEnv operations, which the gateway's own document omits."""
    app = FastAPI()
    for router in (http.router, about.router, splits.router):
        app.include_router(router, prefix="/envs/{env}")
    add_components(app)
    return _operations(app.openapi())


def _operations(openapi: dict[str, Any]) -> dict[str, Operation]:
    paths = openapi["paths"].items()
    return {f"{method.upper()} {path}": each for path, methods in paths for method, each in methods.items()}


def tagged(tag: str) -> str:
    """Return a section for each native route that has this tag. Routes are ordered by resource, and then by depth."""
    parts = {route: route.split("/")[1:] for route, each in native().items() if tag in each["tags"]}
    resources = [each[:2] for each in parts.values()]
    found = sorted(parts, key=lambda route: (resources.index(parts[route][:2]), len(parts[route])))
    return "\n\n".join(part for route in found for part in _route(route, native()[route]))


def _route(route: str, operation: Operation) -> Iterator[str]:
    yield f"### {operation['summary']}\n\n`{route}`\n\n{operation['description']}"
    parameters, filters = operation.get("parameters", []), native()[_FILTERS_ONLY]["parameters"]
    if all(each in parameters for each in filters):
        parameters = [each for each in parameters if each not in filters]
        yield "This route takes the [episode filters](#episode-filters)."
    if parameters:
        yield _parameters(parameters)
    if "$ref" in (body := json_schema(operation.get("requestBody", {}))):
        yield _fields("Body field", resolve(body))
    status = next(each for each in operation["responses"] if each.startswith("2"))
    result = json_schema(operation["responses"][status])
    yield f"Response: {status} with {type_of(result)}." if "$ref" in result else f"Response: {status}."


def episode_filters() -> str:
    """Return a table of the parameters that select episodes."""
    return _parameters(native()[_FILTERS_ONLY]["parameters"])


def openenv_table() -> str:
    """Return a table of the OpenEnv routes. Routes that share a description share a row."""
    rows: dict[str, list[str]] = {}
    for route, each in openenv().items():
        rows.setdefault(f"{each['summary']}. {each['description']}", []).append(f"`{route.replace('/envs/{env}', '')}`")
    return table(["Route", "Description"], [(", ".join(routes), text) for text, routes in rows.items()])


def schemas() -> str:
    """Return a section for each named schema, except the request bodies that are shown with their routes."""
    bodies = [resolve(json_schema(each.get("requestBody", {}))) for each in native().values()]
    named = sorted(document()["components"]["schemas"].items())
    return "\n\n".join(
        f"### {name}\n\n{schema.get('description', '')}\n\n{_fields('Field', schema)}"
        for name, schema in named
        if schema not in bodies
    )


def json_schema(message: dict[str, Any]) -> Schema:
    """Return the schema of a request's or a response's JSON body. It is empty if there is none."""
    schema: Schema = message.get("content", {}).get("application/json", {}).get("schema", {})
    return schema


def resolve(schema: Schema) -> Schema:
    """Return the named schema that a `$ref` points to, or else the schema itself."""
    named: dict[str, Schema] = document()["components"]["schemas"]
    return named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _parameters(parameters: list[dict[str, Any]]) -> str:
    rows = [
        (
            f"`{each['name']}`",
            type_of(each["schema"]),
            default_of(each["schema"], each["required"]),
            each["description"],
        )
        for each in parameters
    ]
    return table(["Parameter", "Type", "Default", "Description"], rows)


def _fields(heading: str, schema: Schema) -> str:
    fields = sorted(schema["properties"].items(), key=lambda each: each[0] not in schema["required"])
    if not any("description" in field for _, field in fields):
        return table([heading, "Type"], [(f"`{name}`", _nullable_type_of(field)) for name, field in fields])
    if schema.get("additionalProperties") is not False:  # Only requests refuse unknown fields, and have defaults.
        described = [(f"`{name}`", _nullable_type_of(field), field.get("description", "")) for name, field in fields]
        return table([heading, "Type", "Description"], described)
    rows = [
        (f"`{name}`", type_of(field), default_of(field, name in schema["required"]), field.get("description", ""))
        for name, field in fields
    ]
    return table([heading, "Type", "Default", "Description"], rows)


def _nullable_type_of(field: Schema) -> str:
    return type_of(field) + (" or null" if {"type": "null"} in field.get("anyOf", ()) else "")
