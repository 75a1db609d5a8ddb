"""Building blocks for generated files. Each returns its lines and records its requirements."""

import random

from envhost import Split
from envhost_configdebug.common.vocabulary import NameGenerator, share
from envhost_configdebug.formats.nginx.expert import needs

_LOGGED = """$remote_addr $host $request_time $request_id $body_bytes_sent $upstream_addr $upstream_status
$upstream_response_time $request_length $ssl_protocol $server_port $connection $bytes_sent $http_referer"""
_FOLDERS = "dist public files build store www content shared current release bundle export htdocs output site"
_EXTENSIONS = ("css", "js", "svg", "png", "webp", "woff2", "ico", "avif", "jpg")


def block(header: str, *parts: str) -> str:
    """Formats a block. A blank line precedes each nested block."""
    body = "\n".join(f"\n{part}" if part.endswith("}") else part for part in parts if part).lstrip("\n")
    return "\n".join([f"{header} {{", *(line and f"    {line}" for line in body.split("\n")), "}"])


class Site:
    """A file under construction. `host` is the name of the server that is being written."""

    def __init__(self, rng: random.Random, split: Split) -> None:
        self.rng, self.names = rng, NameGenerator(rng, split)
        self.requirements: dict[str, str] = {}
        self.declarations: list[str] = []
        self._upstreams: list[str] = []
        self.host = self.names.domain
        self._folders = share(_FOLDERS.split(), split)
        self._ports = rng.sample(range(3000, 9900), 12)
        self._rates = rng.sample(range(4, 58), 6)
        self._hsts = f'add_header Strict-Transport-Security "max-age={rng.randint(180, 730) * 86400}" always;'
        self._forwarded = ["proxy_set_header Host $host;", f"proxy_set_header X-Edge {self.names.project};"]
        self._extensions = rng.sample(_EXTENSIONS, 4)

    def need(self, need: str, target: str, value: object) -> None:
        """Records a requirement. A target that starts with a slash is a path on the current host."""
        url = f"https://{self.host}{target}" if target.startswith("/") else target
        self.requirements[f"{need} {url}"] = str(value)

    def prefix(self) -> str:
        return f"/{self.names.subject()}/"

    def folder(self) -> str:
        return (
            f"/srv/{self.names.project}/{self.names.role()}-{self.rng.choice(self._folders)}{self.rng.randint(1, 99)}"
        )

    def network(self) -> str:
        return f"10.{self.rng.randint(100, 250)}.{self.rng.randint(0, 250)}.0/24"

    def upstream(self, *, spare: bool = False) -> str:
        """Declares an upstream and returns its name."""
        name, port, rng = self.names.service(), self._ports.pop(), self.rng
        subnet = f"10.{rng.randint(1, 99)}.{rng.randint(0, 250)}"
        machines = [f"server {subnet}.{each}:{port}" for each in sorted(rng.sample(range(2, 250), 2 + spare))]
        tuning = rng.choice(["", f" max_fails={rng.randint(2, 6)} fail_timeout={rng.randint(5, 40)}s"])
        lines = [f"{each}{tuning};" for each in machines[:2]]
        if spare:
            lines = ["least_conn;", *lines, f"{machines[2]} backup;"]
            self.need(needs.BALANCE, name, needs.LEAST_BUSY)
        self.need(needs.PORT, name, port)
        self._upstreams.append(block(f"upstream {name}", *lines))
        return name

    def service(self, url: str, *, spare: bool = False) -> str:
        name = self.upstream(spare=spare)
        self.need(needs.SERVICE, url, name)
        return name

    def variable(self, name: str, source: str, *entries: str) -> str:
        variable = f"${self.names.brand}_{name}"
        self.declarations.append(block(f"map {source} {variable}", *entries))
        return variable

    def wait(self, url: str, directive: str = "proxy_read_timeout") -> str:
        seconds = self.rng.randrange(65, 900, 5)
        self.need(needs.WAIT, url, f"{seconds // 60} min {seconds % 60} s".removesuffix(" 0 s"))
        return f"{directive} {seconds}s;"

    def body(self, url: str) -> str:
        size = self.rng.randint(8, 900)
        self.need(needs.BODY, url, f"{size} MiB")
        return f"client_max_body_size {size}m;"

    def rate(self, url: str) -> str:
        zone, count = f"{self.names.brand}_{self.names.role()}{len(self._rates)}", self._rates.pop()
        unit = self.rng.choice(["a second", "a minute"])
        self.need(needs.RATE, url, f"{count} {unit}")
        rate = f"{count}{needs.UNITS[unit]}"
        self.declarations.insert(
            0, f"limit_req_zone $binary_remote_addr zone={zone}:{self.rng.randint(4, 32)}m rate={rate};"
        )
        return f"limit_req zone={zone} burst={self.rng.randint(5, 80)} nodelay;"

    def connections(self) -> str:
        zone = f"{self.names.brand}_{self.names.role()}"
        self.declarations.insert(0, f"limit_conn_zone $binary_remote_addr zone={zone}:{self.rng.randint(4, 32)}m;")
        return f"limit_conn {zone} {self.rng.randint(20, 200)};"

    def cache(self, url: str) -> str:
        zone, minutes = f"{self.names.brand}_pages", self.rng.randint(2, 55)
        self.need(needs.CACHED, url, f"{minutes * 60} s")
        size = f"keys_zone={zone}:{self.rng.randint(8, 64)}m max_size={self.rng.randint(1, 20)}g inactive=2h"
        self.declarations.insert(0, f"proxy_cache_path /var/cache/nginx/{self.names.project} {size};")
        return f"proxy_cache {zone};\nproxy_cache_valid 200 {minutes}m;"

    def guard(self, url: str) -> str:
        network = self.network()
        self.need(needs.NETWORK, url, network)
        return f"allow {network};\ndeny all;"

    def response_header(self, header: str) -> str:
        """Adds a header to a location, and repeats the inherited header, which the location would otherwise lose."""
        return f"add_header {header};\n{self._hsts}"

    def request_headers(self, *headers: str) -> str:
        return "\n".join([*self._forwarded, *(f"proxy_set_header {each};" for each in headers)])

    def proxy(self, prefix: str, *, spare: bool = False) -> str:
        """Proxies a prefix to a new service. The prefix is kept, stripped or replaced at random."""
        uri, rest = self.rng.choice(["", "/", f"/v{self.rng.randint(2, 9)}/"]), str(self.rng.randint(100, 9999))
        self.need(needs.PATH, prefix + rest, (uri or prefix) + rest)
        return f"proxy_pass http://{self.service(prefix, spare=spare)}{uri};"

    def fallback(self, url: str, *lines: str) -> str:
        """Returns the location for `/`, and the named location that handles requests for missing files."""
        name = self.service(url)
        self.need(needs.PATH, url, url)
        named = block(f"location @{name}", f"proxy_pass http://{name};", *lines)
        return block("location /", f"try_files $uri @{name};") + f"\n\n{named}"

    def files(self, *lines: str) -> str:
        """Returns a prefix location with its own folder. The location from `assets` also matches its files."""
        prefix, folder, weeks = self.prefix(), self.folder(), self.rng.randint(2, 50)
        name = f"{self.names.role()}.{self.rng.choice(self._extensions)}"
        self.need(needs.FILE, prefix + name, f"{folder}/{name}")
        self.need(needs.KEPT, prefix + name, f"{weeks} weeks")
        return block(f"location ^~ {prefix}", f"alias {folder}/;", f"expires {7 * weeks}d;", *lines)

    def assets(self, root: str) -> str:
        path, hours = f"/{self.names.brand}.{self._extensions[0]}", self.rng.randint(2, 96)
        self.need(needs.FILE, path, root + path)
        self.need(needs.KEPT, path, f"{hours} hours")
        return block(rf"location ~* \.({'|'.join(self._extensions)})$", f"expires {hours}h;")

    def server(self, *parts: str, default: bool = False, proxies: bool = False) -> str:
        """Ends the current host's server, and moves on to a new host."""
        host, folder = self.host, f"/etc/ssl/{self.names.brand}/site{self._ports.pop()}/"
        self.need(needs.CERTIFICATE, f"https://{host}", folder)
        self.need(needs.RESPONSE_HEADER, f"https://{host}", "Strict-Transport-Security")
        if default:
            self.need(needs.DEFAULT, "443", host)
        if proxies:
            self.need(needs.REQUEST_HEADER, f"https://{host}", "Host")
        self.host = f"{self.names.subject()}.{self.names.domain}"
        opening = [f"listen 443 ssl{' default_server' * default};", f"server_name {host};"]
        opening += [f"ssl_certificate {folder}fullchain.pem;", f"ssl_certificate_key {folder}privkey.pem;"]
        return block("server", *opening, *parts)

    def redirect(self) -> str:
        """Returns a server that redirects a former host name."""
        path = f"/{self.names.role()}"
        self.need(needs.REDIRECT, path, f"https://{self.names.domain}{path}")
        return self.server(f"return 301 https://{self.names.domain}$request_uri;")

    def file(self, *servers: str, logged_if: str = "") -> str:
        """Returns the whole file, with all that the servers' parts have declared."""
        rng, project = self.rng, self.names.project
        fields = " ".join(rng.sample(_LOGGED.split(), 4))
        settings = [
            f"log_format {self.names.brand} '{fields} \"$request\" $status';",
            f"access_log /var/log/nginx/{project}.log {self.names.brand}{logged_if and ' if='}{logged_if};",
            "include mime.types;",
            f"keepalive_timeout {rng.randint(20, 120)}s;",
            f"set_real_ip_from {self.network()};",
            "real_ip_header X-Forwarded-For;",
            self._hsts,
            *self._forwarded,
        ]
        upstreams = rng.sample(self._upstreams, len(self._upstreams))
        main = f"worker_processes {rng.randint(2, 32)};\nerror_log /var/log/nginx/{project}-error.log warn;"
        events = block("events", f"worker_connections {rng.randrange(1000, 16000, 50)};")
        return "\n\n".join([main, events, block("http", *settings, *self.declarations, *upstreams, *servers)])
