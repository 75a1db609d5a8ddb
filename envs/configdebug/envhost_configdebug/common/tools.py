"""Runs a real tool in an empty folder with an empty environment. The format must sanitise the file first."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envhost import GradingFailed


def run_tool(
    command: Sequence[str], files: Mapping[str, str], timeout_s: float = 60
) -> subprocess.CompletedProcess[str]:
    """Runs `command` in a new folder that contains only `files`, which maps relative paths to texts.

    The folder's path is removed from the output.
    """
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
