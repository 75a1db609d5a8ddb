"""Extracts an nginx file's facts, ignoring quoting, units, and order where it has no effect."""

import re
from collections.abc import Hashable

from envhost_configdebug.common.base import Fact, Facts, Path
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.syntax.values import amount
from envhost_configdebug.formats.nginx.validation.addresses import socket_of
from envhost_configdebug.formats.nginx.validation.locations import condition_of, match_of

_IN_ORDER = {
    **dict.fromkeys(("break", "if", "return", "rewrite", "set"), "rewrites"),
    **dict.fromkeys(("allow", "deny"), "access"),
    **dict.fromkeys(("hash", "ip_hash", "keepalive", "least_conn", "random"), "balancing"),
    "proxy_redirect": "proxy_redirect",
}
_UNORDERED_FROM = {"listen": 1, "server": 1, "limit_req": 0, "limit_req_zone": 1, "limit_except": 0, "access_log": 2}
_UNORDERED_FROM |= {"server_name": 1, "proxy_cache_path": 1, "fastcgi_cache_path": 1, "open_file_cache": 0}
_TIMED = ("expires", "proxy_cache_valid", "fastcgi_cache_valid")
_PARAMETER_KINDS = {"fail_timeout": "time", "inactive": "time", "valid": "time", "max_size": "offset", "buffer": "size"}
_BRACED_VARIABLE = re.compile(r"\$\{(\w+)\}(?!\w)")
_ZONE = re.compile(r"((?:zone=|keys_zone=|shared:)[^:]+):(\w+)")


def facts_of(config: Config) -> Facts:
    facts: Facts = {}
    _add_block(config.root, (), facts)
    return facts


def _add_block(block: Directive, outer: Path, facts: Facts) -> None:
    seen: dict[Path, int] = {}
    orders: dict[str, list[Path]] = {}
    for directive in block.children:
        key, value = _key_and_value(directive)
        count = seen[key] = seen.get(key, 0) + 1
        key = key if count == 1 else (*key, count)
        if directive.head.value != directive.name:
            value = (directive.head.value, *value)
        facts[outer + key] = Fact(value, directive.line)
        if group := _order_group(directive):
            orders.setdefault(group, []).append(key)
        if directive.inside:
            _add_block(directive, outer + key, facts)
    for group, keys in orders.items():
        if len(keys) > 1:
            facts[(*outer, "order of", group)] = Fact(tuple(keys), block.line)


def _order_group(directive: Directive) -> str | None:
    """Returns the group of directives whose relative order matters, or None."""
    if directive.is_entry:
        return "entries" if directive.context == "split_clients" or directive.name.startswith("~") else None
    if directive.name == "location":
        return "patterns" if match_of(directive)[0].startswith("~") else None
    return _IN_ORDER.get(directive.name)


def _key_and_value(directive: Directive) -> tuple[Path, tuple[Hashable, ...]]:
    """Keys a server by its position, because the first on a port is the default.

    Other repeats are keyed by an argument.
    """
    name, spec = directive.name, directive.spec
    if directive.is_entry:
        values = [_plain(value) for value in directive.values]
        return (name,), tuple(sorted(values) if directive.context == "types" else values)
    if name == "location":
        return (name, *filter(None, match_of(directive))), ()
    if name == "if" and (condition := condition_of(directive)):
        return (name, *(_plain(word.value) for word in condition)), ()
    args = _arguments(directive)
    is_list = bool(spec and spec.open_ended and (spec.kinds != ("text",) or name.endswith("_types")))
    if is_list:
        return (name,), tuple(sorted(args, key=str))
    if not args or not spec or spec.once or name in ("server_name", "index", "return", "error_log", "access_log"):
        return (name,), tuple(args)
    if name in ("map", "geo", "split_clients", "error_page"):
        return (name, args[-1]), tuple(sorted(args[:-1], key=str))
    return (name, args[0]), tuple(args[1:])


def _arguments(directive: Directive) -> list[Hashable]:
    name, spec = directive.name, directive.spec
    args: list[Hashable] = [_plain(word.value) for word in directive.args]
    for index, word in enumerate(directive.args) if name in _TIMED or (spec and spec.kinds != ("text",)) else ():
        kind = "time" if name in _TIMED and index == len(args) - 1 else spec.kind(index) if spec else "text"
        if kind != "text" and (known := amount(kind, word.value)) is not None:
            args[index] = known
    if args and name == "listen":
        args = [socket_of(str(args[0])), *("default_server" if each == "default" else each for each in args[1:])]
    elif args and name in ("add_header", "proxy_set_header", "proxy_hide_header"):
        args[0] = str(args[0]).lower()
    elif name == "log_format":
        args[1:] = ["".join(map(str, args[1:]))]
    elif name.endswith("_by_lua_block") and args:
        args[-1] = " ".join(str(args[-1]).split())
    if name in _UNORDERED_FROM or name in ("limit_conn_zone", "ssl_session_cache"):
        start = _UNORDERED_FROM.get(name, 0)
        args[start:] = sorted(_parameter(str(each)) for each in args[start:])
    return args


def _plain(value: str) -> str:
    return _BRACED_VARIABLE.sub(r"$\1", value) if "${" in value else value


def _parameter(value: str) -> str:
    if zone := _ZONE.fullmatch(value):
        return f"{zone[1]}:{amount('size', zone[2]) or zone[2]}"
    key, _, written = value.partition("=")
    known = amount(_PARAMETER_KINDS[key], written) if key in _PARAMETER_KINDS else None
    return value if known is None else f"{key}={known}!"
