"""Composes what `envhost up` prints when it is ready: its addresses, its environments and a first thing to try.

Programs read the service's URL from the first line, so that line never changes. The other lines are blank or indented.
"""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from envhost import protocol
from envhost.description import Description
from envhost_backends.proxy.folders import read_states
from envhost_backends.replicas.connection import connect
from envhost_cli.local.environments import Served
from envhost_cli.local.parts import folder_states, own_host, own_url, socket_of
from envhost_cli.terminal import printable, shortened_list
from envhost_gateway.settings import Settings

_MAX_LISTED = 20
_EPISODES_TO_TRY = 5
_STEPS_TO_TRY = 100
_LONG_EPISODE_STEPS = 2000
"""If an environment allows more steps than this, the suggested evaluation stops episodes after `_STEPS_TO_TRY`."""


class Listed(NamedTuple):
    """An environment in the welcome."""

    name: str
    problem: str = ""
    description: Description | None = None
    """Known only for a running environment that is written on envhost."""


async def list_environments(settings: Settings, served: Sequence[Served], others: Collection[str]) -> list[Listed]:
    """List the OpenEnv folders, then `served`, then `others`.

    This asks the environments' servers directly, because in keys mode the gateway would require a key.
    """
    problems = {"starting": "still starting", "ready": "", "failed": "failed to start"}
    folders = [Listed(name, problems[each.stage]) for name, each in read_states(folder_states(settings)).items()]
    own = await asyncio.gather(*(_ask(socket_of(settings, number), each) for number, each in enumerate(served)))
    listed = [*sorted(folders), *own]
    return listed + [Listed(name) for name in sorted(set(others) - {each.name for each in listed})]


async def _ask(socket: Path, served: Served) -> Listed:
    try:
        greeting, _, writer = await connect(str(socket))
    except OSError:
        return Listed(served.name or Path(served.target).name, "not running yet")
    writer.transport.abort()
    environment = msgspec.json.decode(greeting, type=protocol.Greeting).environment
    description = Description.model_validate_json(bytes(environment))
    return Listed(description.name, description=description)


def welcome(settings: Settings, envs: Sequence[Listed], note: str = "") -> str:
    url = own_url(settings) + quote(settings.root_path)
    names = [f"{each.name} ({each.problem})" if each.problem else each.name for each in envs]
    names += ["those in ENVHOST_REPLICAS"] if settings.replica_targets else []
    lines = [
        "",
        f"Dashboard:      {url}/",
        f"API reference:  {url}/docs",
        f"Environments:   {shortened_list(names, _MAX_LISTED) or 'none'}",
    ]
    if own_host(settings) != settings.host:
        lines.append(f"Other machines can connect to port {settings.port} of this one.")
    if note:
        lines += ["", note]
    lines += ["", *_first_steps(settings, url, [each for each in envs if not each.problem])]
    lines += ["", "Press Ctrl-C to stop.", ""]
    indented = (f"  {line}".rstrip() for line in lines)
    return printable("\n".join([f"envhost is ready at {own_url(settings)}", *indented]))


def _first_steps(settings: Settings, url: str, running: Sequence[Listed]) -> Iterator[str]:
    envhost = _program()
    if not running:
        yield "To create an environment, run this, and then start envhost again:"
        yield f"  {envhost} new tally"
        return
    purpose, arguments = _first_command(running, shlex.quote(url))
    if settings.access == "keys":
        yield "Every call needs an API key. In another terminal, create one:"
        yield f"  export ENVHOST_API_KEY=$({envhost} keys create me --admin --data-dir {_path(settings.data_dir)})"
        if settings.database_url:
            yield "That terminal needs the same ENVHOST_DATABASE_URL as this one."
        yield f"Then {purpose}:"
    else:
        yield f"In another terminal, {purpose}:"
    yield f"  {envhost} {arguments}"
    sign_in = ", signing in with the key from `echo $ENVHOST_API_KEY`" if settings.access == "keys" else ""
    yield f"Or play in your browser{sign_in}:"
    yield f"  {url}/ui/playground/{running[0].name}"


def _first_command(running: Sequence[Listed], url: str) -> tuple[str, str]:
    """Return a command's purpose and arguments. An evaluation is suggested only if it will be short and free."""
    for each in running:
        if (env := each.description) and not env.makes_calls:
            rows = env.tasks[0].rows_in("test") if env.tasks else None
            if episodes := _EPISODES_TO_TRY if rows is None else min(rows, _EPISODES_TO_TRY):
                flags = f"--policy random --episodes {episodes}"
                if env.max_steps is None or env.max_steps > _LONG_EPISODE_STEPS:
                    flags += f" --max-steps {_STEPS_TO_TRY}"
                return "score a random policy", f"eval {env.name} {flags} --url {url}"
    return "list the environments", f"envs list --gateway {url}"


def _program() -> str:
    """How to run this command in another terminal, where no virtual environment is active."""
    script, on_path = Path(sys.executable).with_name("envhost"), shutil.which("envhost")
    if not script.is_file():
        return f"{shlex.quote(sys.executable)} -m envhost_cli"
    is_activated = "VIRTUAL_ENV" in os.environ or "CONDA_PREFIX" in os.environ
    return "envhost" if on_path and script.samefile(on_path) and not is_activated else _path(script)


def _path(path: Path) -> str:
    return shlex.quote(str(path.absolute()))
