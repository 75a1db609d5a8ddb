"""Routes a request as nginx would, to find its server, its location and the settings that apply."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.validation.addresses import PASSES, Address, split_address
from envhost_configdebug.formats.nginx.validation.locations import match_of

_EXTENSIONS = re.compile(r"\\\.\(?(?:\?:)?([\w|]+)\)?\$")


class Request(NamedTuple):
    """`block` is the location that takes the request, or the server if none does."""

    url: str
    host: str
    path: str
    server: Directive
    block: Directive

    def in_force(self, *names: str) -> list[Directive]:
        return in_force(self.block, *names)

    def handler(self) -> Directive | None:
        """Returns the directive that passes the request on, in this location or in its named fallback."""
        fallbacks = [each.values[-1:] for each in own(self.block, "try_files")[:1]]
        named = [each for each in self.server.named("location") if each.values in fallbacks]
        return next((each for block in (self.block, *named) for each in own(block, *PASSES)), None)

    def logged(self, message: str) -> str:
        return f'error.log: [error] {message}, server: {self.host}, request: "GET {self.path} HTTP/1.1"'


def destination(handler: Directive) -> Address:
    """Returns the target of a directive such as `proxy_pass`. A final `$request_uri` does not change the path."""
    return split_address(handler.name, handler.values[0].removesuffix("$request_uri"))


def own(block: Directive, *names: str) -> list[Directive]:
    """Returns the block's directives of these names that have an argument."""
    return [child for child in block.children if child.name in names and child.args]


def in_force(block: Directive, *names: str) -> list[Directive]:
    """Returns the directives that apply in a block. A block inherits them only if it has none of its own."""
    return own(block, *names) or (in_force(block.parent, *names) if block.parent else [])


def sections(config: Config, name: str) -> list[Directive]:
    """Returns the blocks of this name in `http`."""
    return [each for outer in config.root.named("http") for each in outer.named(name) if each.inside]


def listeners(config: Config, port: str) -> list[tuple[Directive, Directive]]:
    """Returns each server on the port with its `listen`, the default one first."""
    found = [(server, each) for server in sections(config, "server") for each in own(server, "listen")]
    on_port = [(server, each) for server, each in found if each.args[0].value.rpartition(":")[2] == port]
    return sorted(on_port, key=lambda pair: "default_server" not in pair[1].values)


def names_of(server: Directive) -> list[str]:
    return [name for each in server.named("server_name") for name in each.values]


def route(config: Config, url: str) -> Request | None:
    """Routes an HTTPS request. Returns None if no server listens on port 443."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    servers = [server for server, _ in listeners(config, "443")]
    if not servers:
        return None
    server = next((each for each in servers if host in names_of(each)), servers[0])
    return Request(url, host, parts.path, server, _location(server, parts.path) or server)


def longest_prefix(server: Directive, path: str) -> Directive | None:
    matches = ((each, *match_of(each)) for each in own(server, "location"))
    fitting = {prefix: each for each, modifier, prefix in matches if modifier in ("", "^~") and path.startswith(prefix)}
    return fitting[max(fitting, key=len)] if fitting else None


def _location(server: Directive, path: str) -> Directive | None:
    """Selects the location. An agent's regular expression is never run, so only lists of file extensions can match."""
    matches = [(each, *match_of(each)) for each in own(server, "location")]
    if exact := [each for each, modifier, pattern in matches if (modifier, pattern) == ("=", path)]:
        return exact[0]
    prefix = longest_prefix(server, path)
    if prefix and match_of(prefix)[0] == "^~":
        return prefix
    for each, modifier, pattern in matches:
        extensions = modifier.startswith("~") and _EXTENSIONS.fullmatch(pattern)
        if extensions and path.rpartition(".")[2] in extensions[1].split("|"):
            return each
    return prefix
