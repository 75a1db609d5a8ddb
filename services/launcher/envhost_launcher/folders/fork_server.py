"""The script that runs in a folder's virtual environment, where envhost is not installed and Python may be older.

It imports OpenEnv once, which takes seconds, and forks a server for each socket that the launcher sends it. The
folder's own code is imported after the fork, so servers share none of its threads, files or random state.

A server writes JSON lines to its socket. It reports its `pid` first, and then its `url` every second while its event
loop is running. If it cannot start, it reports its `problem` instead.
"""

import contextlib
import gc
import importlib
import importlib.util
import json
import os
import runpy
import secrets
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_LIBRARIES = ("uvicorn", "openenv.core.env_server")
_REAP_EVERY_S = 0.25


def main() -> None:
    """The arguments are the launcher's socket, the path of `envhost/processes.py`, and a `project.Imports`."""
    del sys.path[0]  # The modules beside this script must not shadow the folder's modules.
    launcher, imports = socket.socket(fileno=int(sys.argv[1])), SimpleNamespace(**json.loads(sys.argv[3]))
    processes = SimpleNamespace(**runpy.run_path(sys.argv[2]))
    del sys.argv[1:]
    processes.die_with(os.getppid(), signal.SIGTERM)
    processes.adopt_orphans()
    for library in _LIBRARIES:
        with contextlib.suppress(Exception):  # If the app needs this library, its server will report the error.
            importlib.import_module(library)
    gc.freeze()  # This stops a server's garbage collector from copying the memory pages that it shares.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # From here on, exit only when the launcher's socket closes.
    servers, me = set[int](), os.getpid()
    while True:
        if select.select([launcher], [], [], _REAP_EVERY_S)[0]:
            if not (sent := socket.recv_fds(launcher, 1, 1)[1]):
                break
            with socket.socket(fileno=sent[0]) as reports:
                if (pid := os.fork()) == 0:
                    launcher.close()
                    _become_server(reports, imports, processes, me)
            servers.add(pid)
        servers -= set(processes.reap())
        for orphan in set(processes.children(me)) - servers:  # A server that has exited left this process behind.
            processes.signal_tree(orphan)
    for pid in servers:
        processes.signal_tree(pid)
    processes.kill_descendants()
    os._exit(0)


def _become_server(reports: socket.socket, imports: SimpleNamespace, processes: SimpleNamespace, parent: int) -> None:
    def report(**fields: object) -> None:
        reports.sendall(json.dumps(fields).encode() + b"\n")

    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        processes.die_with(parent)
        processes.adopt_orphans()
        reports.set_inheritable(False)
        report(pid=os.getpid())
        # Unlike `random`, NumPy does not reseed itself after a fork.
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        _serve(_load_app(imports), report)
    except BaseException as error:
        traceback.print_exc()
        report(problem=f"its app, {imports.app}, cannot be imported: {_describe(error, Path(imports.first[0]))}")
    finally:
        os._exit(1)


def _load_app(imports: SimpleNamespace) -> Any:
    """Import the app by the manifest's name. If its code uses `..` imports, import it within the folder's package."""
    sys.path[:] = [*imports.first, *sys.path, *imports.last]
    module, _, attribute = imports.app.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except ImportError as error:
        if "relative import" not in str(error):
            raise
    for name, loaded in list(sys.modules.items()):
        if _is_within(vars(loaded).get("__file__") if loaded else None, Path(imports.first[0])):
            del sys.modules[name]
    package = next(name for name in imports.packages if _leads_to(name, Path(imports.first[0])))
    return getattr(importlib.import_module(f"{package}.{module}"), attribute)


def _leads_to(package: str, folder: Path) -> bool:
    spec = importlib.util.find_spec(package)
    return any(_is_within(each, folder) for each in (spec and spec.submodule_search_locations) or ())


def _is_within(path: object, folder: Path) -> bool:
    return isinstance(path, str) and Path(path).is_absolute() and Path(path).resolve().is_relative_to(folder)


def _describe(error: BaseException, folder: Path) -> str:
    """Describe an error, with the last line that ran in the folder's own code. A syntax error already has its line."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_within(each.filename, folder)]
    places = [f" ({Path(each.filename).resolve().relative_to(folder)}, line {each.lineno})" for each in frames]
    place = places[-1] if places and not isinstance(error, SyntaxError) else ""
    return f"{type(error).__name__}: {str(error)[:1500]}{place}"


def _serve(app: Any, report: Callable[..., None]) -> None:
    """Serve the app under a random path, so that other users and web pages on this machine cannot reach it."""
    import uvicorn

    listener, prefix = socket.create_server(("127.0.0.1", 0)), f"/{secrets.token_hex(16)}"
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await app(scope, receive, send)
        elif scope["path"].startswith(f"{prefix}/"):
            inner = {"path": scope["path"][len(prefix) :], "raw_path": scope["raw_path"][len(prefix) :]}
            await app(scope | inner, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 404})
            await send({"type": "http.response.body"})

    async def beat() -> None:
        report(url=f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}")

    if not callable(app):
        raise TypeError(f"it is a {type(app).__name__}, and not an ASGI app")
    config = uvicorn.Config(guarded, log_level="warning", ws_ping_interval=None, callback_notify=beat, timeout_notify=0)
    with contextlib.suppress(SystemExit):  # uvicorn has printed why the app did not start.
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
