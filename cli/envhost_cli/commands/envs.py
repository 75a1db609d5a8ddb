"""`envhost envs`. It calls a running service, as an admin."""

import asyncio
import json
import sys
from typing import Annotated, Any

import typer

from envhost_cli.errors import CommandError
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag

app = typer.Typer(no_args_is_help=True, help="List the hosted environments, and host other people's OpenEnv servers.")

Gateway = Annotated[str | None, typer.Option(help="The service's address.", show_default="ENVHOST_URL")]
Name = Annotated[str, typer.Argument(help="The environment's name in this service.")]

_ADDING_S = 1000.0


def _call(gateway: str | None, method: str, *path: str, body: Any = None) -> Any:
    from envhost.client.address import find_address
    from envhost.client.transport import Transport, route

    async def call(method: str, path: str, body: Any, patience_s: float) -> Any:
        transport = Transport(find_address(gateway, None), patience_s, patience_s)
        try:
            return await transport.request(method, path, body)
        finally:
            await transport.close()

    if body is not None:  # A wrong address is reported soon, although adding may take minutes.
        asyncio.run(call("GET", route("me"), None, FIRST_CONTACT_S))
    return asyncio.run(call(method, route(*path), body, FIRST_CONTACT_S if body is None else _ADDING_S))


@app.command()
def add(
    name: Name,
    url: Annotated[str | None, typer.Option(help="The base URL of a running OpenEnv server.")] = None,
    image: Annotated[str | None, typer.Option(help="A Docker image that runs one.")] = None,
    port: Annotated[int | None, typer.Option(help="The image's port.", show_default="its EXPOSE, or 8000")] = None,
    containers: Annotated[int | None, typer.Option(help="The most containers at once.", show_default="8")] = None,
    memory_mb: Annotated[int | None, typer.Option(help="Each container's memory.", show_default="1024")] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="An environment variable for the containers. Repeatable.")
    ] = None,
    deterministic: Annotated[
        bool | None,
        typer.Option(
            help="Whether a seed and the actions decide an episode, so that sessions may take turns on a full server.",
            show_default="found out",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="A field that may differ in a replay. Repeatable.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(help="What the `judge` grader grades its episodes by.")] = None,
    gateway: Gateway = None,
    as_json: JsonFlag = False,
) -> None:
    """Host an unmodified OpenEnv server, by --url or by --image."""
    if (url is None) == (image is None):
        raise CommandError("give either --url or --image")
    if odd := [each for each in variable or () if "=" not in each]:
        raise CommandError(f"--variable {odd[0]!r} must have the form K=V")
    given = {"url": url, "image": image, "port": port, "containers": containers, "memory_mb": memory_mb}
    given |= {"rubric": rubric, "deterministic": deterministic}
    body = {field: value for field, value in given.items() if value is not None}
    lists = {"variables": dict(each.split("=", 1) for each in variable or ()), "ignore": ignore or []}
    if image:
        print(f"Starting {image} once, to examine it.", file=sys.stderr)
    entry = _call(gateway, "PUT", "foreign", name, body=body | lists)
    if entry["replays"] == "different":
        print("It is not deterministic, so an episode whose socket drops is lost.", file=sys.stderr)
    print(json.dumps(entry) if as_json else f"Added {name} {entry['version']}. Its OpenEnv routes are at /envs/{name}.")


@app.command("list")
def list_envs(gateway: Gateway = None, as_json: JsonFlag = False) -> None:
    """List the environments. An admin also sees where the foreign ones come from."""
    from rich.console import Console
    from rich.table import Table

    is_admin = _call(gateway, "GET", "me")["admin"]
    foreign = {each["name"]: each for each in _call(gateway, "GET", "foreign")["envs"]} if is_admin else {}
    found = [
        {field: each[field] for field in ("name", "version", "status")} | foreign.get(each["name"], {})
        for each in _call(gateway, "GET", "envs")["envs"]
    ]
    if as_json:
        print(json.dumps({"envs": found}))
        return
    table = Table("name", "version", "status", "source", "containers", "replays", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for each in found:
        source = each.get("url") or each.get("image", "")
        containers = f"{each['running']} of {each['containers']}" if "image" in each else ""
        table.add_row(each["name"], each["version"], each["status"], source, containers, each.get("replays", ""))
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 500).print(table)


@app.command()
def remove(name: Name, gateway: Gateway = None) -> None:
    """Stop hosting an environment that was added. Its episodes stay, and its containers are removed."""
    _call(gateway, "DELETE", "foreign", name)
    print(f"Removed {name}.")
