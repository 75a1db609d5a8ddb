"""The rules for addresses: `listen`, upstream servers, the `*_pass` directives and access lists."""

import ipaddress
import re
from typing import NamedTuple

from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.syntax.values import number
from envhost_configdebug.formats.nginx.validation.errors import RuleError, require_parameters

PASSES = ("proxy_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass", "grpc_pass", "memcached_pass")
SOCKET_OPTIONS = {
    **dict.fromkeys(("bind", "deferred", "reuseport", "multipath"), ""),
    **dict.fromkeys(("backlog=", "fastopen=", "setfib="), "number"),
    **dict.fromkeys(("rcvbuf=", "sndbuf="), "size"),
    **dict.fromkeys(("so_keepalive=", "accept_filter="), "text"),
    "ipv6only=": "flag",
}
_LISTEN_PARAMETERS = SOCKET_OPTIONS | dict.fromkeys(
    ("default_server", "default", "ssl", "http2", "quic", "proxy_protocol"), ""
)
_SERVER_PARAMETERS = {
    **dict.fromkeys(("backup", "down", "resolve", "drain"), ""),
    **dict.fromkeys(("max_fails=", "max_conns="), "number"),
    **dict.fromkeys(("fail_timeout=", "slow_start="), "time"),
    **dict.fromkeys(("route=", "service="), "text"),
    "weight=": "positive",
}
_SCHEMES = {"proxy_pass": ("http://", "https://"), "grpc_pass": ("grpc://", "grpcs://")}
_SCHEMES["uwsgi_pass"] = ("uwsgi://", "suwsgi://")
_ADDRESS = re.compile(r"(\[[^\]]*\]|[^:/?]*)(?::([^/?]*))?(.*)", re.DOTALL)
_HOST = re.compile(r"[\w.-]+|\*")


class Address(NamedTuple):
    """The host of a Unix socket is `unix:` and its path."""

    scheme: str
    host: str
    port: str | None
    uri: str


def split_address(name: str, value: str) -> Address:
    """Returns the parts of the first argument of the directive `name`."""
    scheme = next((each for each in _SCHEMES.get(name, ()) if value.lower().startswith(each)), "")
    rest = value[len(scheme) :]
    if rest.lower().startswith("unix:"):
        path, _, uri = rest[5:].partition(":")
        return Address(scheme, f"unix:{path}", None, uri)
    if name == "listen" and re.fullmatch(r"[0-9]+(-[0-9]+)?", rest):
        return Address("", "*", rest, "")
    found = _ADDRESS.fullmatch(rest)
    assert found
    return Address(scheme, found[1], found[2], found[3])


def socket_of(value: str) -> str:
    """Returns the socket that `listen` binds, in a canonical form."""
    _, host, port, _ = split_address("listen", value)
    host = {"0.0.0.0": "*", "localhost": "127.0.0.1"}.get(host.lower(), host)
    return host if host.startswith("unix:") else f"{host.lower()}:{(port or '80').lstrip('0')}"


def is_port(text: str) -> bool:
    return 0 < (number(text) or 0) < 65536


def is_network(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return "." not in text.partition("/")[2]


def is_host(host: str) -> bool:
    """Returns whether this is an IP address, or could be a name."""
    if host.startswith("["):
        return ":" in host and is_network(host[1:-1])
    return is_network(host) if host.replace(".", "").isdigit() else bool(_HOST.fullmatch(host))


def _check_address(directive: Directive, word: Word) -> Address:
    address = split_address(directive.name, word.value)
    where = f'"{word.value}" of the "{directive.name}" directive'
    if address.host.startswith("unix:"):
        if address.host == "unix:":
            raise RuleError(f"no path in the unix domain socket in {where}", word)
        return address
    if address.uri and directive.name != "proxy_pass":
        raise RuleError(f"invalid host in {where}", word)
    ranges = directive.name == "listen" and directive.context != "server"
    if address.port is not None and not all(map(is_port, address.port.split("-", 1 if ranges else 0))):
        raise RuleError(f"invalid port in {where}", word, address.port, code="port")
    if not is_host(address.host):
        problem = "invalid IPv6 address" if "[" in address.host else "host not found" if address.host else "no host"
        raise RuleError(f"{problem} in {where}", word)
    return address


def lacks_address(value: str) -> bool:
    """Returns whether `listen` starts with a parameter or a mistyped port, which nginx treats as a host name."""
    return not value.isdigit() and bool(re.fullmatch(r"[0-9]\w*|ssl|default_server", value))


def check_listen(directive: Directive) -> None:
    first = directive.args[0]
    _check_address(directive, first)
    if lacks_address(first.value):
        raise RuleError(f'host not found in "{first.value}" of the "listen" directive', first, code="port")
    more = {"udp": ""} if directive.context == "stream-server" else {}
    require_parameters(directive, directive.args[1:], _LISTEN_PARAMETERS | more)


def check_upstream_server(directive: Directive) -> None:
    if directive.inside:
        return
    first = directive.args[0]
    address = _check_address(directive, first)
    if directive.context == "stream-upstream" and address.port is None and not address.host.startswith("unix:"):
        raise RuleError(f'no port in upstream "{first.value}"', first)
    require_parameters(directive, directive.args[1:], _SERVER_PARAMETERS)


def check_pass(directive: Directive) -> None:
    word = directive.args[0]
    if "$" in word.value:
        return
    is_http_proxy = directive.name == "proxy_pass" and directive.context != "stream-server"
    if is_http_proxy and not split_address(directive.name, word.value).scheme:
        raise RuleError(f'invalid URL prefix in "{word.value}"', word, code="scheme")
    address = _check_address(directive, word)
    if not is_http_proxy and directive.name == "proxy_pass" and (address.scheme or address.uri):
        raise RuleError(f'invalid host in upstream "{word.value}"', word)
    if address.uri and not takes_uri(directive):
        message = (
            '"proxy_pass" cannot have URI part in location given by regular expression, or inside named location, '
            'or inside "if" statement, or inside "limit_except" block'
        )
        raise RuleError(message, word, address.uri, code="drop")


def takes_uri(directive: Directive) -> bool:
    """Returns whether `proxy_pass` may have a path here. It may only in a prefix location."""
    block = directive.parent
    return bool(block and block.name == "location" and block.args and not block.args[0].value.startswith(("~", "@")))


def check_access(directive: Directive) -> None:
    word = directive.args[0]
    if word.value not in ("all", "unix:") and not is_network(word.value):
        raise RuleError(f'invalid parameter "{word.value}" in "{directive.name}" directive', word, known=["all"])
