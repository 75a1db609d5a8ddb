"""Runs the sandbox service, with its settings from `ENVHOST_*` variables."""

import argparse
import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from aiohttp import web

from envhost import logs
from envhost.addresses import parse_targets
from envhost.processes import exit_quickly
from envhost_sandbox import machine, namespaces, startup
from envhost_sandbox.errors import Unusable
from envhost_sandbox.fair_queue import FairQueue
from envhost_sandbox.runner import Runner
from envhost_sandbox.server import Server
from envhost_sandbox.settings import Settings
from envhost_sandbox.view import remove_tree

log = logging.getLogger("envhost_sandbox")

_GRACE_S = 1.0


def main() -> None:
    arguments = _parse_arguments()
    logs.configure("sandbox", wrap_prints=not arguments.check)
    exit_quickly()
    settings, scratch = Settings.load(), arguments.scratch and arguments.scratch.resolve()
    socket = Path(arguments.listen.removeprefix("unix:")) if (arguments.listen or "").startswith("unix:") else None

    def clean_up() -> None:
        if memory:
            memory.close()
        if scratch:
            with contextlib.suppress(OSError):
                remove_tree(str(scratch))

    memory, is_child = None, False
    runner: Runner | str
    try:
        machine.check_system()
        memory = startup.find_memory_groups(quiet=bool(scratch))
        namespaces.enter(clean_up)
        is_child = True
        namespaces.prepare_mounts()
        runner = startup.make_runner(settings, scratch, [socket.parent] if socket else [], memory)
    except Unusable as error:
        runner = str(error)
    except OSError as error:
        runner = machine.explain_refusal(error)
    if arguments.check:
        print(runner if isinstance(runner, str) else "This machine can run sandboxes.", flush=True)
    else:
        if isinstance(runner, str) and not scratch:
            log.error("this machine cannot run sandboxes: %s", runner)
        queue = FairQueue(settings.sandbox_commands, settings.sandbox_max_queued)
        server = Server(runner, queue, bounds_memory=bool(memory))
        asyncio.run(_serve(server.application, arguments.listen, until_input_ends=bool(scratch)))
    if not is_child:  # Otherwise the parent process cleans up after this one exits.
        clean_up()
    sys.exit(bool(arguments.check and isinstance(runner, str)))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m envhost_sandbox", description="Run the sandbox service.")
    purpose = parser.add_mutually_exclusive_group(required=True)
    purpose.add_argument("--listen", metavar="HOST:PORT|unix:PATH")
    purpose.add_argument("--check", action="store_true", help="say whether this machine can run sandboxes, and exit")
    parser.add_argument(
        "--scratch", type=Path, metavar="FOLDER", help="write only there, and remove it and exit when the input ends"
    )
    arguments = parser.parse_args()
    try:
        if not arguments.check and len(parse_targets(arguments.listen)) != 1:
            parser.error("--listen takes one address")
    except ValueError as error:
        parser.error(str(error))
    if arguments.scratch and arguments.scratch.exists() and any(arguments.scratch.glob("*")):
        parser.error("--scratch must be an empty folder, because it is removed at the end")
    return arguments


async def _serve(application: web.Application, address: str, *, until_input_ends: bool) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ended.set)

    def wait_for_input() -> None:
        while os.read(0, 4096):
            pass
        loop.call_soon_threadsafe(ended.set)

    if until_input_ends:
        threading.Thread(target=wait_for_input, daemon=True).start()
    runner = web.AppRunner(application, handler_cancellation=True, access_log=None, shutdown_timeout=_GRACE_S)
    await runner.setup()
    host, _, port = address.rpartition(":")
    try:
        if address.startswith("unix:"):
            os.umask(0o077)
            await web.UnixSite(runner, address.removeprefix("unix:"), backlog=4096).start()
        else:
            await web.TCPSite(runner, host.strip("[]"), int(port), backlog=4096).start()
    except OSError as error:
        sys.exit(f"envhost: cannot listen on {address}: {error.strerror or error}")
    await ended.wait()
    # A signal to the process group arrives twice, as the parent forwards it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    await runner.cleanup()


if __name__ == "__main__":
    main()
