"""Installs a folder's requirements into a virtual environment of its own, with uv."""

import hashlib
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from envhost_launcher.engine import EngineError
from envhost_launcher.folders.project import Project

LONGEST_S = 3600
_OPENENV = ("openenv", "openenv-core")
_CAUSE_CHARS = 1500


class Installation:
    def __init__(self, project: Project, code: str, venv: Path, variables: Mapping[str, str]) -> None:
        """`code` is a digest of the folder's code. uv and its builds run with the environment variables `variables`."""
        self.python = venv / "bin" / "python"
        self._project, self._venv, self._variables = project, venv, variables
        needs = msgspec.json.encode([str(venv), repr(project.requirements())])
        self._record = venv / f"installed-{hashlib.sha256(needs).hexdigest()[:16]}.txt"
        self._built = venv / f"built-{code[:16]}"

    @property
    def is_current(self) -> bool:
        """Whether the installation is up to date. A local requirement, such as `./lib`, also depends on the code."""
        if not (self._record.is_file() and self.python.exists()):
            return False
        return self._built.exists() or f" @ {self._project.folder.as_uri()}" not in self.packages

    @property
    def packages(self) -> str:
        """The name and version of every installed package."""
        return self._record.read_text()

    def install(self) -> None:
        """Install from scratch, so that the result does not depend on earlier installs. uv's cache makes that quick."""
        self._uv("venv", "--clear", "--no-project", "--python", self._interpreter(), self._venv)
        target = ("--python", self.python)
        if files := self._project.requirement_files():
            self._uv(
                "pip", "install", *target, *self._without_checkout(), *(f"--requirements={each}" for each in files)
            )
        if not re.search(rf"(?m)^({'|'.join(_OPENENV)})(==| @)", self._uv("pip", "freeze", *target)):
            self._uv("pip", "install", *target, "openenv")  # Some folders omit it, because OpenEnv's base image has it.
        (draft := self._venv / "installed.new").write_text(self._uv("pip", "freeze", *target))
        self._built.touch()
        draft.replace(self._record)

    def _interpreter(self) -> str:
        """Return this process's Python if it is suitable, or else a version range for uv to find or download."""
        wanted = self._project.requires_python
        try:
            return sys.executable if SpecifierSet(wanted).contains(platform.python_version(), True) else wanted
        except InvalidSpecifier:
            raise EngineError(f"its requires-python, {wanted[:100]!r}, is not a range of versions") from None

    def _without_checkout(self) -> list[str]:
        """Return uv flags that replace a local OpenEnv checkout, which the copy is not inside, with its release."""
        sources = self._project.uv_sources
        return [f"--no-sources-package={name}" for name in _OPENENV if "path" in sources.get(name, ())]

    def _uv(self, *arguments: str | Path) -> str:
        command = [find_uv_bin(), "--color=never", "--no-progress", *map(str, arguments)]
        try:
            result = subprocess.run(
                command,
                cwd=self._project.folder,
                env={**self._variables, "UV_NO_WRAP": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=LONGEST_S,
            )
        except subprocess.TimeoutExpired:
            raise EngineError(f"its requirements were not installed within {LONGEST_S:,} s") from None
        if result.returncode:
            raise EngineError(f"its requirements cannot be installed: {_cause_in(result.stderr)}")
        return result.stdout


def _cause_in(output: str) -> str:
    """Put uv's error on one line. A long error keeps its start, which names the package, and its end, the cause."""
    cause = " ".join(re.sub("[×├╰─▶│]", " ", re.split(r"(?m)^(?:error: |\s*× )", output, maxsplit=1)[-1]).split())
    return (
        cause if len(cause) <= _CAUSE_CHARS else f"{cause[: _CAUSE_CHARS // 3]} ... {cause[-_CAUSE_CHARS * 2 // 3 :]}"
    )
