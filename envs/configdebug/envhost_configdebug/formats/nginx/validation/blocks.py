"""The rules between directives: what a block must contain, and what must not be repeated."""

import re
from collections.abc import Hashable, Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.validation.addresses import SOCKET_OPTIONS, socket_of
from envhost_configdebug.formats.nginx.validation.errors import Place, duplicate, parameter
from envhost_configdebug.formats.nginx.validation.locations import match_of

_HEADER_SETTERS = ("add_header", "proxy_set_header")
_WILDCARD = re.compile(r"\*\.[^*]+|[^*]+\.\*|[^*]*")


def check_blocks(config: Config) -> Iterator[Finding]:
    root = config.root
    if not config.is_site and not root.named("events") and not _may_include_events(root):
        yield Finding(1, 'no "events" section in configuration', "events", may_add=2)
    for block in (root, *config.directives):
        if block.inside and (block is root or block.spec):
            yield from _repeats(block)
            if block.inside in ("http", "stream"):
                yield from _servers(block)
            if block.name == "upstream":
                yield from _upstream(block)
            if block.name == "split_clients":
                yield from _shares(block)
        elif block.name in _HEADER_SETTERS and block.args and block.args[0].value.endswith(":"):
            message = f'header name "{block.args[0].value}" ends in a colon, so the header is sent with two'
            yield Finding(block.line, message, "drop", Place(block, block.args[0], ":"), silent=True)


def _may_include_events(root: Directive) -> bool:
    return any("modules" not in " ".join(each.values) for each in root.named("include"))


def _identity(directive: Directive) -> tuple[Hashable, str] | None:
    """For a directive that may appear only once in a block, returns its key and the message for a duplicate."""
    name, spec = directive.name, directive.spec
    if directive.context == "map" and directive.args and name != "include" and not name.startswith("~"):
        return (
            name.lower(),
            "duplicate default map parameter" if name == "default" else f'conflicting parameter "{name}"',
        )
    if not spec:
        return None
    if name in ("root", "alias"):
        return "root", f'"{name}" directive is duplicate, "root" or "alias" directive was specified earlier'
    if spec.once:
        return name, f'"{name}" directive is duplicate'
    if not directive.args:
        return None
    first = directive.args[0].value
    if name == "location":
        modifier, path = match_of(directive)
        fixed = not modifier.startswith("~") and not path.startswith("@")
        return ((name, modifier == "=", path), f'duplicate location "{path}"') if fixed else None
    if name == "listen":
        return (name, _socket(directive)), f"a duplicate listen {socket_of(first)}"
    if name in ("upstream", "log_format"):
        return (name, first.lower()), f'duplicate {name} "{first}"'
    if name == "limit_req" and (zone := parameter(directive, "zone")):
        return (name, zone.value), '"limit_req" directive is duplicate'
    return ((name, first), '"limit_conn" directive is duplicate') if name == "limit_conn" else None


def _repeats(block: Directive) -> Iterator[Finding]:
    seen: dict[Hashable, Directive | None] = {("log_format", "combined"): None} if block.inside == "http" else {}
    for child in block.children:
        if found := _identity(child):
            if found[0] in seen:
                yield duplicate(child, found[1], seen[found[0]])
            seen.setdefault(found[0], child)


def _socket(listen: Directive) -> tuple[str, bool]:
    return socket_of(listen.args[0].value), any(each in ("udp", "quic") for each in listen.values)


def _servers(outer: Directive) -> Iterator[Finding]:
    """Checks the servers of `http` or `stream` that share a socket."""
    sockets: dict[tuple[str, bool], list[Directive]] = {}
    servers = [server for server in outer.named("server") if server.inside]
    for server in servers:
        for listen in server.named("listen"):
            if listen.args:
                sockets.setdefault(_socket(listen), []).append(listen)
    inherited = _names_in(outer)
    held = {server: _names_in(server) for server in servers}
    shared: set[Directive | None] = set()
    for (socket, _), listens in sockets.items():
        defaults = [each for each in listens if {"default_server", "default"}.intersection(each.values)]
        for listen in defaults[1:]:
            word = next(arg for arg in listen.args if arg.value in ("default_server", "default"))
            message = f"a duplicate default server for {socket}"
            yield Finding(listen.line, message, "drop", Place(listen, word), other_lines=(defaults[0].line,))
        with_options = [each for each in listens if any(map(_is_socket_option, each.values))]
        for listen in with_options[1:]:
            word = next(arg for arg in listen.args if _is_socket_option(arg.value))
            message = f"duplicate listen options for {socket}"
            yield Finding(listen.line, message, "drop", Place(listen, word), other_lines=(with_options[0].line,))
        default = (defaults or listens)[0]
        assert default.parent
        sources = ("ssl_certificate", "ssl_reject_handshake", "include")
        has_certificate = any(name in inherited or name in held[default.parent] for name in sources)
        if any("ssl" in each.values for each in listens) and not has_certificate:
            message = 'no "ssl_certificate" is defined for the "listen ... ssl" directive'
            yield Finding(default.line, message, may_add=2)
        if len(listens) > 1:
            shared.update(each.parent for each in listens)
    for server in servers:
        yield from _missing_key(server, inherited)
        if server in shared:
            yield from _wildcards(server)
        if outer.inside == "stream" and not held[server] & {"listen", "include"}:
            yield Finding(server.line, 'no "listen" is defined for server', may_add=1)


def _names_in(block: Directive) -> set[str]:
    return {child.name for child in block.children if child.name != "include" or child.includes_unknown}


def _is_socket_option(value: str) -> bool:
    key, equals, _ = value.partition("=")
    return key + equals in SOCKET_OPTIONS


def _missing_key(server: Directive, inherited: set[str]) -> Iterator[Finding]:
    """Certificates and keys pair up in order. A server that has no key of its own inherits them."""
    keys = server.named("ssl_certificate_key")
    if "include" not in _names_in(server) and (keys or not inherited & {"ssl_certificate_key", "include"}):
        for each in server.named("ssl_certificate")[len(keys) :]:
            message = f'no "ssl_certificate_key" is defined for certificate "{" ".join(each.values)}"'
            yield Finding(each.line, message, "missing", Place(each, part="ssl_certificate_key"), may_add=1)


def _wildcards(server: Directive) -> Iterator[Finding]:
    """Checks wildcard server names. nginx does so only when several servers share a socket."""
    for directive in server.named("server_name"):
        for word in directive.args:
            if not word.value.startswith("~") and (".." in word.value or not _WILDCARD.fullmatch(word.value)):
                yield Finding(word.line, f'invalid server name or wildcard "{word.value}"')


def _upstream(block: Directive) -> Iterator[Finding]:
    names = [child.name for child in block.children]
    if not {"server", "include", "zone", "state", "balancer_by_lua_block"}.intersection(names):
        yield Finding(block.line, f'no servers in upstream "{" ".join(block.values)}"', may_add=1)
    methods: tuple[int, ...] = ()
    for child in block.children:
        if child.name in ("ip_hash", "hash", "random"):
            methods = (child.line,)
        elif child.name == "server" and methods and "backup" in child.values:
            place = Place(child, child.args[child.values.index("backup")])
            message = 'balancing method does not support parameter "backup"'
            yield Finding(child.line, message, "drop", place, other_lines=methods)


def _shares(block: Directive) -> Iterator[Finding]:
    shares = [re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{0,2})?)%", child.name) for child in block.children]
    if sum(round(float(share[1]) * 100) for share in shares if share) > 10_000:
        yield Finding(block.line, "percent total is greater than 100%")
