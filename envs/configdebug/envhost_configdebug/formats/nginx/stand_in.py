"""Rewrites a file so that `nginx -t` can test it without accessing anything outside its own folder.

The rewrite works on the lexer's phrases and not on our tree, so syntax errors reach nginx unchanged. Line numbers are
preserved. Paths become files in the folder, listening sockets become Unix sockets there, and host names become loopback
addresses, so nothing is looked up. Directives that only another module could check are removed.
"""

import re

from envhost_configdebug.formats.nginx.syntax.lexer import AFTER_QUOTE, OPEN_QUOTE, Phrase, quote, read_phrases
from envhost_configdebug.formats.nginx.syntax.table import BUILT_IN, directives
from envhost_configdebug.formats.nginx.validation.addresses import (
    PASSES,
    is_host,
    is_network,
    is_port,
    lacks_address,
    socket_of,
    split_address,
)

FILES = {"empty.conf": "", "ticket.key": "k" * 80}

_TEMPORARY = [f"{each}_temp_path" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
_DROPPED = {"load_module": 1, "ssl_engine": 1, "ssl_conf_command": 2}
_DROPPED |= {f"{each}_ssl_conf_command": 2 for each in ("proxy", "grpc", "uwsgi")}
_FIRST_ARGUMENT = {
    "include|\\w*ssl_password_file": "empty.conf",
    "ssl_session_ticket_key": "ticket.key",
    "pid|lock_file": "nginx.pid",
    "error_log|access_log": "nginx.log",
    "working_directory|\\w+_(cache|temp)_path": "folder{count}",
    # nginx loads a certificate whose name has a variable only when a client connects.
    "\\w*ssl_certificate(_key)?": "$ssl_server_name",
    "\\w*ssl_(trusted_certificate|client_certificate|crl|dhparam|stapling_file|\\w+_responder)": '""',
}
_ENTRY_BLOCKS = ("map", "geo", "types", "split_clients", "charset_map")
_ZONE_SIZE = re.compile(r"^(\w*zone=[^:]*:|shared:[^:]*:|builtin:|)(?:[0-9]+[mM]|[0-9]{4,}[kK]|[0-9]{7,})$")


class StandIn:
    """A sanitised copy of a file.

    `text` is safe to test, and `hosts` maps each host name to its replacement address.
    """

    def __init__(self, text: str, left_out: list[tuple[int, int]], declarations: str, is_snippet: bool = False) -> None:
        """`left_out` lists the spans to remove, in order.

        `declarations` are inserted at the start of the `http` block.
        """
        self.hosts: dict[str, str] = {}
        self.has_pid = False
        self._source = text
        self._sockets: dict[str, str] = {}
        self._blocks = ["snippet"] if is_snippet else []
        self._parts: list[str] = []
        self._line = 1
        self._verifies_clients = "ssl_client_certificate" in text
        self._set_in_http: set[str] = set()
        self._listens = False
        self.http_opening = f" access_log off;{declarations}"
        spans = left_out[::-1]
        for phrase in read_phrases(text):
            while spans and spans[-1][1] <= phrase.stop.start:
                spans.pop()
            if not spans or (phrase.words or [phrase.stop])[0].start < spans[-1][0]:
                self._add(phrase)
        self.text = "".join(self._parts)

    @property
    def http_ending(self) -> str:
        """Directives that stop nginx from using its compiled-in temporary folders."""
        return "".join(f" {name} temporary;" for name in _TEMPORARY if name not in self._set_in_http)

    def _add(self, phrase: Phrase) -> None:
        words, stop = phrase
        raw = [self._source[word.start : word.end] for word in words]
        name = words[0].value if words else ""
        among_entries = any(block in _ENTRY_BLOCKS for block in self._blocks[-1:])
        if name in _DROPPED and not among_entries:
            if stop.value == ";" and len(words) == 1 + _DROPPED[name]:
                return
            raw[1:] = []
        elif len(words) > 1 and (not among_entries or name == "include"):
            new = self._arguments(name, [word.value for word in words[1:]])
            raw[1:] = [old if each is None else each for old, each in zip(raw[1:], new, strict=True)]
        for word, each in zip(words, raw, strict=False):
            self._write(word.line, each)
        if name in _TEMPORARY and self._blocks in ([], ["http"]):
            self._set_in_http.add(name)
        if self._blocks in (["server"], ["http", "server"]):
            self._listens |= name == "listen"
            if stop.value == "}" and not words and not self._listens:  # nginx would bind its default port
                self._parts.append(f" listen {self._socket('80')};")
        elif name == "server":
            self._listens = False
        if stop.value == "}" and not words and self._blocks == ["http"]:
            self._parts.append(self.http_ending)
        self._write(stop.line, {OPEN_QUOTE: '"', AFTER_QUOTE: '""?'}.get(stop.value, stop.value))
        self.has_pid = self.has_pid or (name == "pid" and not self._blocks)
        if stop.value == "{":
            self._blocks.append(name)
            if name == "http":
                self._parts.append(self.http_opening)
        elif stop.value == "}" and self._blocks:
            self._blocks.pop()

    def _write(self, line: int, raw: str) -> None:
        self._parts += ["\n" * (line - self._line) or " ", raw]
        self._line = max(line, self._line) + raw.count("\n")

    def _arguments(self, name: str, values: list[str]) -> list[str | None]:
        """Returns the replacement for each argument, or None for an argument that is kept."""
        if not any(spec.module == BUILT_IN for spec in directives().get(name, {}).values()):
            return ["127.0.0.1"] * len(values)
        if name == "user":
            return ["root"] * len(values)
        if name in ("resolver", "set_real_ip_from", "debug_connection"):
            return [None if _is_literal(name, value) else "127.0.0.1" for value in values]
        rest = [self._parameter(name, value) for value in values]
        return [self._first(name, values[0]) or rest[0], *rest[1:]]

    def _first(self, name: str, value: str) -> str | None:
        if name == "listen":
            return self._socket(value)
        if name in ("upstream", "server") or (name in PASSES and ("$" not in value or name == "memcached_pass")):
            return self._address(name, value)
        if name == "ssl_verify_client" and self._verifies_clients and value.lower() in ("on", "optional"):
            return "optional_no_ca"
        if name.endswith("_ssl_verify") and value.lower() == "on":
            return "off"
        if name == "access_log" and value == "off":
            return None
        found = (new for pattern, new in _FIRST_ARGUMENT.items() if re.fullmatch(pattern, name))
        return next((new.format(count=len(self._parts)) for new in found), None)

    def _parameter(self, name: str, value: str) -> str | None:
        """Limits the size of shared memory zones, and replaces `reuseport`, which a Unix socket does not support."""
        if name.endswith(("zone", "_cache_path", "ssl_session_cache", "ocsp_cache")) and _ZONE_SIZE.match(value):
            return quote(_ZONE_SIZE.sub(lambda found: found[1] + ("999" if found[1] == "builtin:" else "1m"), value))
        return "bind" if (name, value) == ("listen", "reuseport") else None

    def _socket(self, value: str) -> str:
        _, host, port, uri = split_address("listen", value)
        if not host.startswith("unix:") and (uri or not is_host(host) or lacks_address(value)):
            return "127.0.0.1/"
        if port is not None and not is_port(port):
            return quote("127.0.0.1:" + ("0" if port.startswith("0") else port))
        return self._sockets.setdefault(socket_of(value), f"unix:{len(self._sockets)}.sock")

    def _address(self, name: str, value: str) -> str:
        scheme, host, port, uri = split_address(name, value)
        if host.startswith("unix:"):
            return quote(f"{scheme}unix:upstream.sock" + (f":{uri}" if uri else ""))
        count = len(self.hosts)
        address = self.hosts.setdefault(
            host.lower(), f"127.{77 + count // 25600}.{count // 100 % 256}.{100 + count % 100}"
        )
        if not is_host(host):
            address, port = "", port or "80"
        if uri[:1] not in "/?":
            uri = ":"
        return quote(scheme + address + ("" if port is None else f":{port}") + uri)


def _is_literal(name: str, value: str) -> bool:
    if name == "resolver":
        return value.startswith(("valid=", "ipv6="))
    return value == "unix:" or (is_network(value) and "%" not in value)
