"""An evaluation's files. Lines are appended and flushed, so a process that is killed loses at most half a line."""

import json
import os
from pathlib import Path
from typing import Any

from envhost.runs.evaluation import EvaluationError
from envhost_agents.runs import hold_folder

RUN = "run.json"
EPISODES = "episodes.jsonl"
REPLIES = "replies.jsonl"
USAGE = "usage.jsonl"
READABLE_REPORT = "report.md"


class Folder:
    """Held by one evaluation at a time, until `release`."""

    def __init__(self, path: Path, mark: str = RUN) -> None:
        self.path = path
        self._lock = hold_folder(path, mark, "evaluation", EvaluationError)

    def release(self) -> None:
        self._lock.release()

    def read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).exists() else None

    def write(self, name: str, text: str) -> None:
        draft = self.path / f".{name}"
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(self.path / name)

    def remove(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def lines(self, name: str) -> list[Any]:
        """The whole lines of a file. An unfinished last one is cut off, so that the next starts cleanly."""
        content = self.read(name) or b""
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:
            os.truncate(self.path / name, len(whole))
        return [json.loads(line) for line in whole.splitlines() if line.strip()]

    def append(self, name: str, data: Any) -> None:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(data) + "\n")
