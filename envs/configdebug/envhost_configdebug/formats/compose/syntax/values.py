"""Parses ports, mounts, durations, sizes and commands. Each parser raises ValueError with Compose's own message."""

import ipaddress
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from envhost_configdebug.documents.syntax.nodes import Route

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_COMMAND_PIECE = re.compile(r"""(\s+)|'([^']*)'|"((?>[^"\\]|\\.)*+)"|((?>[^\s"'\\]|\\.)++)|(.[\s\S]*)""", re.DOTALL)
_MOUNT_OPTIONS = {"ro", "rw", "z", "Z", "nocopy", "cached", "delegated", "consistent"}
_MOUNT_OPTIONS |= {prefix + name for prefix in ("", "r") for name in ("private", "shared", "slave")}


class Port(NamedTuple):
    address: str
    published: str
    target: str
    protocol: str

    def __str__(self) -> str:
        return ":".join(self[:3]).lstrip(":") + f"/{self.protocol}"


class Mount(NamedTuple):
    type: str
    source: str
    target: str
    options: tuple[str, ...]


def has_variable(value: Any) -> bool:
    """Returns whether the value contains a variable, and so is known only when Compose runs."""
    return isinstance(value, str) and "$" in value and bool(re.search(r"\$[{\w]", value.replace("$$", "")))


def check_interpolation(value: str) -> None:
    depth = 0
    for match in re.finditer(r"\$\$|\$\{(?:[A-Za-z_]\w*(?:(?=\})|:?[-+?]))?|\}", value, re.ASCII):
        if match[0] == "${":
            depth = -1
            break
        depth = max(depth + match[0].startswith("${") - (match[0] == "}"), 0)
    if depth:
        raise ValueError(f"invalid interpolation format in {value!r}. You may need to escape any $ with another $")


def port(value: Any) -> Port:
    if isinstance(value, dict):
        if not value.get("target"):
            raise ValueError("is missing a target port")
        parts = (value.get("host_ip", ""), value.get("published", ""), value["target"], value.get("protocol", "tcp"))
        address, published, target, protocol = map(str, parts)
    else:
        *first, last = str(value).rsplit(":", 2)
        address, published = ["", "", *first][-2:]
        target, _, protocol = last.partition("/")
        protocol = protocol.lower() or "tcp"
    if protocol not in ("tcp", "udp", "sctp"):
        raise ValueError(f"invalid proto: {protocol}")
    if address:
        try:
            ipaddress.ip_address(address.strip("[]"))
        except ValueError:
            raise ValueError(f"invalid IP address: {address}") from None
    targets = _port_range(target, "containerPort", 1)
    if published and len(_port_range(published, "hostPort", 0)) != len(targets) > 1:
        raise ValueError(f"invalid ranges specified for container and host Ports: {target} and {published}")
    return Port(address.strip("[]"), published, target, protocol)


def _port_range(text: str, side: str, lowest: int) -> range:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    ports = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not ports or ports[0] < lowest or ports[-1] > 65535:
        raise ValueError(f"invalid {side}: {text}")
    return ports


def mount(value: Any) -> Mount:
    if isinstance(value, dict):
        return _long_mount(value)
    parts = re.findall(r"(?:^|:)((?:[A-Za-z]:(?=[\\/]))?[^:]*)", re.sub(r"\$\{[^}$]*\}", _hide_colons, str(value)))
    if not all(parts) or str(value).startswith(":"):
        raise ValueError(f"invalid spec: {value}: empty section between colons")
    if len(parts) > 3 and not has_variable(value):
        raise ValueError(f"invalid spec: {value}: too many colons")
    source, target, options = ["", parts[0], ""] if len(parts) == 1 else [*parts, ""][:3]
    is_path = re.match(r"[./~$\\]|[A-Za-z]:", source)
    return Mount("bind" if is_path else "volume", source, target, tuple(sorted({*options.split(",")} - {"", "rw"})))


def _hide_colons(match: re.Match[str]) -> str:
    return match[0].replace(":", "\N{RATIO}")


def _long_mount(value: dict[str, Any]) -> Mount:
    kind, source, target = (str(value.get(key) or "") for key in ("type", "source", "target"))
    if not target:
        raise ValueError("is missing a mount target")
    if kind == "bind" and not source:
        raise ValueError('invalid mount config for type "bind": field Source must not be empty')
    settings = {key: item for key, item in value.items() if key not in ("type", "source", "target", "bind", "volume")}
    for group in ("bind", "volume"):
        settings |= value[group] if isinstance(value.get(group), dict) else {}
    options = set()
    for key, item in settings.items():
        if key in ("read_only", "nocopy"):
            options |= {"ro" if key == "read_only" else key} if str(item).lower() == "true" else set()
        elif (key, item) != ("create_host_path", True):
            options.add(str(item) if str(item) in _MOUNT_OPTIONS else f"{key}={item}")
    return Mount(kind, re.sub(r"\$\{[^}$]*\}", _hide_colons, source), target, tuple(sorted(options)))


