"""Finds the line of an environment's code at which a call is stuck."""

import itertools
import re
import site
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Frame = tuple[str, int, str]
"""A file, a line and a function."""

_FRAME = re.compile(r'^  File "(/.+)", line (\d+) in (.+)$', re.MULTILINE)
_CHECKER = Path(__file__).parent
_PACKAGES = (*site.getsitepackages(), site.getusersitepackages())


def place_in_stacks(stacks: str) -> str:
    """The place in what `faulthandler` wrote, which has the main thread last."""
    return _place(frame for thread in reversed(stacks.split("\n\n")) for frame in _frames_of_thread(thread))


def place_in_coroutine(coroutine: Any) -> str:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        coroutine = coroutine.cr_await
    return _place(reversed(frames))


def is_authors(file: str) -> bool:
    """Whether a file belongs neither to Python, nor to an installed package, nor to envhost."""
    return not file.startswith((*_PACKAGES, sysconfig.get_path("stdlib"), f"{_CHECKER.parent}/"))


def _frames_of_thread(stack: str) -> Iterator[Frame]:
    """From the innermost frame out, as far as the start of the watched process."""
    frames = ((file, int(line), function) for file, line, function in _FRAME.findall(stack))
    return itertools.takewhile(lambda frame: Path(frame[0]) != _CHECKER / "watch.py", frames)


def _place(innermost_first: Iterable[Frame]) -> str:
    """The innermost line of the author's or, since an environment may be installed, of any package but envhost."""
    frames = [frame for frame in innermost_first if not Path(frame[0]).is_relative_to(_CHECKER.parent)]
    own = [frame for frame in frames if is_authors(frame[0])]
    installed = [frame for frame in frames if frame[0].startswith(_PACKAGES)]
    return next((f"{file}:{line} in {function}" for file, line, function in own + installed), "")
