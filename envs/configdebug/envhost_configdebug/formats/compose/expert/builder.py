"""Building blocks for generated Compose files. Each records its own requirements."""

import random
from typing import Any

from envhost import Split
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.common.vocabulary import NameGenerator
from envhost_configdebug.documents.checks import IN_PLACE
from envhost_configdebug.documents.syntax.writer import Flow, Quoted, Style, dump
from envhost_configdebug.formats.compose.expert import needs
from envhost_configdebug.formats.compose.expert.images import IMAGES

_TAGS = {
    "postgres": ("16.{}-alpine", "15.{}", "17.{}"),
    "mariadb": ("11.4.{}", "10.11.{}"),
    "mongo": ("7.0.{}", "8.0.{}"),
    "clickhouse": ("25.3.{}", "25.8.{}"),
    "redis": ("7.4.{}-alpine", "7.2.{}"),
    "valkey/valkey": ("8.0.{}", "8.1.{}-alpine"),
}
_KEY_ORDER = """image container_name command read_only cap_drop environment secrets configs ports volumes tmpfs networks
    depends_on healthcheck mem_limit deploy stop_grace_period restart network_mode profiles"""
_GIVEN = (
    "The images, the commands and the stores' own accounts are right. Each store must keep its data in a volume, in "
    "the folder that its image uses by default."
)
_START_ORDER = "each service that it connects to is healthy, and each one-off job that it depends on has succeeded"


