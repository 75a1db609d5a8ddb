"""An evaluation's files. Each line is flushed when it is appended, so a killed process loses at most one line."""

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
    """An evaluation's folder, which stays locked until `release` is called."""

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
        """Parse a JSON Lines file. An incomplete last line is removed, so that the next append starts on a new line."""
        content = self.read(name) or b""
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:
            os.truncate(self.path / name, len(whole))
        return [json.loads(line) for line in whole.splitlines() if line.strip()]

    def append(self, name: str, data: Any) -> None:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(data) + "\n")
