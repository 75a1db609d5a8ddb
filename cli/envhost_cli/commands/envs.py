"""`envhost envs`. These commands call a running service as an admin, and write Harbor tasks to its data folder."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from envhost.errors import EnvhostError
from envhost.textfiles import open_text
from envhost_cli.errors import CommandError
from envhost_cli.options import JsonFlag, UrlFlag, read_options, read_pairs
from envhost_cli.service_calls import call_service
from envhost_cli.terminal import print_table, printable

app = typer.Typer(no_args_is_help=True, help="List environments, and host OpenEnv servers or Harbor tasks.")

Name = Annotated[str, typer.Argument(help="The environment's name in this service.")]
DataDir = Annotated[
    Path | None, typer.Option(help="The service's data folder, which stores Harbor tasks.", show_default=".envhost")
]


def _flag_in(panel: str) -> Callable[..., Any]:
    return lambda text, **more: typer.Option(help=text, rich_help_panel=panel, **more)


_source_flag = _flag_in("What to host (choose one)")
_server_flag = _flag_in("An OpenEnv server (for --url or --image)")
_image_flag = _flag_in("Containers (for --image)")
_harbor_flag = _flag_in("Harbor tasks (for --harbor)")


@app.command("list")
def list_envs(gateway: UrlFlag = None, as_json: JsonFlag = False) -> None:
    """List the hosted environments.

    An admin also sees the URL, image or folder of each OpenEnv server.
    """
    is_admin = call_service(gateway, "GET", "me")["admin"]
    foreign = {each["name"]: each for each in call_service(gateway, "GET", "foreign")["envs"]} if is_admin else {}
    found = [
        {field: each[field] for field in ("name", "version", "status")} | foreign.get(each["name"], {})
        for each in call_service(gateway, "GET", "envs")["envs"]
    ]
    if as_json:
        print(json.dumps({"envs": found}))
        return
    rows = []
    for each in found:
        source = " ".join(each.get("urls", ())) or each.get("url") or each.get("image") or each.get("folder", "")
        servers = f"{each['running']} of {each['containers']}" if "containers" in each else ""
        rows.append((each["name"], each["version"], each["status"], source, servers, each.get("replays", "")))
    print_table(("name", "version", "status", "source", "servers", "replays"), rows)
    for warning in (warning for each in found for warning in each.get("warnings", ())):
        print(printable(warning), file=sys.stderr)


@app.command()
def add(
    name: Name,
    url: Annotated[
        list[str] | None,
        _source_flag("The base URL of a running OpenEnv server. Repeat it for more servers.", metavar="URL"),
    ] = None,
    image: Annotated[str | None, _source_flag("A Docker image that runs an OpenEnv server.")] = None,
    harbor: Annotated[Path | None, _source_flag("A Harbor task, or a folder of tasks.", metavar="FOLDER")] = None,
    instructions: Annotated[
        str | None,
        _server_flag("The instructions that a model is given, or @FILE.", metavar="TEXT", show_default="its README"),
    ] = None,
    option: Annotated[
        list[str] | None,
        _server_flag("Set the default of a reset option. V is JSON, or else text. Repeatable.", metavar="K=V"),
    ] = None,
    max_steps: Annotated[int | None, _server_flag("Truncate an episode after this many steps.")] = None,
    score: Annotated[
        tuple[float, float] | None,
        _server_flag("The total rewards that map to the scores 0 and 1.", metavar="LOW HIGH"),
    ] = None,
    rubric: Annotated[str | None, _server_flag("The rubric that the judge grader applies to its episodes.")] = None,
    deterministic: Annotated[
        bool | None,
        _server_flag(
            "Whether the seed and the actions determine an episode. If so, envhost may evict a session from a full"
            " server and restore it by replay.",
            show_default="detected",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, _server_flag("Ignore this field when comparing a replay. Repeatable.", metavar="FIELD")
    ] = None,
    port: Annotated[
        int | None, _image_flag("The port that the server listens on.", show_default="the image's EXPOSE, or 8000")
    ] = None,
    containers: Annotated[int | None, _image_flag("The maximum number of containers.", show_default="8")] = None,
    memory_mb: Annotated[int | None, _image_flag("Each container's memory limit.", show_default="1024")] = None,
    variable: Annotated[
        list[str] | None, _image_flag("Set an environment variable in the containers. Repeatable.", metavar="K=V")
    ] = None,
    base: Annotated[
        list[str] | None, _harbor_flag("Replace the base image FROM with IMAGE. Repeatable.", metavar="FROM=IMAGE")
    ] = None,
    build_network: Annotated[str | None, _harbor_flag("The Docker network for the builds, such as host.")] = None,
    data_dir: DataDir = None,
    gateway: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Host an unmodified OpenEnv server, or Harbor tasks.

    To host the folder of an OpenEnv environment, use `envhost up --env FOLDER` instead.

    Examples:

        envhost envs add echo --url http://127.0.0.1:8001
        envhost envs add chess --image chess-env:latest --score -1 1
        envhost envs add repairs --harbor ./tasks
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
        print(printable(warning), file=sys.stderr)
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
        print(printable(note), file=sys.stderr)
    if not report.imported:
        raise CommandError(f"no task in {source} could be imported, so {name} is as it was")
    count = f"{len(report.imported):,} of {len(report.imported) + len(report.skipped):,}"
    where = f"It is served at {host.url}" if host.url else f"`envhost up` on {host.data_dir} will serve it"
    summary = f"Added {name}. Tasks imported: {count}. Images built: {report.built:,}. {where}."
    print(json.dumps({"name": name, "url": host.url, **dataclasses.asdict(report)}) if as_json else summary)


@app.command()
def remove(name: Name, gateway: UrlFlag = None, data_dir: DataDir = None) -> None:
    """Stop hosting an environment that `envhost envs add` added.

    Its containers, or the images of its Harbor tasks, are removed. Its episodes are kept.
    """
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
