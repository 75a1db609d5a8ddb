"""Generates the Compose file of a small product: applications, and the stores and proxy around them."""

import random
from typing import Any, NamedTuple

from envhost_configdebug.common.base import Difficulty, Sample
from envhost_configdebug.common.names import project_name
from envhost_configdebug.documents.syntax.nodes import Route
from envhost_configdebug.documents.syntax.writer import Flow, Quoted, dump, random_style


class _Store(NamedTuple):
    names: tuple[str, ...]
    images: tuple[str, ...]
    scheme: str
    port: int
    data: str
    test: tuple[str, ...]
    password: str = ""


_STORES = (
    _Store(("db", "postgres", "database"), ("postgres:15", "postgres:16-alpine", "postgres:17"), "postgres", 5432,
           "/var/lib/postgresql/data", ("CMD-SHELL", "pg_isready -U postgres"), "POSTGRES_PASSWORD"),
    _Store(("mysql", "sql", "records"), ("mysql:8.4", "mysql:9.1"), "mysql", 3306,
           "/var/lib/mysql", ("CMD", "mysqladmin", "ping"), "MYSQL_ROOT_PASSWORD"),
    _Store(("cache", "redis", "sessions"), ("redis:7-alpine", "redis:7.4"), "redis", 6379,
           "/data", ("CMD", "redis-cli", "ping")),
    _Store(("mongo", "documents"), ("mongo:7", "mongo:8.0"), "mongodb", 27017,
           "/data/db", ("CMD", "mongosh", "--eval", "db.stats()")),
    _Store(("queue", "broker", "rabbitmq"), ("rabbitmq:3.13-management", "rabbitmq:4"), "amqp", 5672,
           "/var/lib/rabbitmq", ("CMD", "rabbitmq-diagnostics", "ping"), "RABBITMQ_DEFAULT_PASS"),
    _Store(("search", "index"), ("opensearchproject/opensearch:2.17.0",), "http", 9200,
           "/usr/share/opensearch/data", ("CMD-SHELL", "curl -fs localhost:9200 || exit 1")),
)  # fmt: skip
_SERVERS = ("web", "api", "frontend", "backend", "admin", "gateway", "auth", "billing", "catalog", "dashboard")
_WORKERS = ("worker", "scheduler", "mailer", "importer", "reports")
_RUNTIMES = (
    ("PYTHON_VERSION", ("3.10", "3.12"), "gunicorn app:server --workers {n}", "python -m jobs --concurrency {n}"),
    ("NODE_VERSION", ("20.10", "18.20", "22.10"), "npm run start", "node worker.js --jobs {n}"),
    ("GO_VERSION", ("1.20", "1.23"), "./server --threads {n}", "./worker --batch {n}0"),
)
_SIZES: dict[Difficulty, tuple[int, int, float]] = {"easy": (1, 1, 0.25), "medium": (2, 1, 0.45), "hard": (2, 2, 0.45)}


def generate(rng: random.Random, difficulty: Difficulty) -> Sample:
    return _Product(rng, difficulty).sample()


