"""Five templates of sites. Only `test` uses the last two."""

import random

from envhost import Split
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.formats.nginx.expert.parts import Site, block


def _gateway(site: Site) -> tuple[str, str]:
    api, upload, socket, staff = (site.prefix() for _ in range(4))
    upgrade = site.variable("connection", "$http_upgrade", "default upgrade;", "'' close;")
    public = site.server(
        site.connections(),
        block(f"location {api}", site.rate(api), site.proxy(api, spare=True), site.response_header("Vary Origin")),
        block(f"location {upload}", site.rate(upload), site.body(upload), site.proxy(upload), site.wait(upload)),
        block(
            f"location {socket}",
            site.proxy(socket),
            "proxy_http_version 1.1;",
            site.request_headers("Upgrade $http_upgrade", f"Connection {upgrade}"),
            site.wait(socket),
        ),
        proxies=True,
    )
    private = site.server(block(f"location {staff}", site.guard(staff), site.proxy(staff)), site.files(), default=True)
    return "an API gateway with a WebSocket route and a host for staff", site.file(public, private, site.redirect())


def _shop(site: Site) -> tuple[str, str]:
    root, search, staff = site.folder(), site.prefix(), site.prefix()
    skip = site.variable("uncached", f"$cookie_{site.names.brand}_session", "default 1;", "'' 0;")
    shop = site.server(
        f"root {root};",
        "index index.php;",
        site.connections(),
        block("location /", "try_files $uri $uri/ /index.php$is_args$args;"),
        block(
            r"location ~ \.php$",
            site.rate("/index.php"),
            site.body("/index.php"),
            "try_files $uri =404;",
            "include fastcgi.conf;",
            f"fastcgi_pass {site.service('/index.php', spare=True)};",
            site.wait("/index.php", "fastcgi_read_timeout"),
        ),
        site.assets(root),
        site.files(site.response_header("Cache-Control public")),
        block(
            f"location ^~ {search}",
            site.rate(search),
            site.proxy(search),
            site.cache(search),
            f"proxy_cache_bypass {skip};\nproxy_no_cache {skip};",
        ),
        block(f"location ^~ {staff}", site.guard(staff), site.proxy(staff)),
    )
    return "a PHP shop with a cached search", site.file(shop, site.redirect())


def _library(site: Site) -> tuple[str, str]:
    root, upload, report = site.folder(), site.prefix(), site.prefix()
    logged = site.variable("logged", "$status", "default 1;", f"{site.rng.choice([204, 206, 304])} 0;")
    pages = site.server(
        f"root {root};",
        site.fallback(f"/{site.names.subject()}", site.request_headers("X-Request-Id $request_id")),
        site.assets(root),
        site.files(f"limit_rate {site.rng.randrange(200, 990, 10)}k;", site.response_header("X-Robots-Tag noindex")),
        proxies=True,
    )
    editors = site.server(
        site.connections(),
        block(
            f"location {upload}",
            site.rate(upload),
            site.body(upload),
            "include uwsgi_params;",
            f"uwsgi_pass {site.service(upload, spare=True)};",
            site.wait(upload, "uwsgi_read_timeout"),
        ),
        block(f"location {report}", site.guard(report), site.rate(report), site.proxy(report)),
        default=True,
    )
    return "a download library with a host for its editors", site.file(pages, editors, logged_if=logged)


def _grpc_edge(site: Site) -> tuple[str, str]:
    names = site.names
    caller = site.variable("caller", "$ssl_client_s_dn", "default guest;", f"CN={names.service()} partner;")
    calls = [f"/{names.brand}.{names.subject().title()}/" for _ in range(2)]
    methods = [
        block(
            f"location {call}",
            site.rate(call),
            f"grpc_pass grpc://{site.service(call, spare=call == calls[0])};",
            site.wait(call, "grpc_read_timeout") if call == calls[0] else site.body(call),
        )
        for call in calls
    ]
    machines = site.server(
        f"ssl_client_certificate /etc/ssl/{names.project}-clients.pem;",
        "ssl_verify_client on;",
        f"grpc_set_header X-Caller {caller};",
        site.connections(),
        *methods,
    )
    api, check = site.prefix(), f"/_{names.role()}"
    people = site.server(
        block(f"location {api}", site.guard(api), f"auth_request {check};", site.proxy(api)),
        block(
            f"location = {check}",
            "internal;",
            f"proxy_pass http://{site.upstream()};",
            "proxy_pass_request_body off;",
            site.request_headers('Content-Length ""', "X-Original-URI $request_uri"),
        ),
        site.files(site.response_header(f"Access-Control-Allow-Origin https://{names.domain}")),
        default=True,
        proxies=True,
    )
    text = site.file(machines, people, site.redirect()).replace("listen 443 ssl", "listen 443 ssl http2")
    return "an edge for gRPC clients with certificates, and a console behind a sign-in service", text


def _data_platform(site: Site) -> tuple[str, str]:
    root, query, drop, rng = site.folder(), site.prefix(), site.prefix(), site.rng
    variant = f"${site.names.brand}_variant"
    shares = (f"{rng.randint(2, 45)}% {site.names.role()};", "* stable;")
    site.declarations.append(block(f"split_clients $remote_addr {variant}", *shares))
    language = site.variable("language", "$http_accept_language", "default en;", *rng.sample(_LANGUAGES, 1))
    app = site.server(
        f"root {root};",
        site.fallback(f"/{site.names.subject()}", site.request_headers(f"X-Variant {variant}", f"X-Lang {language}")),
        site.assets(root),
        site.files(site.response_header(f"X-Variant {variant}")),
        proxies=True,
    )
    shadow = f"/_{site.names.role()}"
    data = site.server(
        site.connections(),
        block(
            f"location {query}", site.rate(query), f"mirror {shadow};", site.proxy(query, spare=True), site.cache(query)
        ),
        block(f"location = {shadow}", "internal;", f"proxy_pass http://{site.upstream()}$request_uri;"),
        block(
            f"location {drop}",
            site.guard(drop),
            site.rate(drop),
            site.body(drop),
            f"root {site.folder()};",
            "dav_methods PUT MKCOL;",
            "create_full_put_path on;",
        ),
        default=True,
    )
    return "a data platform with an A/B test, mirrored queries and a WebDAV folder", site.file(app, data)


_LANGUAGES = [f"~^{each} {each};" for each in ("de", "es", "fr", "it", "ja", "nl", "pl", "pt", "sv")]
_SEEN = {"gateway": _gateway, "shop": _shop, "library": _library}
_HELD_OUT = {"grpc-edge": _grpc_edge, "data-platform": _data_platform}


def generate(rng: random.Random, split: Split) -> ExpertSample:
    name, template = rng.choice(list((_HELD_OUT if split == "test" else _SEEN).items()))
    site = Site(rng, split)
    purpose, text = template(site)
    description = f"It is the whole nginx.conf of {purpose}. It is for nginx 1.22, and has no need of `rewrite`."
    return ExpertSample(f"{text}\n", description, template=name, requirements=dict(sorted(site.requirements.items())))
