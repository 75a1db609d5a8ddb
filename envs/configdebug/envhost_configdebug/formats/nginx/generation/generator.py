"""Writes realistic nginx files: whole configurations and site files, for static sites, proxies and PHP."""

import copy
import random
from collections.abc import Iterator

from envhost_configdebug.common.base import Difficulty, Sample

Node = str | tuple[str, "list[Node]"]
"""A directive without its `;`, a comment, or a block's header and contents."""

_PROJECTS = (
    "almanac",
    "beacon",
    "cobalt",
    "drift",
    "ember",
    "fathom",
    "gantry",
    "harbor",
    "isobar",
    "juniper",
    "kestrel",
    "lantern",
    "meadow",
    "nimbus",
    "orchard",
    "pylon",
    "quarry",
    "ripple",
    "saffron",
    "tundra",
)
_SERVICES = (
    "accounts",
    "billing",
    "catalog",
    "checkout",
    "events",
    "gateway",
    "inbox",
    "media",
    "orders",
    "reports",
    "search",
    "sessions",
    "tickets",
    "uploads",
)
_SUBDOMAINS = ("www", "app", "admin", "docs", "shop", "portal", "status", "static")
_TYPES = ("text/css", "text/plain", "text/xml", "application/json", "application/javascript", "image/svg+xml")
_SECURITY_HEADERS = (
    "X-Frame-Options SAMEORIGIN",
    "X-Content-Type-Options nosniff",
    'Referrer-Policy "same-origin"',
    "Content-Security-Policy \"default-src 'self'\"",
    'Permissions-Policy "camera=(), microphone=()"',
)
_PROXY_HEADERS = ("X-Real-IP $remote_addr", "X-Forwarded-For $proxy_add_x_forwarded_for", "X-Forwarded-Proto $scheme")


def generate(rng: random.Random, difficulty: Difficulty) -> Sample:
    return _Writer(rng, ("easy", "medium", "hard").index(difficulty)).sample()


def _render(nodes: list[Node], indent: str, depth: int = 0) -> Iterator[str]:
    margin = indent * depth
    for index, node in enumerate(nodes):
        previous = nodes[index - 1] if index else "#"
        after_comment = isinstance(previous, str) and previous.startswith("#")
        if not after_comment and not (isinstance(previous, str) and isinstance(node, str) and node[0] != "#"):
            yield ""
        if isinstance(node, str):
            yield margin + node + ("" if node.startswith("#") else ";")
        else:
            yield f"{margin}{node[0]} {{"
            yield from _render(node[1], indent, depth + 1)
            yield f"{margin}}}"