def duration(value: Any) -> float:
    """Parses a duration, and returns it in seconds."""
    text = str(value)
    if text == "0":
        return 0
    parts = re.findall(rf"({_NUMBER})([^\d.]*)", text.lstrip("+-"))
    if not parts or "".join(map("".join, parts)) != text.lstrip("+-"):
        raise ValueError(f'time: invalid duration "{text}"')
    for _, unit in parts:
        if unit not in _SECONDS:
            raise ValueError(f'time: {f"unknown unit {unit!r}" if unit else "missing unit"} in duration "{text}"')
    return round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 9) * (-1 if text[0] == "-" else 1)


def size(value: Any) -> int:
    """Parses a size, and returns it in bytes."""
    if str(value) == "-1":
        return -1
    match = re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", str(value).lower())
    if not match:
        raise ValueError(f"invalid size: '{value}'")
    if not re.fullmatch(r"b?|[kmgtp](?:i?b)?", match[2]):
        raise ValueError(f"invalid suffix: '{match[2]}'")
    return int(float(match[1]) * 1024 ** "bkmgtp".index(match[2][:1] or "b"))


def number(value: Any) -> float:
    if not re.fullmatch(rf"[-+]?{_NUMBER}(?:[eE][-+]?\d\d?)?", str(value)):
        raise ValueError(f'failed to cast to expected type: "{value}" is not a number')
    return float(value)


def integer(value: Any) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,19}", str(value)):
        raise ValueError(f'failed to cast to expected type: "{value}" is not a whole number')
    return int(value)


def count(value: Any) -> int:
    if integer(value) < 0:
        raise ValueError("must be greater than or equal to 0")
    return int(value)


def boolean(value: Any) -> str:
    word = str(value).lower()
    if word not in ("true", "y", "yes", "on", "false", "n", "no", "off"):
        raise ValueError(f"failed to cast to expected type: invalid boolean: {value}")
    return str(word in ("true", "y", "yes", "on")).lower()


def command(value: Any) -> tuple[str, ...]:
    """Splits a command into words as a shell does. shlex would take quadratic time on a long command."""
    words: list[list[str]] = [[]]
    for space, single, double, plain, stray in _COMMAND_PIECE.findall(str(value)):
        if stray:
            raise ValueError("invalid command line string: a quote is not closed")
        if space:
            words.append([])
        else:
            words[-1].append(single or re.sub(r"\\(.)", r"\1", double or plain))
    return tuple("".join(word) for word in words if word)


def _device_count(value: Any) -> Hashable:
    return "all" if str(value).lower() == "all" else integer(value)


_SETTINGS: dict[Callable[[Any], Hashable], str] = {
    duration: """stop_grace_period healthcheck.interval healthcheck.timeout healthcheck.start_period
        healthcheck.start_interval deploy.update_config.delay deploy.update_config.monitor deploy.rollback_config.delay
        deploy.rollback_config.monitor deploy.restart_policy.delay deploy.restart_policy.window""",
    size: """mem_limit mem_reservation memswap_limit mem_swappiness shm_size build.shm_size
        deploy.resources.limits.memory deploy.resources.reservations.memory volumes.*.tmpfs.size""",
    number: "cpus deploy.resources.limits.cpus deploy.resources.reservations.cpus",
    integer: """cpu_count cpu_percent cpu_shares cpu_quota cpu_period oom_score_adj pids_limit
        deploy.resources.limits.pids ulimits.* ulimits.*.soft ulimits.*.hard""",
    count: """scale healthcheck.retries deploy.replicas deploy.update_config.parallelism
        deploy.rollback_config.parallelism deploy.restart_policy.max_attempts deploy.placement.max_replicas_per_node""",
    boolean: """init privileged read_only stdin_open tty attach oom_kill_disable healthcheck.disable build.no_cache
        build.pull build.privileged volumes.*.read_only volumes.*.volume.nocopy""",
    command: "command entrypoint",
    _device_count: "deploy.resources.reservations.devices.*.count gpus.*.count",
}
_READERS = {tuple(route.split(".")): reader for reader, routes in _SETTINGS.items() for route in routes.split()}


def reader_of(setting: Route) -> Callable[[Any], Hashable] | None:
    """Returns the parser for the scalar at this route within a service, or None."""
    if setting[0] == "ulimits" and len(setting) > 1:
        return _READERS.get(("ulimits", "*", *map(str, setting[2:])))
    return _READERS.get(tuple("*" if isinstance(step, int) else step for step in setting))
