"""Reads an OpenEnv folder's `pyproject.toml` and `openenv.yaml`: what it requires, and how its app is imported."""

import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from envhost.discovery import MANIFEST, read_manifest
from envhost_launcher.engine import EngineError
from envhost_launcher.folders.copying import affects_installation

PYPROJECT = "pyproject.toml"
_REQUIREMENTS = ("requirements.txt", "server/requirements.txt")
_USUAL_MODULE = "server.app"
_APP = re.compile(r"\w+(\.\w+)*:\w+")


class _Project(Struct, rename="kebab"):
    requires_python: str = ""
    dependencies: list[str] = []
    dynamic: list[str] = []
    scripts: dict[str, str] = {}


class _Setuptools(Struct, rename="kebab"):
    package_dir: dict[str, str] = {}


class _Tools(Struct):
    setuptools: _Setuptools = field(default_factory=_Setuptools)
    uv: dict[str, Any] = {}


class _Pyproject(Struct):
    project: _Project = field(default_factory=_Project)
    tool: _Tools = field(default_factory=_Tools)


class Imports(Struct):
    """What a server needs to import the app."""

    app: str
    first: list[str]
    """The folders that come before the installed libraries on Python's path."""
    last: list[str]
    """The folders that come after the libraries, so that a folder with a library's name does not shadow the library."""
    packages: list[str]
    """The names under which the folder itself can be imported."""


class Project:
    def __init__(self, folder: Path, original_name: str) -> None:
        """`folder` is the copy, and `original_name` is the name of the folder that it was copied from."""
        self.folder = folder
        self._manifest = read_manifest(folder / MANIFEST)
        self._original_name = original_name
        try:
            table = tomllib.loads((folder / PYPROJECT).read_text("utf-8-sig")) if (folder / PYPROJECT).exists() else {}
            self._pyproject = msgspec.convert(table, _Pyproject)
        except ValueError as error:
            raise EngineError(f"its {PYPROJECT} cannot be read: {error}") from None

    @property
    def requires_python(self) -> str:
        return self._pyproject.project.requires_python

    @property
    def uv_sources(self) -> Any:
        return self._pyproject.tool.uv.get("sources", {})

    def requirement_files(self) -> list[str]:
        """Return the files to install from. As in OpenEnv's images, pyproject.toml wins over a requirements.txt."""
        project = self._pyproject.project
        if project.dependencies or "dependencies" in project.dynamic:
            return [PYPROJECT]
        return [name for name in _REQUIREMENTS if (self.folder / name).is_file()]

    def requirements(self) -> list[object]:
        """Return exactly the inputs of an installation, so that it is repeated only when one of them changes."""
        project = self._pyproject.project
        if project.dependencies:
            return [project.requires_python, project.dependencies, self._pyproject.tool.uv]
        files = sorted(each.relative_to(self.folder) for each in self.folder.rglob("*"))
        return [(str(file), (self.folder / file).read_bytes()) for file in files if affects_installation(file)]

    def link(self, links: Path) -> Imports:
        """Create symlinks in `links`, so that the folder can be imported as both `NAME` and `envs.NAME`."""
        app = self._app()
        mapped = {name: self.folder / path for name, path in self._pyproject.tool.setuptools.package_dir.items()}
        root = mapped.pop("", self.folder / "src")
        names = [name for name, path in mapped.items() if path == self.folder]
        names += [re.split("[.:]", app.removeprefix("envs."))[0], self._original_name, self._manifest.get("name", "")]
        names = [re.sub(r"\W", "_", str(name)) for name in [*names, "openenv_folder"] if name]
        names = [name for name in names if not any(_has_module(each, name) for each in (self.folder, root))]
        targets = dict.fromkeys(names, self.folder) | {name: path for name, path in mapped.items() if "." not in name}
        shutil.rmtree(links, ignore_errors=True)
        (links / "envs").mkdir(parents=True)
        for name, target in targets.items():
            (links / "envs" / name).symlink_to(target)
        return Imports(app, [str(self.folder), str(root)], [str(links / "envs"), str(links)], names)

    def _app(self) -> str:
        """Return the app as MODULE:NAME.

        Older manifests omit it, so fall back to the `server` script or `server.app`.
        """
        module = self._pyproject.project.scripts.get("server", _USUAL_MODULE).partition(":")[0]
        app = str(self._manifest.get("app") or f"{module}:app")
        if not _APP.fullmatch(app):
            raise EngineError(
                f"its {MANIFEST} must give `app` as MODULE:NAME, such as server.app:app, not {app[:200]!r}"
            )
        return app


def _has_module(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() or (folder / f"{name}.py").is_file()
