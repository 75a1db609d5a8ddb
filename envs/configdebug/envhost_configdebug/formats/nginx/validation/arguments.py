"""The rules for one directive's arguments, beyond their number and the kinds in the table."""

import re
from collections.abc import Callable

from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.syntax.values import size
from envhost_configdebug.formats.nginx.validation import addresses, locations
from envhost_configdebug.formats.nginx.validation.errors import (
    RuleError,
    parameter,
    require,
    require_parameters,
    require_pattern,
)

_MAX_SEARCHED = 200
CACHES = ("proxy", "fastcgi", "uwsgi", "scgi")
_LOG_LEVELS = ("debug", "info", "notice", "warn", "error", "crit", "alert", "emerg")
_CACHE_PARAMETERS = {
    **dict.fromkeys(("keys_zone=", "levels="), "text"),
    **dict.fromkeys(("max_size=", "min_free="), "offset"),
    **dict.fromkeys(("loader_files=", "manager_files=", "purger_files="), "number"),
    **{f"{who}_{what}=": "msec" for who in ("loader", "manager", "purger") for what in ("sleep", "threshold")},
    **dict.fromkeys(("use_temp_path=", "purger="), "flag"),
    "inactive=": "time",
}
_SMALLEST_ZONE = 32 * 1024


def _zone(directive: Directive, key: str, smallest: int = _SMALLEST_ZONE) -> None:
    word = parameter(directive, key)
    if not word or word is directive.args[0]:
        raise RuleError(f'"{directive.name}" must have "{key}" parameter')
    name, _, written = word.value.partition("=")[2].partition(":")
    if not name or size(written) is None:
        raise RuleError(f'invalid zone size "{word.value}"', word, written)
    if (size(written) or 0) < smallest:
        raise RuleError(f'zone "{word.value}" is too small', word, written)


def _limit_req_zone(directive: Directive) -> None:
    require_parameters(directive, directive.args[1:], {"zone=": "text", "rate=": "text"})
    _zone(directive, "zone")
    rate = parameter(directive, "rate")
    if rate and not re.fullmatch(r"rate=0*[1-9][0-9]*(r/[sm])?", rate.value):
        raise RuleError(f'invalid rate "{rate.value}", it must be such as 10r/s or 30r/m', rate)


def _limit_conn_zone(directive: Directive) -> None:
    require_parameters(directive, directive.args[1:], {"zone=": "text"})
    _zone(directive, "zone")


def _limit_req(directive: Directive) -> None:
    kinds = {"zone=": "text", "burst=": "positive", "delay=": "positive", "nodelay": ""}
    require_parameters(directive, directive.args, kinds)
    if not parameter(directive, "zone"):
        raise RuleError('"limit_req" must have "zone" parameter')


def _cache_path(directive: Directive) -> None:
    require_parameters(directive, directive.args[1:], _CACHE_PARAMETERS)
    _zone(directive, "keys_zone", smallest=8192)
    levels = parameter(directive, "levels")
    if levels and not re.fullmatch(r"levels=[12](:[12]){0,2}", levels.value):
        raise RuleError(f'invalid "levels" "{levels.value}"', levels)


def _cache_valid(directive: Directive) -> None:
    require(directive, directive.args[-1], "time")
    for word in directive.args[:-1]:
        require(directive, word, "any|100..599")


def _error_log(directive: Directive) -> None:
    for index, word in enumerate(directive.args[1:]):
        if not re.fullmatch("debug_(core|alloc|mutex|event|http|mail|stream)", word.value):
            if word.value not in _LOG_LEVELS:
                raise RuleError(f'invalid log level "{word.value}"', word, known=_LOG_LEVELS)
            if index:
                raise RuleError(f'duplicate log level "{word.value}"', word, code="drop")


def _access_log(directive: Directive) -> None:
    if directive.args[0].value == "off":
        require_parameters(directive, directive.args[1:], {})
    kinds = {"buffer=": "size", "flush=": "msec", "gzip": "", "gzip=": "1..9", "if=": "text"}
    require_parameters(directive, directive.args[2:], kinds)
    if parameter(directive, "flush") and not any(each.startswith(("buffer=", "gzip")) for each in directive.values[2:]):
        raise RuleError(f'no buffer is defined for access_log "{directive.args[0].value}"')


def _log_format(directive: Directive) -> None:
    if directive.args[1].value.startswith("escape="):
        require_parameters(directive, directive.args[1:2], {"escape=": "default|json|none"})


def _add_header(directive: Directive) -> None:
    if len(directive.args) == 3 and (last := directive.args[2]).value != "always":
        message = f'invalid parameter "{last.value}" in "{directive.name}" directive'
        raise RuleError(message, last, known=["always"], code="surplus")


def _gateway_param(directive: Directive) -> None:
    require_parameters(directive, directive.args[2:], {"if_not_empty": ""})


def _expires(directive: Directive) -> None:
    *modifiers, word = directive.args
    require_parameters(directive, modifiers, {"modified": ""})
    if word.value not in ("epoch", "max", "off") and "$" not in word.value:
        require(directive, word, "time", word.value[1:] if word.value.startswith(("@", "+", "-")) else word.value)


