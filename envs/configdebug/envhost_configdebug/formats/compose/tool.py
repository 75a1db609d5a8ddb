"""Asks `docker-compose config` about a file, without letting it open anything that the file names."""

import json
import re
from typing import Any

from envhost_configdebug.common.base import ToolVerdict, Unreadable
from envhost_configdebug.common.sandbox import run_tool
from envhost_configdebug.formats.compose import merging

_OPENS_FILES = re.compile(r"include|extends|env_file|label_file|[\\!]", re.IGNORECASE)
"""The keys that make Compose read a file, and the escapes and tags that could spell one."""
_REQUIRED_VARIABLE = re.compile(r"(\$\{\w+:?)\?[\w .,-]*\}")


def verdict(program: str, text: str) -> ToolVerdict:
    flags = []
    if _OPENS_FILES.search(text):
        try:
            data = merging.load(text).value
        except Unreadable as error:
            return ToolVerdict(False, f"not shown to docker-compose, as it may name other files: {error}")
        flags = ["--no-consistency"] if isinstance(data, dict) and data.get("include") else []
        text = json.dumps(_without_files(data), ensure_ascii=False)
    files = {"compose.yaml": _REQUIRED_VARIABLE.sub(r"\1-1}", text)}
    # The engine's address is a socket that does not exist: `config` needs none.
    done = run_tool([program, "--host", "unix://none.sock", "-f", "compose.yaml", "config", "--quiet", *flags], files)
    return ToolVerdict(done.returncode == 0, done.stderr.strip())


def _without_files(data: Any, depth: int = 0) -> Any:
    if isinstance(data, list):
        return [_without_files(item, depth + 1) for item in data]
    if not isinstance(data, dict):
        return data
    dropped = {"<<"} | ({"include"} if depth == 0 else {"env_file", "label_file"} if depth > 1 else set())
    kept = {key: _without_files(value, depth + 1) for key, value in data.items() if key not in dropped}
    if isinstance(kept.get("extends"), dict) and "file" in kept["extends"]:
        del kept["extends"]
        kept.setdefault("image", "from-another-file")
    return kept
