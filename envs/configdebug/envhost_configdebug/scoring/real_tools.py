"""The `tools` long grader: the real tool's verdict on each task's best submission."""

import os
import platform
import shutil
from pathlib import Path
from typing import Any

from envhost import Ending, GradingFailed, LongGrader, Verdict
from envhost_configdebug.common.base import AnyFormat, Sample, ToolVerdict
from envhost_configdebug.files.submission import read_submission
from envhost_configdebug.scoring.puzzle import Puzzle

_LONGEST_MESSAGE = 2000


def _grade(ending: Ending) -> Verdict:
    tasks: dict[str, Any] = {}
    for puzzle, best in zip(ending.scenario, ending.state.best, strict=False):
        if best.action is not None:
            accepted, message = _verdict(puzzle, ending.actions[best.action].fixed_config)
            tasks[puzzle.format.task_id] = {"accepted": accepted, "message": message[:_LONGEST_MESSAGE]}
    return Verdict(sum(task["accepted"] for task in tasks.values()) / len(ending.scenario), {"tasks": tasks})


def _verdict(puzzle: Puzzle, text: str) -> ToolVerdict:
    programs = _programs(puzzle.format)
    submission = read_submission(puzzle.format, text, puzzle.broken)
    if submission.past_limit:
        return ToolVerdict(False, submission.findings[0].message)
    return puzzle.format.judge([Sample(submission.text, schema=puzzle.schema)], programs)[0]


def _programs(format: AnyFormat) -> dict[str, str]:
    found = {}
    for name, package in format.programs.items():
        path = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}{os.pathsep}/usr/sbin")
        if path is None:
            source = "the system's package manager has it"
            if package:
                source = f"conda-forge has it as {package}, unless it has no build for {platform.machine()}"
            raise GradingFailed(f"{name} is not on the environment's PATH; {source}")
        found[name] = str(Path(path).absolute())
    return found


TOOLS = LongGrader(
    _grade,
    version="1",
    deadline_s=180,
    description="The share of tasks whose best submission the format's real tool accepts.",
)
