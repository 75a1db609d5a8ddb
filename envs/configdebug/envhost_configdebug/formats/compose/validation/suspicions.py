"""Findings that are often intentional in a Compose file. They count only if the user says that the file is broken."""

import re
from collections.abc import Container, Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.syntax.nodes import Node, Route, dotted, everything

_DOLLAR = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)", re.ASCII)
_HASH = re.compile(r"(?<!\$)\$(?:\d[a-z]?|apr1|argon2\w*)\$")
_USUAL_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|(?:https?|ftp|no|all)_proxy")


def findings(root: Node, variables: Container[str]) -> Iterator[Finding]:
    """Reports each `$` that Compose would interpolate but that seems intended for the container.

    `variables` are the names that are known to be set.
    """
    for name, service in root["services"].fields.items():
        own = _set_in_container(service)
        for route, node, parent in everything(service, ("services", name)):
            if "$" in node.raw and (lost := _unmeant(node.raw, variables, own if _is_command(route) else ())):
                message = (
                    f'{dotted(route)}: The "{lost[0][1] or lost[0][2]:.80}" variable is not set. Defaulting to a blank'
                    " string. You may need to escape any $ with another $"
                )
                repaired = node.raw
                for found in reversed(lost[:20]):
                    repaired = f"{repaired[: found.start()]}${repaired[found.start() :]}"
                yield Finding(node.head.line, message, "dollar", Violation(route, node, parent, repaired), silent=True)


def _unmeant(value: str, variables: Container[str], own: Container[str]) -> list[re.Match[str]]:
    """Returns the variables that are in a password hash or a word, oddly named, or set only in the container."""
    is_hash = bool(_HASH.search(value))
    return [
        found
        for found in _DOLLAR.finditer(value)
        if (name := found[1] or found[2]) and name not in variables
        if is_hash
        or name in own
        or not _USUAL_NAME.fullmatch(name)
        or (found[2] and value[found.start() - 1 : found.start()].isalnum())
    ]


def _is_command(route: Route) -> bool:
    return route[2] in ("command", "entrypoint", "healthcheck")


def _set_in_container(service: Node) -> set[str]:
    """Returns the variables that the service sets to a literal value."""
    environment = service["environment"]
    pairs = [(name, node.raw) for name, node in environment.fields.items()]
    pairs += [(name, value) for name, _, value in (item.raw.partition("=") for item in environment.items)]
    return {name for name, value in pairs if value and "$" not in value}
