"""The command that an environment's container runs."""

import argparse
import contextlib
import gc
import os
import resource
import signal
import socket
import sys
import traceback
from pathlib import Path

from envhost import logs, processes
from envhost.discovery import LoadError, load_environment
from envhost.server.dispatcher import Dispatcher
from envhost.server.settings import Settings, add_flags


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m envhost.server", description="Serve one environment.")
    parser.add_argument("target", help="an installed environment's name, a folder, or MODULE:CLASS")
    parser.add_argument("--listen", default="127.0.0.1:7000", help="HOST:PORT or unix:PATH")
    add_flags(parser)
    flags = vars(parser.parse_args())
    target, address = flags.pop("target"), flags.pop("listen")
    logs.configure("environment")
    # Scenarios consist of many long-lived objects, so frequent garbage collections would free little.
    gc.set_threshold(20_000)
    processes.exit_quickly()
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        env, listener = load_environment(target), _listen(address)
    except (LoadError, OSError) as error:
        sys.exit(f"envhost: cannot serve {target}: {error}{_place_of(error.__cause__)}")
    # From here on, this process only guards the dispatcher. If either one is killed, the other kills every process that
    # steps have started.
    guard = os.getpid()
    processes.adopt_orphans()
    if dispatcher := os.fork():
        listener.close()
        sys.exit(_guard(dispatcher))
    os.setpgid(0, 0)
    processes.die_with(guard, signal.SIGHUP)
    Dispatcher(env, Settings(**flags), listener).run()


def _place_of(error: BaseException | None) -> str:
    """Return the file and line of the module-level code that raised. A syntax error already includes its location."""
    frames = [] if error is None or isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    places = [f" ({Path(each.filename).name}, line {each.lineno})" for each in frames if each.name == "<module>"]
    return places[-1] if places else ""


def _listen(address: str) -> socket.socket:
    if address.startswith("unix:"):
        path = address.removeprefix("unix:")
        Path(path).unlink(missing_ok=True)
        return socket.create_server(path, family=socket.AF_UNIX, backlog=256)
    host, _, port = address.rpartition(":")
    if not port.isdigit():
        raise OSError(f"{address!r} is not HOST:PORT or unix:PATH")
    return socket.create_server((host, int(port)), backlog=256)


def _guard(dispatcher: int) -> bool:
    """Wait for the dispatcher to end, and return whether it failed."""
    for number in (stops := (signal.SIGTERM, signal.SIGINT)):
        signal.signal(number, lambda *_: os.kill(dispatcher, signal.SIGTERM))
    _, status = os.waitpid(dispatcher, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    processes.kill_descendants()
    return status != 0


if __name__ == "__main__":
    main()
