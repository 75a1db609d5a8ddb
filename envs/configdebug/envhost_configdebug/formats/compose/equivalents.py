"""Equivalent spellings that `meaning` does not normalise: defaults, variables, images, and settings with two names."""

import re
from collections.abc import Hashable

from envhost_configdebug.common.base import Path
from envhost_configdebug.common.equivalence import NormalForm, Values, short_image, with_strings, without_braces
from envhost_configdebug.documents.syntax.nodes import leaf
from envhost_configdebug.formats.compose.syntax import values

_DEFAULTS: dict[Path, Hashable] = {
    ("volumes", "driver"): "local",
    ("volumes", "external"): leaf(False),
    ("networks", "driver"): "bridge",
    ("networks", "external"): leaf(False),
    ("services", "restart"): "no",
}
_TWINS: dict[Path, str] = {
    ("deploy", "replicas"): "scale",
    ("deploy", "resources", "limits", "cpus"): "cpus",
    ("deploy", "resources", "limits", "memory"): "mem_limit",
    ("deploy", "resources", "limits", "pids"): "pids_limit",
    ("deploy", "resources", "reservations", "memory"): "mem_reservation",
}
_NEEDS_NO_SHELL = re.compile(r"""(?>[\w ./:@,-]++|'[^'$]*+'|"[^"$`\\]*+")++""")


def normal_form(original: Values) -> NormalForm:
    return _normal


def _normal(path: Path, value: Hashable) -> tuple[Path, Hashable] | None:
    if len(path) == 3 and (path[0], path[2]) in _DEFAULTS and value == _DEFAULTS[path[0], path[2]]:
        return None
    service, setting = path[:2], path[2:]
    match setting if path[:1] == ("services",) else (), value:
        case ("image",), str(image):
            value = short_image(image)
        case ("ports", str(port)), _:
            setting = ("ports", without_braces(port).removeprefix("0.0.0.0:"))
        case ("volumes", str(target)), _:
            setting = ("volumes", without_braces(target).rstrip("/"))
        case ("healthcheck", "test"), ("CMD-SHELL", str(command)) if _NEEDS_NO_SHELL.fullmatch(command):
            value = ("CMD", *values.command(command))
        case twin, _ if twin in _TWINS:
            setting = (_TWINS[twin],)
    return (*service, *setting), with_strings(value, without_braces)
