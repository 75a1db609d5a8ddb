"""`envhost envs`. It calls a running service, as an admin. Harbor tasks go into that service's data folder."""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from envhost.errors import EnvhostError
from envhost.textfiles import open_text
from envhost_cli.errors import CommandError
from envhost_cli.options import JsonFlag, read_options, read_pairs
from envhost_cli.service_calls import call_service

app = typer.Typer(no_args_is_help=True, help="List the hosted environments, and host OpenEnv servers and Harbor tasks.")

Gateway = Annotated[str | None, typer.Option(help="The service's address.", show_default="ENVHOST_URL")]
Name = Annotated[str, typer.Argument(help="The environment's name in this service.")]
DataDir = Annotated[Path | None, typer.Option(help="The data folder, for Harbor tasks.", show_default=".envhost")]


@app.command()
def add(
    name: Name,
    url: Annotated[
        list[str] | None, typer.Option(help="The base URL of a running OpenEnv server. Repeat it for more servers.")
    ] = None,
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
    instructions: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What a model is told, or @FILE.", show_default="its README")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="The default of a reset option. V is JSON, else text.")
    ] = None,
    max_steps: Annotated[int | None, typer.Option(help="Truncate an episode after this many steps.")] = None,
    score: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The summed rewards that score 0 and 1.")
    ] = None,
    gateway: Gateway = None,
    as_json: JsonFlag = False,
) -> None:
    """Host an unmodified OpenEnv server, by --url or by --image, or unmodified Harbor tasks.

    An OpenEnv environment's folder needs no adding: give it to `envhost up --env`.
    """
    if [url or None, image, harbor].count(None) != 2:
        raise CommandError("give either --url or --image, or else --harbor")
    for_servers = _given(port=port, containers=containers, memory_mb=memory_mb, variable=variable)
    for_servers |= _given(deterministic=deterministic, ignore=ignore, rubric=rubric, instructions=instructions)
    for_servers |= _given(option=option, max_steps=max_steps, score=score)
    if stray := for_servers if harbor else _given(base=base, build_network=build_network, data_dir=data_dir):
        flag = next(iter(stray)).replace("_", "-")
        raise CommandError(f"--{flag} {'does not go' if harbor else 'goes only'} with --harbor")
    if harbor:
        _add_tasks(name, harbor, dict(read_pairs(base, "--base")), build_network, data_dir, gateway, as_json)
    else:
        _add_server(
            name, for_servers | _given(url=url[0] if url and len(url) == 1 else url, image=image), gateway, as_json
        )


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [])}


def _add_server(name: str, body: dict[str, Any], gateway: str | None, as_json: bool) -> None:
    if "variable" in body:
        body["variables"] = dict(read_pairs(body.pop("variable"), "--variable"))
    if "option" in body:
        body["options"] = read_options(body.pop("option"))
    if body.get("instructions", "").startswith("@"):
        body["instructions"] = _read_instructions(Path(body["instructions"][1:]).expanduser())
    if not all(map(math.isfinite, body.get("score", ()))):
        raise CommandError("--score: give two finite numbers, as in --score -1 1")
    if "image" in body:
        print(f"Starting {body['image']} once, to examine it.", file=sys.stderr)
    entry = call_service(gateway, "PUT", "foreign", name, body=body)
    for warning in entry.get("warnings", ()):
        print(warning, file=sys.stderr)
    print(json.dumps(entry) if as_json else f"Added {name} {entry['version']}. Its OpenEnv routes are at /envs/{name}.")


def _read_instructions(path: Path) -> str:
    try:
        with open_text(path) as file:
            text = file.read().strip()
    except (OSError, UnicodeError) as error:
        raise CommandError(f"--instructions: cannot read {path} as text: {error}") from None
    if not text:
        raise CommandError(f"--instructions: {path} is empty")
    return text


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
    table = Table("name", "version", "status", "source", "servers", "replays", box=None)
    for column in table.columns:
        column.overflow = "fold"
    for each in found:
        source = "\n".join(each.get("urls", ())) or each.get("url") or each.get("image") or each.get("folder", "")
        servers = f"{each['running']} of {each['containers']}" if "containers" in each else ""
        table.add_row(each["name"], each["version"], each["status"], source, servers, each.get("replays", ""))
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 500).print(table)
    for warning in (warning for each in found for warning in each.get("warnings", ())):
        print(warning, file=sys.stderr)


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
