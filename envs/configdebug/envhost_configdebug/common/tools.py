"""Runs a real tool in an empty folder with an empty environment. Making the file safe is the format's job."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envhost import GradingFailed


def run_tool(
    command: Sequence[str], files: Mapping[str, str], timeout_s: float = 60
) -> subprocess.CompletedProcess[str]:
    """Run `command` in a new folder that holds only `files` (text by relative path). Its output omits the folder."""
    with tempfile.TemporaryDirectory(prefix="envhost-tool-") as folder:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env={},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout_s,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GradingFailed(f"{Path(command[0]).name} gave no verdict: {error}") from error
    if done.returncode < 0:
        raise GradingFailed(f"{Path(command[0]).name} was killed by signal {-done.returncode}")
    done.stdout, done.stderr = (output.replace(f"{folder}/", "") for output in (done.stdout, done.stderr))
    return done
