"""Equivalent spellings that `meaning` does not normalise: signals, images, paths and health checks."""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable

from envhost_configdebug.common.base import Path
from envhost_configdebug.common.equivalence import NormalForm, Values, short_image, with_strings, without_braces

_LINUX_SIGNALS = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP
    TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"""
_NUMBERS = {name: number for number, name in enumerate(_LINUX_SIGNALS.split(), 1)}
_NUMBERS |= {"IOT": 6, "CLD": 17, "POLL": 29, "RTMIN": 34, "RTMAX": 64}
_HEALTH_DEFAULTS = (("interval", 30), ("timeout", 30), ("start-period", 0), ("retries", "3"))
_PLAIN_WORD = re.compile(r"[\w./:@%+,-]+|-[\w./:@%+,=-]+")


def normal_form(original: Values) -> NormalForm:
    folders = _working_folders(original)

    def normal(path: Path, value: Hashable) -> tuple[Path, Hashable]:
        match path[-1], value:
            case "STOPSIGNAL", (str(signal),):
                return path, _signal_number(signal)
            case "FROM", (str(image), *flags):
                return path, (short_image(image), *flags)
            case "HEALTHCHECK", ("CMD", (str(form), *words), *flags):
                form = "exec" if form == "shell" and all(map(_PLAIN_WORD.fullmatch, map(str, words))) else form
                return path, ("CMD", (form, *words), *(each for each in flags if each not in _HEALTH_DEFAULTS))
            case _, tuple(arguments) if path[2:3] == ("COPY",):
                return path, _copied(arguments, folders.get(path))
            case _, ("shell", *_):
                return path, with_strings(value, lambda word: word if "'" in word else without_braces(word))
        return path, value

    return normal


def _working_folders(original: Values) -> dict[Path, str]:
    """Returns the working directory of each COPY whose preceding WORKDIR is a literal absolute path."""
    folders: dict[Path, str] = {}
    for (*stage, key), order in ((path, value) for path, value in original.items() if path):
        counts: Counter[Hashable] = Counter()
        for name in order if key == "order of steps" and isinstance(order, tuple) else ():
            counts[name] += 1
            match name, original.get((*stage, "WORKDIR", counts["WORKDIR"])):
                case "COPY", (str(folder),) if folder.startswith("/"):
                    folders[(*stage, name, counts[name])] = folder
    return folders


def _copied(arguments: tuple[Hashable, ...], folder: str | None) -> Hashable:
    """Normalises COPY's arguments: the destination becomes absolute, and each source loses its trailing slash."""
    paths = [each for each in arguments if isinstance(each, str)]
    flags = arguments[len(paths) :]
    if len(paths) < 2 or paths[0].startswith("<<") or not all(map(_is_flag, flags)):
        return arguments
    *sources, target = paths
    if folder:
        target = folder if target in (".", f"{folder}/") else posixpath.join(folder, target)
    return (*(source.rstrip("/") for source in sources), target, *flags)


def _is_flag(argument: Hashable) -> bool:
    return isinstance(argument, tuple) and argument[0] in ("from", "chown", "chmod", "link")


def _signal_number(signal: str) -> Hashable:
    found = re.fullmatch(r"SIG([A-Z]\w*)?([-+]?[0-9]{1,9})?", signal)
    if not found or (found[1] and found[1] not in _NUMBERS):
        return signal
    return _NUMBERS.get(found[1], 0) + int(found[2] or 0)
