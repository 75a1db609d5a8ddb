"""Equivalent spellings that `meaning` does not normalise: a port's name and number, images, and defaults."""

from collections import defaultdict
from collections.abc import Hashable

from envhost_configdebug.common.base import Path
from envhost_configdebug.common.equivalence import NormalForm, Values, short_image
from envhost_configdebug.documents.syntax.nodes import leaf

_DEFAULTS = {
    **dict.fromkeys(("optional", "privileged", "hostNetwork", "suspend", "readOnlyRootFilesystem"), leaf(False)),
    "initialDelaySeconds": 0,
    "volumeMode": "Filesystem",
}


def normal_form(original: Values) -> NormalForm:
    container_ports, service_ports = _numbers(original, "containerPort"), _numbers(original, "port")

    def normal(path: Path, value: Hashable) -> tuple[Path, Hashable] | None:
        if "spec" not in path:
            return path, value
        match path[-3:]:
            case (_, "httpGet" | "tcpSocket", "port") | (_, _, "targetPort"):
                return path, container_ports.get(value, value)
            case ("service", "port", "name") if value in service_ports:
                return (*path[:-1], "number"), service_ports[value]
            case (_, _, "image") if isinstance(value, str):
                return path, short_image(value)
        return None if path[-1] in _DEFAULTS and value == _DEFAULTS[str(path[-1])] else (path, value)

    return normal


def _numbers(original: Values, key: str) -> dict[Hashable, Hashable]:
    """Maps each port name to its number, if the file uses only one number for that name."""
    found: dict[Hashable, set[Hashable]] = defaultdict(set)
    for path, number in original.items():
        if path[-3::2] == ("ports", key) and (name := original.get((*path[:-1], "name"))):
            found[name].add(number)
    return {name: numbers.pop() for name, numbers in found.items() if len(numbers) == 1}
