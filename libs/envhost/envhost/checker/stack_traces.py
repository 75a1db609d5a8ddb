"""Finds the line of an environment's code at which a call is stuck."""

import itertools
import re
import site
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Frame = tuple[str, int, str]
"""A file name, a line number and a function name."""

_FRAME = re.compile(r'^  File "(/.+)", line (\d+) in (.+)$', re.MULTILINE)
_CHECKER = Path(__file__).parent
_PACKAGES = (*site.getsitepackages(), site.getusersitepackages())


def place_in_stacks(stacks: str) -> str:
    """Return the location of the stuck code in the output of `faulthandler`, which lists the main thread last."""
    return _place(frame for thread in reversed(stacks.split("\n\n")) for frame in _frames_of_thread(thread))


def place_in_coroutine(coroutine: Any) -> str:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        coroutine = coroutine.cr_await
    return _place(reversed(frames))


def is_authors(file: str) -> bool:
    """Return whether a file is outside the standard library, the installed packages and envhost."""
    return not file.startswith((*_PACKAGES, sysconfig.get_path("stdlib"), f"{_CHECKER.parent}/"))


def _frames_of_thread(stack: str) -> Iterator[Frame]:
    """Yield a thread's frames from the innermost outwards, stopping at the entry point of the watched process."""
    frames = ((file, int(line), function) for file, line, function in _FRAME.findall(stack))
    return itertools.takewhile(lambda frame: Path(frame[0]) != _CHECKER / "watchdog.py", frames)


def _place(innermost_first: Iterable[Frame]) -> str:
    """Format the innermost frame in the author's code.

    If there is none, use the innermost frame in any package except envhost, because the environment may be installed.
    """
    frames = [frame for frame in innermost_first if not Path(frame[0]).is_relative_to(_CHECKER.parent)]
    own = [frame for frame in frames if is_authors(frame[0])]
    installed = [frame for frame in frames if frame[0].startswith(_PACKAGES)]
    return next((f"{file}:{line} in {function}" for file, line, function in own + installed), "")
