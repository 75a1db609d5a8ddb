"""Finds the usable configuration files in a user's folder, for `folder_tasks`."""

import logging
import os
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envhost import DatasetError, InvalidOptions
from envhost.textfiles import open_text
from envhost_configdebug.common.base import MAX_BYTES
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.own_files import own_puzzle
from envhost_configdebug.models import Options

log = logging.getLogger("envhost.configdebug")

MAX_FILES = 5_000
MAX_TOTAL_BYTES = 16 * 1024 * 1024
VARIANTS = 16
"""The number of seeds for each file. Each seed injects different faults."""

_NOT_OWN = {".git", ".venv", "venv", "node_modules", "vendor", "__pycache__", "__MACOSX"}
_YAML = r"\.ya?ml$"
_FILE_TYPES = (
    ("dockerfile", r"(?:/|\.)(?:docker|container)file$|/(?:docker|container)file[.-](?!dockerignore$|md$)[^/]+$", ""),
    ("json", r"\.jsonc?$", ""),
    ("github-actions", _YAML, r"^jobs:[ \t]*(?:#.*)?$[\s\S]*^ +(?:runs-on|uses):"),
    ("compose", _YAML, r"\A(?![\s\S]*^(?:stages|script):)[\s\S]*^services:[\s\S]*^ +(?:image|build|extends):"),
    ("compose", rf"/(?:docker-)?compose[^/]*{_YAML}", ""),
    ("kubernetes", _YAML, r"\A(?=[\s\S]*^apiVersion:)(?=[\s\S]*^kind:)(?=[\s\S]*^metadata:)"),
    ("yaml", _YAML, ""),
    ("nginx", r"\.(?:conf|nginx)$|/sites-available/[^/]+$", r"^[ \t]*(?:server|location|http|upstream|map)\b[^;\n]*\{"),
)
"""(File type, path pattern, content pattern). A file gets the first type for which both patterns match."""


def rows_by_file_type(folder: Path) -> dict[str, list[dict[str, str]]]:
    """Returns a data set row for each usable file below `folder`, grouped by file type."""
    by_type: dict[str, list[dict[str, str]]] = defaultdict(list)
    for file_type, path, text in _usable_files(folder):
        by_type[file_type].append({"path": path, "config": text})
    if not by_type:
        raise DatasetError(f"{folder} has no usable file of any of these types: {', '.join(all_formats())}")
    return by_type


def _usable_files(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each file's type, path and text. Exact copies are skipped, so that no text appears in two splits."""
    texts: set[str] = set()
    size = 0
    for path in _paths(folder):
        name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
        candidates = [(each, content) for each, names, content in _FILE_TYPES if re.search(names, f"/{name.lower()}")]
        if not candidates:
            continue
        try:
            with open_text(path) as file:
                text = file.read(MAX_BYTES + 1)
            file_type = next((each for each, content in candidates if re.search(content, text, re.MULTILINE)), None)
            if file_type is None or text in texts:
                continue
            own_puzzle(
                all_formats()[file_type], Options(config=text, tolerate=True, difficulty="easy"), random.Random(0)
            )
        except (OSError, UnicodeError, InvalidOptions) as error:
            log.warning("%s is left out: %s", path, error.message if isinstance(error, InvalidOptions) else error)
            continue
        texts.add(text)
        size += len(text.encode())
        if len(texts) > MAX_FILES or size > MAX_TOTAL_BYTES:
            raise DatasetError(f"{folder} has more than {MAX_FILES:,} files, or {MAX_TOTAL_BYTES >> 20} MiB of them")
        yield file_type, name, text


def _paths(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        raise DatasetError(f"{folder} is not a folder")
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _NOT_OWN)
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())
