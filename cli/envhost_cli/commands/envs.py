"""`envhost envs`. It calls a running service, as an admin. Harbor tasks go into that service's data folder."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from envhost.errors import EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.options import JsonFlag, read_pairs
from envhost_cli.service_calls import call_service

app = typer.Typer(no_args_is_help=True, help="List the hosted environments, and host OpenEnv servers and Harbor tasks.")

Gateway = Annotated[str | None, typer.Option(help="The service's address.", show_default="ENVHOST_URL")]
Name = Annotated[str, typer.Argument(help="The environment's name in this service.")]
DataDir = Annotated[Path | None, typer.Option(help="The data folder, for Harbor tasks.", show_default=".envhost")]


@app.command()
def add(
    name: Name,
    url: Annotated[str | None, typer.Option(help="The base URL of a running OpenEnv server.")] = None,
    image: Annotated[str | None, typer.Option(help="A Docker image that runs one.")] = None,
    harbor: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A Harbor task, or a folder of them.")] = None,
    base: Annotated[
        list[str] | None,
        typer.Option(metavar="FROM=IMAGE", help="Build the tasks on IMAGE where they name FROM. Repeatable."),
    ] = None,
    build_network: Annotated[str | None, typer.Option(help="Docker's network for those builds, such as host.")] = None,
    data_dir: DataDir = None,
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
    """Host an unmodified OpenEnv server, by --url or by --image, or unmodified Harbor tasks."""
    if [url, image, harbor].count(None) != 2:
        raise CommandError("give either --url or --image, or else --harbor")
    for_servers: dict[str, object] = {"port": port, "containers": containers, "memory-mb": memory_mb}
    for_servers |= {
        "variable": variable or None,
        "deterministic": deterministic,
        "ignore": ignore or None,
        "rubric": rubric,
    }
    for_tasks = {"base": base or None, "build-network": build_network, "data-dir": data_dir}
    if stray := [flag for flag, value in (for_servers if harbor else for_tasks).items() if value is not None]:
        raise CommandError(f"--{stray[0]} {'does not go' if harbor else 'goes only'} with --harbor")
    if harbor:
        _add_tasks(name, harbor, dict(read_pairs(base, "--base")), build_network, data_dir, gateway, as_json)
        return
    if odd := [each for each in variable or () if "=" not in each]:
        raise CommandError(f"--variable {odd[0]!r} must have the form K=V")
    given = {"url": url, "image": image, "port": port, "containers": containers, "memory_mb": memory_mb}
    given |= {"rubric": rubric, "deterministic": deterministic}
    body = {field: value for field, value in given.items() if value is not None}
    lists = {"variables": dict(each.split("=", 1) for each in variable or ()), "ignore": ignore or []}
    if image:
        print(f"Starting {image} once, to examine it.", file=sys.stderr)
    entry = call_service(gateway, "PUT", "foreign", name, body=body | lists)
    if entry["replays"] == "different":
        print("It is not deterministic, so an episode whose socket drops is lost.", file=sys.stderr)
    print(json.dumps(entry) if as_json else f"Added {name} {entry['version']}. Its OpenEnv routes are at /envs/{name}.")


def _add_tasks(
    name: str,
    source: Path,
    bases: dict[str, str],
    network: str | None,
    data_dir: Path | None,
    gateway: str | None,
    as_json: bool,
) -> None:
    from envhost_cli.harbor.engine import Engine
    from envhost_cli.harbor.hosting import Host

    if odd := [each for each in bases.values() if len(each.split()) != 1]:
        raise CommandError(f"--base must have the form FROM=IMAGE, and {odd[0]!r} is not an image's name")
    host = Host(data_dir, gateway)
    report, notes = host.add(name, source, bases, Engine(network))
    for note in notes:
        print(note, file=sys.stderr)
    if not report.imported:
        raise CommandError(f"no task in {source} could be imported, so {name} is as it was")
    count = f"{len(report.imported):,} of {len(report.imported) + len(report.skipped):,}"
    where = f"It is served at {host.url}" if host.url else f"`envhost up` on {host.data_dir} will serve it"
    summary = f"Added {name}. Tasks imported: {count}. Images built: {report.built:,}. {where}."
    print(json.dumps({"name": name, "url": host.url, **dataclasses.asdict(report)}) if as_json else summary)


@app.command("list")
def list_envs(gateway: Gateway = None, as_json: JsonFlag = False) -> None:
    """List the environments. An admin also sees where the foreign ones come from."""
    from rich.console import Console
    from rich.table import Table

    is_admin = call_service(gateway, "GET", "me")["admin"]
    foreign = {each["name"]: each for each in call_service(gateway, "GET", "foreign")["envs"]} if is_admin else {}
    found = [
        {field: each[field] for field in ("name", "version", "status")} | foreign.get(each["name"], {})
        for each in call_service(gateway, "GET", "envs")["envs"]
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
def remove(name: Name, gateway: Gateway = None, data_dir: DataDir = None) -> None:
    """Stop hosting an environment that was added. Its episodes stay. Its containers, or its tasks' images, go."""
    from envhost_cli.harbor.hosting import Host

    host = Host(data_dir, gateway)
    if host.has(name):
        host.require_same_service()
        host.remove(name)
    else:
        try:
            call_service(gateway or (host.url if data_dir else None), "DELETE", "foreign", name)
        except EnvhostError as error:
            if error.code != "not_found" or not host.has_pin(name):
                raise
            host.remove(name)
    print(f"Removed {name}.")
