"""Combines the checks that `envhost up` runs before it starts, and those of `envhost doctor`."""

import asyncio
import importlib
import importlib.util
import os
from collections.abc import Iterator

from envhost.config import ConfigError
from envhost.discovery import LoadError, installed
from envhost.errors import EnvhostError
from envhost.shell.messages import VARIABLE as SANDBOXES_VARIABLE
from envhost_backends.proxy.folders import read_states
from envhost_cli import conda
from envhost_cli.configuration import ConfigFile
from envhost_cli.local.folder_checks import check_blob_store, check_log, check_sqlite
from envhost_cli.local.machine_checks import check_disk, check_open_files, check_sandbox
from envhost_cli.local.parts import folder_states
from envhost_cli.local.redis_server import installed_redis
from envhost_store.archive.inspection import sqlite_path
from envhost_store.health.checks import check_postgres, check_stores
from envhost_store.health.findings import Finding, Level
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings


def check_local(settings: StoreSettings, *, is_running: bool = False, whole: bool = False) -> Iterator[Finding]:
    """Check the machine and the local stores. With `whole`, read the entire archive, however large it is."""
    data_dir, archive = settings.data_dir, sqlite_path(settings.database)
    yield check_open_files()
    if settings.redis_url is None or archive:
        yield (disk := check_disk(data_dir if settings.redis_url is None or not archive else archive.parent))
        if disk.level is Level.ERROR:
            return
    if settings.redis_url is None:
        if program := installed_redis():
            yield Finding(Level.OK, f"The Redis program is {program}.")
        else:
            remedy = f"`envhost up` fetches conda-forge's into {conda.cache_dir()}, which needs the network."
            yield Finding(Level.OK, "No Redis 7 or later, and no Valkey, is on PATH.", remedy)
        yield from check_log(data_dir, program, is_running=is_running)
    if archive:
        yield check_sqlite(data_dir, archive, whole=whole)
    yield check_blob_store(data_dir, settings.blobs)


def check_everything(settings: StoreSettings, *, is_running: bool) -> Iterator[Finding]:
    yield from _check_settings()
    yield from _check_config()
    if is_running:
        yield from _check_folders(settings)
    *redises, driver = asyncio.run(check_stores(settings, with_own_redis=is_running))
    yield from (*redises, driver)
    if (is_running or settings.redis_url) and all(each.level in (Level.OK, Level.WARNING) for each in redises):
        yield from asyncio.run(_check_episodes(settings))
    if driver.level is Level.OK and not sqlite_path(settings.database):
        yield check_postgres(settings.database)
    yield from check_local(settings, is_running=is_running, whole=True)
    if importlib.util.find_spec("envhost_sandbox") and not os.environ.get(SANDBOXES_VARIABLE):
        yield check_sandbox()


async def _check_episodes(settings: StoreSettings) -> list[Finding]:
    journal = Journal(settings.journal, 0)
    try:
        damaged = await journal.count_damaged()
    except EnvhostError as error:
        return [Finding(Level.DOWN, f"The journal cannot be read ({error.message}).", "Run this again.")]
    finally:
        await journal.connection.close()
    message = f"Damaged records have cost {damaged:,} of the episodes in the last day."
    remedy = "`GET /v1/episodes?status=lost` lists them. Check the disk and the memory of the stores' machines."
    return [Finding(Level.WARNING, message, remedy)] if damaged else []


def _check_config() -> Iterator[Finding]:
    """Check envhost.toml. No environment is imported, so a `source` only has to exist."""
    try:
        file = ConfigFile()
        own = file.own_sources().keys() | (installed().keys() - file.openenv_folders().keys())
    except (ConfigError, LoadError) as error:
        yield Finding(Level.ERROR, f"{error}.", "`envhost up` refuses to start until it is corrected.")
        return
    if file.path:
        yield Finding(Level.OK, f"{file.path} can be read.")
        yield from file.check_variables(file.config.envs)
        yield from file.check_own(own)


def _check_folders(settings: StoreSettings) -> Iterator[Finding]:
    """Report the state of the running service's OpenEnv folders."""
    for name, state in sorted(read_states(folder_states(settings)).items()):
        if state.stage == "ready":
            yield Finding(Level.OK, f"The OpenEnv folder of {name} is installed and served.")
        elif state.stage == "starting":
            yield Finding(Level.NOTE, f"{name} is not ready, because {state.detail}.")
        else:
            remedy = "Correct that, and start `envhost up` again."
            yield Finding(Level.ERROR, f"{name} cannot start, because {state.detail.rstrip('.')}.", remedy)


def _check_settings() -> Iterator[Finding]:
    """Check the settings of the gateway and the worker, if installed. The CLI's container image has neither."""
    for service in ("gateway", "worker"):
        if importlib.util.find_spec(f"envhost_{service}"):
            try:
                importlib.import_module(f"envhost_{service}.settings").Settings.load()
            except SystemExit as refusal:
                message = f"The {service} refuses its settings ({str(refusal).removeprefix('envhost: ')})."
                yield Finding(Level.ERROR, message, "Correct the variable, or unset it.")