class Builder:
    """A file under construction. With `long_form`, ports and volumes are written as mappings."""

    def __init__(self, rng: random.Random, split: Split, long_form: bool = False) -> None:
        self.rng, self.names, self._long_form = rng, NameGenerator(rng, split), long_form
        self.services: dict[str, dict[str, Any]] = {}
        self.outer, self.inner = (
            f"{self.names.brand}-{end}" for end in rng.choice((("edge", "data"), ("dmz", "core")))
        )
        self.top: dict[str, dict[str, Any]] = {"networks": dict.fromkeys((self.outer, self.inner))}
        self._requirements = {needs.START_ORDER: _START_ORDER}
        self._urls: dict[str, str] = {}
        self._passwords: dict[str, str] = {}
        self._ports = rng.sample(range(3100, 8999), 20)
        self._restart = rng.choice(("always", "unless-stopped"))

    def need(self, subject: str, name: str, value: object) -> None:
        self._requirements[subject.format(name)] = str(value)

    def _add(self, name: str, image: str, networks: list[str]) -> dict[str, Any]:
        self.services[name] = {"image": image, "environment": {}, "networks": Flow(networks), "restart": self._restart}
        if len(networks) == 1:
            self.need(needs.ONLY_NETWORK, name, networks[0])
        return self.services[name]

    def _append(self, name: str, key: str, item: object) -> None:
        self.services[name].setdefault(key, Flow() if key == "secrets" else []).append(item)

    def _probe(self, name: str, command: str) -> None:
        test = Flow(map(Quoted, ("CMD-SHELL", command)))
        self.services[name]["healthcheck"] = {"test": test, "interval": f"{self.rng.randint(4, 30)}s"}

    def program(self, command: str, *networks: str, role: str = "") -> str:
        """Adds a service that runs the project's own image and has no listening port. Returns its name."""
        rng, names = self.rng, self.names
        name = f"{names.subject()}-{role or names.role()}"
        tag = f"{rng.randint(1, 9)}.{rng.randint(0, 30)}.{rng.randint(0, 9)}"
        self._add(name, f"registry.{names.domain}/{name}:{tag}", list(networks))["command"] = f"{name} {command}"
        return name

    def server(self, *networks: str, role: str = "") -> str:
        port = self._ports.pop()
        name = self.program(f"serve --port {port}", *networks, role=role)
        path = f"/{name.partition('-')[0]}/{self.rng.choice(('health', 'ready', 'status'))}"
        if self.rng.random() < 0.6:
            self.services[name]["environment"][variable := _variable(name, "HEALTH_PATH")] = path
            path = f"$${variable}"
        self._probe(name, f"curl -fsS http://localhost:{port}{path}")
        self._urls[name] = f"http://{name}:{port}"
        return name

    def job(self, command: str, role: str, *before: str) -> str:
        name = self.program(command, self.inner, role=role)
        self.services[name]["restart"] = "no"
        for other in before:
            self.services[other].setdefault("depends_on", {})[name] = {"condition": "service_completed_successfully"}
        return name

    def store(self, image_name: str) -> str:
        rng, image, subject = self.rng, IMAGES[image_name], self.names.subject()
        name = f"{subject}-{'db' if image.user else 'cache'}"
        service = self._add(
            name, f"{image_name}:{rng.choice(_TAGS[image_name]).format(rng.randint(2, 5))}", [self.inner]
        )
        host, port, login, database = name, image.port, "", ""
        if rng.random() < 0.6:
            host = f"{subject}.{self.names.brand}.internal"
            service["networks"] = {self.inner: {"aliases": Flow([host])}}
        if image.user:
            login = f"{self.names.brand}_{self.names.role()}"
            database = f"{subject}_{rng.choice(('live', 'main', 'prod'))}" if image.database else ""
            service["environment"] = {image.user: login} | ({image.database: database} if database else {})
            self._passwords[name] = f"{name}-password"
            self.secret(name, image.password, self._passwords[name])
        else:
            port = str(self._ports.pop())
            service["command"] = f"{image.probe.partition('-')[0]}-server --port {port} --appendonly yes"
        if image_name == "mariadb":
            service["environment"]["MARIADB_RANDOM_ROOT_PASSWORD"] = Quoted("1")
        self._probe(name, image.probe.format(port=port, database=database))
        self._mount(name, self._volume(f"{subject}-data"), image.data)
        self._urls[name] = f"{image.scheme}://{login and login + '@'}{host}:{port}{database and '/' + database}"
        return name

    def connect(self, client: str, *servers: str) -> None:
        service = self.services[client]
        for server in servers:
            service["environment"][_variable(server, "URL")] = self._urls[server]
            service.setdefault("depends_on", {})[server] = {"condition": "service_healthy"}
            if server in self._passwords:
                self.secret(client, _variable(server, "PASSWORD_FILE"), self._passwords[server])

    def start_early(self, name: str) -> None:
        for dependency in self.services[name]["depends_on"].values():
            dependency["condition"] = "service_started"
        self.need(needs.EARLY_START, name, "each service that it connects to has started, healthy or not")

    def sidecar(self, command: str, role: str, beside: str) -> str:
        name = self.program(command, role=role)
        self.connect(name, beside)
        self.services[name]["network_mode"] = f"service:{beside}"
        self.services[name]["environment"][_variable(beside, "URL")] = self._urls[beside].replace(beside, "localhost")
        return name

    def secret(self, name: str, variable: str, secret: str) -> None:
        self.top.setdefault("secrets", {})[secret] = {"file": f"./secrets/{secret}.txt"}
        self.services[name]["environment"][variable] = f"/run/secrets/{secret}"
        self._append(name, "secrets", secret)

    def signing_key(self, name: str) -> None:
        self.secret(name, _variable(name, "SIGNING_KEY_FILE"), f"{name}-key")

    def publish(self, name: str, public: bool = True) -> None:
        target = self._urls[name].rpartition(":")[2].partition("/")[0]
        published = self._ports.pop() + (0 if public else 10000)
        self.need(needs.PUBLIC_PORT if public else needs.PRIVATE_PORT, name, published)
        long = {"target": int(target), "published": str(published)} | ({} if public else {"host_ip": "127.0.0.1"})
        short = Quoted(f"{'' if public else '127.0.0.1:'}{published}:{target}")
        self._append(name, "ports", long if self._long_form else short)

    def _volume(self, key: str) -> str:
        external = {"external": True, "name": f"{self.names.brand}_{key.replace('-', '_')}"}
        self.top.setdefault("volumes", {})[key] = external if self.rng.random() < 0.6 else None
        return key

    def _mount(self, name: str, source: str, target: str, read_only: bool = False) -> None:
        long = {"type": "volume", "source": source, "target": target} | ({"read_only": True} if read_only else {})
        self._append(name, "volumes", long if self._long_form else f"{source}:{target}{':ro' * read_only}")

    def _path(self, name: str, flag: str, leaf: str) -> str:
        path = f"{self.rng.choice(('/var/lib', '/srv', '/var/opt'))}/{leaf}"
        self.services[name]["command"] += f" --{flag} {path}"
        return path

    def share_files(self, writer: str, reader: str) -> None:
        subject = self.names.subject()
        volume = self._volume(f"{subject}-files")
        self._mount(writer, volume, self._path(writer, "output-dir", subject))
        self._mount(reader, volume, self._path(reader, "input-dir", subject), read_only=True)
        self.need(needs.WRITER, volume, writer)

    def configure(self, name: str) -> None:
        self.top.setdefault("configs", {})[f"{name}-rules"] = {"file": f"./{name}.toml"}
        self._append(name, "configs", {"source": f"{name}-rules", "target": self._path(name, "config", f"{name}.toml")})

    def harden(self, name: str) -> None:
        self.services[name] |= {"read_only": True, "cap_drop": Flow(["ALL"])}
        self._append(name, "tmpfs", self._path(name, "temp-dir", f"{name}-tmp"))

    def scale(self, name: str, copies: int) -> None:
        self.services[name].setdefault("deploy", {})["replicas"] = copies
        self.need(needs.COPIES, name, copies)
        if copies == 1:
            self.services[name]["container_name"] = f"{self.names.brand}-{name}"

    def limit_memory(self, name: str) -> None:
        service, size = self.services[name], self.rng.randrange(192, 2000, 32)
        self.need(needs.MEMORY, name, size)
        if "deploy" in service:
            service["deploy"]["resources"] = {"limits": {"memory": f"{size}M"}}
        else:
            service["mem_limit"] = f"{size}m"

    def stop_slowly(self, name: str) -> None:
        seconds = 100 * self.rng.randint(1, 5) + self.rng.randrange(5, 60, 5)
        self.need(needs.GRACE, name, seconds)
        self.services[name]["stop_grace_period"] = f"{seconds // 60}m" + f"{seconds % 60}s" * bool(seconds % 60)

    def on_request(self, name: str) -> None:
        profile = f"{name.partition('-')[0]}-tools"
        self.services[name]["profiles"] = Flow([profile])
        self.need(needs.ON_REQUEST, name, profile)

    def sample(self, template: str, purpose: str) -> ExpertSample:
        rng, services = self.rng, {}
        as_list = rng.random() < 0.4
        for name, service in rng.sample(list(self.services.items()), len(self.services)):
            if as_list:
                service["environment"] = [f"{key}={value}" for key, value in service["environment"].items()]
            services[name] = {key: service[key] for key in _KEY_ORDER.split() if service.get(key)}
        style = Style(indent_lists=rng.random() < 0.75, spaced=rng.randrange(2))
        text = dump({"name": self.names.project, "services": services, **self.top}, style)
        requirements = dict(rng.sample(list(self._requirements.items()), len(self._requirements)))
        return ExpertSample(text, f"{purpose} {_GIVEN} {IN_PLACE}", template=template, requirements=requirements)


def _variable(service: str, suffix: str) -> str:
    return f"{service}_{suffix}".upper().replace("-", "_")