class _Writer:
    """Writes one file.

    `level` is the difficulty, from 0 to 2. `shared` collects the declarations for the `http` block.
    """

    def __init__(self, rng: random.Random, level: int) -> None:
        self.rng, self.level = rng, level
        self.project = rng.choice(_PROJECTS)
        self.domain = f"{self.project}.{rng.choice(('example.com', 'example.org', 'example.net', 'test'))}"
        self.services = rng.sample(_SERVICES, 6)
        self.shared: dict[str, Node] = {}

    def sample(self) -> Sample:
        rng = self.rng
        names = [f"{each}.{self.domain}" for each in rng.sample(_SUBDOMAINS, 2 if self.level == 2 else 1)]
        secure = rng.random() < (0.1, 0.5, 0.7)[self.level]
        servers = [self._server(names[0], secure, first=True)]
        if names[1:]:
            servers.append(self._plainer()._server(names[1], secure, first=False))
        if secure and self.level:
            redirect: list[Node] = [
                "listen 80",
                f"server_name {' '.join(names)}",
                "return 301 https://$host$request_uri",
            ]
            servers.insert(rng.choice((0, len(servers))), ("server", redirect))
        body = [*sorted(self.shared.values(), key=lambda node: not isinstance(node, str)), *servers]
        is_site = rng.random() < 0.3
        nodes = body if is_site else [*self._main(), ("http", [*self._http_settings(), *body])]
        text = "\n".join(_render(nodes, rng.choice(("    ", "    ", "  ", "\t")))) + "\n"
        kind = "A site file, which the main file includes in its http block. It" if is_site else "The main file. It"
        return Sample(text, f"{kind} serves {' and '.join(names)} over {'HTTPS' if secure else 'HTTP'}.")

    def _plainer(self) -> "_Writer":
        """Returns a writer for a second, short server in the same file."""
        plainer = copy.copy(self)
        plainer.level = 0
        return plainer

    def _some(self, *nodes: Node, chance: float = 0.0) -> list[Node]:
        return [node for node in nodes if self.rng.random() < (chance or (0.25, 0.4, 0.45)[self.level])]

    def _main(self) -> list[Node]:
        pick = self.rng.choice
        events = [f"worker_connections {pick((512, 768, 1024, 2048, 4096))}", *self._some("multi_accept on")]
        return [
            *self._some(f"user {pick(('nginx', 'www-data'))}"),
            f"worker_processes {pick(('auto', 1, 2, 4, 8))}",
            *self._some(
                f"error_log /var/log/nginx/error.log {pick(('warn', 'notice', 'error'))}", "pid /run/nginx.pid"
            ),
            ("events", events),
        ]

    def _http_settings(self) -> list[Node]:
        pick = self.rng.choice
        settings = self._some("include /etc/nginx/mime.types", "default_type application/octet-stream")
        settings += ["sendfile on", *self._some("tcp_nopush on", "server_tokens off")]
        settings += self._some(f"keepalive_timeout {pick(('65', '30s', '75s', '2m'))}", chance=0.6)
        if self.level and self.rng.random() < 0.5:
            settings += ["gzip on", f"gzip_types {' '.join(self.rng.sample(_TYPES, 3))}"]
            settings += self._some(f"gzip_comp_level {self.rng.randint(2, 7)}", f"gzip_min_length {pick((256, '1k'))}")
        return settings

    def _server(self, name: str, secure: bool, first: bool) -> Node:
        rng = self.rng
        port = "443 ssl" if secure else rng.choice((80, 80, 8080, 8000, 8088))
        default = " default_server" if first and rng.random() < 0.4 else ""
        nodes: list[Node] = [f"listen {port}{default}", *self._some(f"listen [::]:{port}{default}", chance=0.25)]
        nodes.append(f"server_name {name}")
        if secure:
            folder = rng.choice(("/etc/nginx/tls", "/etc/ssl/private", f"/srv/{self.project}/tls"))
            nodes += [f"ssl_certificate {folder}/{name}.crt", f"ssl_certificate_key {folder}/{name}.key"]
            nodes += self._some("ssl_protocols TLSv1.2 TLSv1.3", f"ssl_session_timeout {rng.choice(('10m', '1d'))}")
        nodes += self._some(f"client_max_body_size {rng.choice((2, 8, 10, 25, 64, 100))}m", chance=0.6)
        if self.level and rng.random() < 0.45:
            nodes.append(f"access_log /var/log/nginx/{name}.log {self._log_format()}")
        nodes += self._some(*(f"add_header {each} always" for each in rng.sample(_SECURITY_HEADERS, 2)))
        site = rng.choice((self._static_site, self._proxy_site, self._proxy_site, self._php_site))()
        extras = rng.sample(self._extras(), first * rng.randint(0, 1) + (self.level > 0))
        return "server", nodes + site + [node for extra in extras for node in extra]

    def _log_format(self) -> str:
        name = f"{self.project}_log"
        fields = self.rng.sample(("$body_bytes_sent", "$request_time", '"$http_referer"', "$request_id"), 2)
        line = f"log_format {name} '$remote_addr [$time_local] \"$request\" $status {' '.join(fields)}'"
        self.shared.setdefault("log", line)
        return name

    def _root(self) -> str:
        pick = self.rng.choice
        return f"root {pick(('/var/www', '/srv', '/opt'))}/{self.project}/{pick(('public', 'dist', 'html', 'site'))}"

    def _static_site(self) -> list[Node]:
        rng = self.rng
        fallback = rng.choice(("=404", "/index.html"))
        nodes = [self._root(), "index index.html", *self._some("charset utf-8")]
        nodes.append(("location /", [f"try_files $uri $uri/ {fallback}"]))
        suffixes = "|".join(rng.sample(("css", "js", "png", "jpg", "svg", "woff2", "ico"), 3))
        assets: list[Node] = [f"expires {rng.choice(('7d', '30d', '12h', '1y'))}"]
        assets += self._some('add_header Cache-Control "public, immutable"', "access_log off", chance=0.6)
        nodes.append((f"location ~* \\.({suffixes})$", assets))
        if self.level:
            nodes.append((f"location /{self.services[-1]}/", self._proxy(self.services.pop())))
        return nodes

    def _php_site(self) -> list[Node]:
        pick = self.rng.choice
        php: list[Node] = ["include fastcgi_params", "fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name"]
        php.append(f"fastcgi_pass {pick(('127.0.0.1:9000', 'php:9000', f'unix:/run/php/{self.project}.sock'))}")
        php += self._some(f"fastcgi_read_timeout {pick((60, 90, 300))}s", "fastcgi_intercept_errors on", chance=0.5)
        front: Node = ("location /", ["try_files $uri $uri/ /index.php?$query_string"])
        hidden: Node = ("location ~ /\\.(git|env)", ["deny all"])
        return [self._root(), "index index.php", front, ("location ~ \\.php$", php), *self._some(hidden)]

    def _proxy_site(self) -> list[Node]:
        rng, service = self.rng, self.services.pop()
        nodes: list[Node] = [("location /", self._proxy(service))]
        if self.level and rng.random() < 0.35:
            fallback: Node = ("location /", [f"try_files $uri @{service}"])
            nodes = [self._root(), fallback, (f"location @{service}", self._proxy(service))]
        if self.level and rng.random() < 0.6:
            other = self.services.pop()
            header = rng.choice((f"location /{other}/", f"location ^~ /api/{other}/", f"location ~ ^/v[12]/{other}/"))
            nodes.append((header, self._proxy(other)))
        return nodes

    def _proxy(self, service: str) -> list[Node]:
        rng = self.rng
        nodes: list[Node] = [f"proxy_pass http://{self._backend(service)}", "proxy_set_header Host $host"]
        nodes += self._some(*(f"proxy_set_header {each}" for each in _PROXY_HEADERS), chance=0.35)
        nodes += self._some(f"proxy_read_timeout {rng.choice((15, 30, 90, 120))}s", "proxy_buffering off", chance=0.3)
        feature = rng.choice((self._rate_limit, self._cache, self._websocket, list)) if self.level else list
        return nodes + feature()

    def _backend(self, service: str) -> str:
        rng = self.rng
        port = rng.choice((3000, 4000, 5000, 8000, 8081, 9090))
        if rng.random() < (0.7, 0.3, 0.25)[self.level]:
            return f"{rng.choice(('127.0.0.1', service))}:{port}"
        name, network = service + rng.choice(("_pool", "_backend", "_app")), rng.randint(0, 40)
        options = ("", "", f" weight={rng.randint(2, 5)}", f" max_fails=3 fail_timeout={rng.choice((10, 30))}s")
        members = [
            f"server 10.0.{network}.{11 + each}:{port}{rng.choice(options)}" for each in range(rng.randint(1, 3))
        ]
        method = self._some(rng.choice(("least_conn", "ip_hash"))) if len(members) > 1 else []
        self.shared[name] = (f"upstream {name}", [*method, *members, *self._some(f"keepalive {rng.choice((16, 32))}")])
        return name

    def _rate_limit(self) -> list[Node]:
        rng, zone = self.rng, f"{self.project}_rate"
        rate = f"{rng.choice((5, 10, 30, 60))}r/{rng.choice('sm')}"
        self.shared.setdefault(
            zone, f"limit_req_zone $binary_remote_addr zone={zone}:{rng.choice((1, 10))}m rate={rate}"
        )
        return [f"limit_req zone={zone} burst={rng.choice((5, 20, 50))}{rng.choice(('', ' nodelay'))}"]

    def _cache(self) -> list[Node]:
        pick, zone = self.rng.choice, f"{self.project}_cache"
        limits = f"max_size={pick(('512m', '1g', '4g'))} inactive={pick(('30m', '2h'))}"
        self.shared.setdefault(zone, f"proxy_cache_path /var/cache/{self.project} keys_zone={zone}:10m {limits}")
        return [f"proxy_cache {zone}", f"proxy_cache_valid 200 {pick((1, 5, 10))}m"]

    def _websocket(self) -> list[Node]:
        self.shared["upgrade"] = ("map $http_upgrade $connection_upgrade", ["default upgrade", "'' close"])
        headers = ("Upgrade $http_upgrade", "Connection $connection_upgrade")
        return ["proxy_http_version 1.1", *(f"proxy_set_header {each}" for each in headers)]

    def _extras(self) -> list[list[Node]]:
        pick = self.rng.choice
        old, new = self.rng.sample(("blog", "news", "guides", "help", "archive", "posts"), 2)
        office = f"allow {pick(('10.0.0.0/8', '192.168.0.0/16', '172.16.0.0/12'))}"
        private: list[Node] = [f'auth_basic "{self.project.title()} staff"', "auth_basic_user_file /etc/nginx/htpasswd"]
        read_only: Node = ("if ($request_method = POST)", ["return 405"])
        files: list[Node] = [f"alias /srv/{self.project}/files/", f"autoindex {pick(('on', 'off'))}", read_only]
        return [
            [
                "# The load balancer polls this.",
                (f"location = /{pick(('healthz', 'ping'))}", ['return 200 "all well"']),
            ],
            [("location /metrics", ["stub_status", office, "deny all"])],
            [(f"location /{old}/", [f"rewrite ^/{old}/(.*)$ /{new}/$1 {pick(('permanent', 'redirect', 'last'))}"])],
            ["error_page 500 502 503 /50x.html", ("location = /50x.html", ["root /usr/share/nginx/html", "internal"])],
            ["# Staff only.", ("location /internal/", private)],
            [("location /downloads/", files)],
        ]