def _ssl_session_cache(directive: Directive) -> None:
    for word in directive.args:
        if not re.fullmatch(r"off|none|builtin(:[0-9]+)?|shared:[^:]+:[0-9]+[kKmM]?", word.value):
            raise RuleError(f'invalid session cache "{word.value}"', word, word.value.rpartition(":")[2])


def _open_file_cache(directive: Directive) -> None:
    require_parameters(directive, directive.args, {"off": "", "max=": "positive", "inactive=": "time"})
    if "off" not in directive.values and not parameter(directive, "max"):
        raise RuleError('"open_file_cache" must have the "max" parameter')


def _resolver(directive: Directive) -> None:
    kinds = {"valid=": "time", "ipv4=": "flag", "ipv6=": "flag", "status_zone=": "text"}
    require_parameters(directive, [word for word in directive.args if "=" in word.value], kinds)


def _proxy_redirect(directive: Directive) -> None:
    first = directive.args[0]
    if len(directive.args) == 1:
        require_parameters(directive, [first], {"off": "", "default": ""})
        if first.value == "default" and _precedes_proxy_pass(directive):
            raise RuleError('"proxy_redirect default" should be placed after the "proxy_pass" directive')
    elif first.value.startswith("~"):
        require_pattern(first, first.value[1:].removeprefix("*"))


def _precedes_proxy_pass(directive: Directive) -> bool:
    block = directive.parent.children[:_MAX_SEARCHED] if directive.parent else []
    found = (each for each in block if each is directive or each.name == "proxy_pass" or each.includes_unknown)
    return next(found, None) is directive


def _index(directive: Directive) -> None:
    if "" in directive.values:
        raise RuleError('index "" in "index" directive is invalid')


def _hash(directive: Directive) -> None:
    require_parameters(directive, directive.args[1:], {"consistent": ""})


def _random(directive: Directive) -> None:
    require_parameters(directive, directive.args, {"two": "", "least_conn": "", "least_time=": "text"})


RULES: dict[str, Callable[[Directive], None]] = {
    "access_log": _access_log,
    "add_header": _add_header,
    "add_trailer": _add_header,
    "alias": locations.check_root,
    "allow": addresses.check_access,
    "deny": addresses.check_access,
    "error_log": _error_log,
    "error_page": locations.check_error_page,
    "expires": _expires,
    "fastcgi_split_path_info": lambda directive: require_pattern(directive.args[0], directive.args[0].value),
    "hash": _hash,
    "if": locations.check_if,
    "index": _index,
    "limit_conn": lambda directive: require(directive, directive.args[1], "1..65535"),
    "limit_conn_zone": _limit_conn_zone,
    "limit_except": locations.check_limit_except,
    "limit_req": _limit_req,
    "limit_req_zone": _limit_req_zone,
    "listen": addresses.check_listen,
    "location": locations.check_location,
    "log_format": _log_format,
    "open_file_cache": _open_file_cache,
    "proxy_redirect": _proxy_redirect,
    "random": _random,
    "resolver": _resolver,
    "return": locations.check_return,
    "rewrite": locations.check_rewrite,
    "root": locations.check_root,
    "server": addresses.check_upstream_server,
    "server_name": locations.check_server_name,
    "ssl_session_cache": _ssl_session_cache,
    "try_files": locations.check_try_files,
    **dict.fromkeys(addresses.PASSES, addresses.check_pass),
    **{f"{each}_cache_path": _cache_path for each in CACHES},
    **{f"{each}_cache_valid": _cache_valid for each in CACHES},
    **{f"{each}_param": _gateway_param for each in CACHES[1:]},
}


def check_entry(entry: Directive) -> None:
    """Checks one line of a `map`, `geo`, `types`, `split_clients` or `charset_map` block."""
    key, block, count = entry.head.value, entry.context, len(entry.args)
    if entry.inside:
        raise RuleError(f'unexpected "{{" in the "{block}" block')
    if block not in ("map", "geo", "split_clients", "charset_map") or (key == "include" and count == 1):
        return
    if not count and key in {"map": ("hostnames", "volatile"), "geo": ("ranges", "proxy_recursive")}.get(block, ()):
        return
    if count != 1:
        raise RuleError(f"invalid number of the {block} parameters", code="count")
    if block == "map" and key.startswith("~"):
        require_pattern(entry.head, key[1:].removeprefix("*"))
    elif block == "geo" and key not in ("default", "proxy", "delete"):
        if not all(map(addresses.is_network, key.split("-", 1))):
            raise RuleError(f'invalid network "{key}"', entry.head, known=["default"])
    elif block == "split_clients" and not re.fullmatch(r"\*|(?=.*[1-9])[0-9]{1,3}(\.[0-9]{0,2})?%", key):
        raise RuleError(f'invalid percent value "{key}"', entry.head)
    elif block == "charset_map" and not re.fullmatch(r"[0-9a-fA-F]{1,2} [0-9a-fA-F]+", f"{key} {entry.args[0].value}"):
        raise RuleError(f'invalid value "{key}" in the "charset_map" block', entry.head)
