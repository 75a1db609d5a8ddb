"""Copies, installs, probes and registers a folder, runs its servers on demand, and reports its progress."""

import asyncio
import contextlib
import hashlib
import logging
import os
import socket
from pathlib import Path

from pydantic import Field

from envhost.discovery import LoadError
from envhost.errors import EnvhostError
from envhost.redaction import own_secrets
from envhost.textfiles import open_text
from envhost_backends.proxy import probe
from envhost_backends.proxy.containers import ContainerDirectory, launcher_of
from envhost_backends.proxy.folders import READY, FolderState, write_state
from envhost_backends.proxy.overrides import with_overrides
from envhost_backends.proxy.registry import Registration, Registry, Source
from envhost_backends.proxy.upstream import Disconnected
from envhost_launcher import launcher
from envhost_launcher.engine import EngineError
from envhost_launcher.folders import copying
from envhost_launcher.folders.engine import LONGEST_START_S, FolderEngine
from envhost_launcher.folders.installing import Installation
from envhost_launcher.folders.project import Project
from envhost_store.journal import Journal
from envhost_store.replays import canonical

log = logging.getLogger(__name__)

MAX_PROCESSES = 256
_README_CHARS = 1 << 18
_OWN_VARIABLES = ("ENVHOST_JOURNAL_URL", "ENVHOST_CONFIG", "ENVHOST_FOLDERS")
_PYTHON_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")


class Settings(launcher.Settings):
    folders: Path
    processes: int = Field(default=8, ge=1)
    """The most servers. Eight are enough for a usual GRPO group, even if each takes one session."""
    launcher_linger_s: float = Field(default=60.0, ge=0)


class FolderHost:
    def __init__(self, settings: Settings, name: str, folder: Path) -> None:
        self._settings, self._name, self._folder = settings, name, folder
        self._home = settings.data_dir.resolve() / copying.HOMES / name
        self._copy = self._home / "code"
        self._journal = Journal(settings.journal, settings.outage_patience_s)
        self._registry = Registry(self._journal)

    async def run(self) -> None:
        """Host the folder. This returns only if the folder cannot be served, after it has reported the reason."""
        self._set(FolderState())
        try:
            engine, build_id = await asyncio.to_thread(self._prepare)
            self._set(FolderState(detail="its app is being imported"))
            await self._serve(engine, await self._examine(engine, build_id))
        except (EngineError, LoadError) as error:
            self._fail(str(error))
        except OSError as error:
            self._fail(f"its files cannot be copied or installed: {error}")
        except Exception as error:  # If this process exited, the other environments would fail to start too.
            log.exception("the launcher of %s has failed", self._name)
            self._fail(f"its launcher has failed: {error!r}")

    def _prepare(self) -> tuple[FolderEngine, str]:
        """Copy and install the folder. Return the engine, and a digest of all the code that it runs."""
        files = copying.files_of(self._folder, self._settings.data_dir)
        copying.copy(self._folder, files, self._copy)
        code = copying.digest(self._copy, copying.code_of(self._copy, files))
        project, venv = Project(self._copy, self._folder.name), self._home / "venv"
        imports, variables = project.link(self._home / "links"), _variables_in(venv)
        installation = Installation(project, code, venv, variables)
        if not installation.is_current:
            self._set(FolderState(detail="its requirements are being installed"))
            print(f"envhost is installing the requirements of {self._name} into {venv}", flush=True)
            installation.install()
            print(f"envhost has installed the requirements of {self._name}, and is importing its app", flush=True)
        deadline_s = self._settings.foreign_deadline_s(self._name)
        engine = FolderEngine(self._name, installation.python, imports, variables, deadline_s)
        return engine, _digest(code, installation.packages)

    async def _examine(self, engine: FolderEngine, build_id: str) -> Registration:
        """Probe the folder's server. The token changes only when earlier findings about replays may no longer apply."""
        source = Source(folder=str(self._folder), containers=min(self._settings.processes, MAX_PROCESSES))
        draft = Registration(name=self._name, token="", source=source)
        server_id, status = await engine.start(draft)
        try:
            async with asyncio.timeout(LONGEST_START_S):
                fields = await probe.examine(draft, self._settings, [status.url], build_id)
        except TimeoutError:
            raise EngineError(f"its app did not describe itself within {LONGEST_START_S} s") from None
        except (Disconnected, EnvhostError) as error:
            raise EngineError(f"its app does not answer as an OpenEnv server: {error}") from None
        finally:
            await engine.remove(server_id)
        # If there is no readable README, the environment gets a warning that asks for `instructions`.
        with contextlib.suppress(OSError, UnicodeError), open_text(self._copy / "README.md") as readme:
            fields["readme"] = readme.read(_README_CHARS)
        given = with_overrides(draft, self._settings.toml).source
        token = _digest(self._name, fields["description"]["version"], given.ignore, given.options)[:12]
        return Registration(name=self._name, token=token, source=source, **fields)

    async def _serve(self, engine: FolderEngine, registration: Registration) -> None:
        pool = launcher.Launcher(self._journal, engine, self._settings.launcher_linger_s, launcher_of(registration))
        pool.leases.me = _digest(socket.gethostname(), str(self._home))[:16]  # A restart then keeps its leases.
        running, stage = asyncio.create_task(pool.run_forever()), ""
        try:
            while not running.done():
                with contextlib.suppress(EnvhostError):  # While Redis is down, nothing changes.
                    state = await self._keep_registered(pool, registration, is_first=stage != "ready")
                    if state.stage != stage:
                        self._set(state)
                        stage = state.stage
                await asyncio.sleep(2 if stage == "ready" else 0.1)
            running.result()
        finally:
            running.cancel()

    async def _keep_registered(self, pool: launcher.Launcher, new: Registration, is_first: bool) -> FolderState:
        if await pool.leases.take(f"folder:{new.name}") != pool.leases.me:
            return FolderState(detail="another `envhost up` on the same Redis serves it")
        old = (await self._registry.all()).get(new.name)
        if old is None or old.token != new.token:
            if not await self._registry.put(new):
                raise EngineError(f"`envhost envs add` has added another {new.name}; remove that, and start again")
        elif is_first:
            await self._registry.update(old, lambda known: known.after_examination(new))
        is_running = not await ContainerDirectory(self._journal).launcher_error(launcher_of(new))
        return READY if is_running or not is_first else FolderState(detail="it is being registered")

    def _fail(self, cause: str) -> None:
        cause = own_secrets().hide(cause).replace(str(self._copy), str(self._folder))
        log.error("%s cannot start, because %s", self._name, cause)
        self._set(FolderState("failed", cause))

    def _set(self, state: FolderState) -> None:
        write_state(self._settings.folders, self._name, state)


def _variables_in(venv: Path) -> dict[str, str]:
    """Return the servers' variables: this process's own, without those that only the launcher needs.

    The hash seed is fixed, so that sets have the same order in every server and one server can replay another's
    episodes.
    """
    variables = {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES + _PYTHON_VARIABLES}
    path = os.pathsep.join([str(venv / "bin"), variables.get("PATH", os.defpath)])
    return variables | {"PATH": path, "VIRTUAL_ENV": str(venv), "PYTHONHASHSEED": "0"}


def _digest(*parts: object) -> str:
    return hashlib.sha256(canonical(list(parts)).encode()).hexdigest()
