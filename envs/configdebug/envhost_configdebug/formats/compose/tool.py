"""Runs `docker-compose config` on a file, without letting it open anything that the file names."""

import json
import re
from collections.abc import Mapping
from typing import Any

from envhost_configdebug.common.base import ParseError, ToolVerdict
from envhost_configdebug.common.tools import run_tool
from envhost_configdebug.formats.compose.syntax import merging, parts

_OPENS_FILES = re.compile(r"include|extends|env_file|label_file|[\\!]", re.IGNORECASE)
"""The keys that make Compose read a file, and the escapes and tags that could spell one."""
_REQUIRED_VARIABLE = re.compile(r"(\$\{\w+:?)\?[\w .,-]*\}")


def verdict(program: str, text: str, context: Mapping[str, str]) -> ToolVerdict:
    """Judges the file merged over the `context` files. A context file that is included or extended is not merged."""
    others = {name: each for name, each in context.items() if not parts.is_env_file(name)}
    folder = _Folder({name: f"context-{index}.yaml" for index, name in enumerate(others)})
    try:
        files = {folder.names[name]: folder.made_safe(each) for name, each in others.items()}
        files["compose.yaml"] = folder.made_safe(text)
    except ParseError as error:
        return ToolVerdict(False, f"not shown to docker-compose, as it may name other files: {error}")
    merged = [word for name in files if name not in folder.named for word in ("-f", name)]
    flags = ["--no-consistency"] if folder.lacks_included else []
    # The engine's address is a socket that does not exist: `config` needs none.
    done = run_tool([program, "--host", "unix://none.sock", *merged, "config", "--quiet", *flags], files)
    return ToolVerdict(done.returncode == 0, done.stderr.strip())


class _Folder:
    """Rewrites files so that every path is either removed or replaced with the entry of `names` for a context file."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names
        self._given = parts.GivenFiles(names)
        self.named: set[str] = set()
        self.lacks_included = False

    def made_safe(self, text: str) -> str:
        if _OPENS_FILES.search(text):
            root = merging.load(text)
            data = self._without_files(root.value)
            paths = [self._own_name(path) for path in parts.included(root)]
            self.lacks_included |= bool(root["include"].value) and not (paths and all(paths))
            if any(paths):
                data["include"] = list(filter(None, paths))
            text = json.dumps(data, ensure_ascii=False)
        return _REQUIRED_VARIABLE.sub(r"\1-1}", text)

    def _own_name(self, path: Any) -> str | None:
        if name := self._given.find(str(path)):
            self.named.add(self.names[name])
            return self.names[name]
        return None

    def _without_files(self, data: Any, depth: int = 0) -> Any:
        if isinstance(data, list):
            return [self._without_files(item, depth + 1) for item in data]
        if not isinstance(data, dict):
            return data
        dropped = {"<<"} | ({"include"} if depth == 0 else {"env_file", "label_file"} if depth > 1 else set())
        kept = {key: self._without_files(value, depth + 1) for key, value in data.items() if key not in dropped}
        if isinstance(kept.get("extends"), dict) and "file" in kept["extends"]:
            kept["extends"]["file"] = self._own_name(kept["extends"]["file"])
            if not kept["extends"]["file"]:
                del kept["extends"]
                kept.setdefault("image", "from-another-file")
        return kept