class _Product:
    def __init__(self, rng: random.Random, difficulty: Difficulty) -> None:
        self._rng, self._difficulty = rng, difficulty
        self._apps, self._stores, self._detail = _SIZES[difficulty]
        self._name = project_name(rng)
        self._host_ports = rng.sample(range(3000, 9900, 10), 8)
        self._top: dict[str, dict[str, Any]] = {"services": {}, "volumes": {}, "networks": {}, "secrets": {}}
        self._comments: dict[Route, str] = {}
        self._environment_as_list = rng.random() < 0.45
        self._restart = rng.choice(("always", "unless-stopped", "on-failure"))
        self._networks = rng.choice((["public", "private"], ["edge", "internal"], ["outer", "storage"]))
        if difficulty == "easy" or rng.random() < 0.5:
            self._networks = []

    def sample(self) -> Sample:
        rng, services = self._rng, self._top["services"]
        stores = {rng.choice(store.names): store for store in rng.sample(_STORES, self._stores)}
        servers = rng.sample(_SERVERS, rng.randint(1, self._apps))
        backing = {name: self._store(name, store) for name, store in stores.items()}
        for name in [*servers, *rng.sample(_WORKERS, self._apps - len(servers))]:
            services[name] = self._app(name, name in servers, stores, backing)
        services |= backing
        if self._difficulty != "easy" and rng.random() < 0.4:
            services[rng.choice(("proxy", "nginx", "ingress"))] = self._proxy(servers)
        self._top["networks"] = dict.fromkeys(self._networks)
        data = ({"name": self._name} if self._maybe() else {}) | {key: v for key, v in self._top.items() if v}
        purpose = f"It runs {self._name}: {', '.join(services)}."
        return Sample(dump(data, random_style(rng, self._comments)), purpose)

    def _maybe(self, factor: float = 1) -> bool:
        return self._rng.random() < self._detail * factor

    def _finish(self, service: dict[str, Any], environment: dict[str, Any], networks: list[str]) -> dict[str, Any]:
        if environment:
            pairs = [f"{name}={value}" for name, value in environment.items()]
            service["environment"] = pairs if self._environment_as_list else environment
        if networks:
            service["networks"] = list(networks)
        if self._maybe(1.3):
            service["restart"] = self._restart
        return service

    def _app(self, name: str, serves: bool, stores: dict[str, _Store], backing: dict[str, Any]) -> dict[str, Any]:
        rng = self._rng
        version_name, versions, serve, work = rng.choice(_RUNTIMES)
        tag = rng.choice((f"{rng.randint(1, 4)}.{rng.randint(0, 19)}.{rng.randint(0, 9)}", "${TAG:-latest}"))
        origins = [{"image": f"registry.example/{self._name}/{name}:{tag}"}] * 2 + [{"build": f"./{name}"}]
        service: dict[str, Any] = dict(rng.choice([*origins, {"build": {"context": f"./{name}", "target": "runtime"}}]))
        if not serves or self._maybe(0.6):
            service["command"] = (serve if serves else work).format(n=rng.randint(2, 8))
        if serves:
            service["ports"] = [Quoted(f"{self._host_ports.pop()}:{rng.choice((80, 3000, 5000, 8000, 8080))}")]
        used = rng.sample(list(stores), rng.randint(1, len(stores)))
        healthy = [each for each in used if "healthcheck" in backing[each]]
        conditions = {each: {"condition": "service_healthy" if each in healthy else "service_started"} for each in used}
        service["depends_on"] = conditions if healthy else used
        environment = {f"{each.upper()}_URL": f"{stores[each].scheme}://{each}:{stores[each].port}" for each in used}
        if self._maybe():
            environment["LOG_LEVEL"] = rng.choice(("info", "debug", "warning", "${LOG_LEVEL:-info}"))
        if self._maybe():
            environment[version_name] = rng.choice(versions)
        if self._maybe(0.6):
            service["volumes"] = [
                f"./{name}/{rng.choice(('config:/etc/app:ro', 'src:/app/src', 'uploads:/srv/files'))}"
            ]
        if self._maybe(0.8):
            limits = {"cpus": rng.choice(("0.5", "1.5", "2")), "memory": rng.choice(("256M", "512M", "1G"))}
            service |= rng.choice(({"deploy": {"resources": {"limits": limits}}}, {"mem_limit": limits["memory"]}))
        if self._maybe(0.4):
            service["stop_grace_period"] = f"{rng.randrange(15, 90, 5)}s"
        self._comments["services", name] = "Serves requests" if serves else "Runs in the background"
        return self._finish(service, environment, self._networks if serves else self._networks[1:])

    def _store(self, name: str, store: _Store) -> dict[str, Any]:
        rng = self._rng
        service: dict[str, Any] = {"image": rng.choice(store.images)}
        environment = {}
        if store.password.endswith("PASSWORD") and self._maybe():
            self._top["secrets"][f"{name}-password"] = {"file": f"./secrets/{name}.txt"}
            service["secrets"] = [f"{name}-password"]
            environment[f"{store.password}_FILE"] = f"/run/secrets/{name}-password"
        elif store.password:
            environment[store.password] = f"${{{name.upper()}_PASSWORD}}"
        if self._maybe(2.5):
            volume = name + rng.choice(("-data", "_data", "-files"))
            self._top["volumes"][volume] = None
            service["volumes"] = [f"{volume}:{store.data}"]
        if self._maybe(0.6):
            service["ports"] = [Quoted(f"{store.port}:{store.port}")]
        if self._difficulty != "easy" and self._maybe(1.3):
            service["healthcheck"] = {
                "test": Flow(map(Quoted, store.test)),
                "interval": f"{rng.randrange(5, 35, 5)}s",
                "retries": rng.randint(3, 10),
            }
        return self._finish(service, environment, self._networks[1:])

    def _proxy(self, servers: list[str]) -> dict[str, Any]:
        service = {
            "image": f"nginx:1.{self._rng.randint(24, 28)}-alpine",
            "ports": [Quoted("80:80"), Quoted("443:443")][: self._rng.randint(1, 2)],
            "volumes": ["./nginx.conf:/etc/nginx/nginx.conf:ro"],
            "depends_on": list(servers),
        }
        return self._finish(service, {}, self._networks[:1])
