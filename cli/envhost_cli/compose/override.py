"""Edits `docker-compose.override.yml`, and preserves the operator's own entries and comments."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from envhost import config, redaction
from envhost_cli.errors import CommandError
from envhost_cli.output import write_atomically

BASE, OVERRIDE = "docker-compose.yml", "docker-compose.override.yml"
MARK = "x-envhost"
"""This key marks a service that the command added. Its value records the service's folder and settings."""
_CALLERS = ("gateway", "worker")
_SANDBOX = "sandbox"
_TUNNELS = "/dev/net/tun"
"""slirp4netns needs this device to give a sandbox a network."""
_CONFIG_PATH = "/etc/envhost.toml"
_THIS_MACHINE = "host.docker.internal:host-gateway"


class Override:
    def __init__(self, project: Path) -> None:
        self.path = project / OVERRIDE
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 4096
        self._base = self._read(project / BASE)
        if "ENVHOST_REPLICAS" not in self._base.get("x-settings", {}):
            raise CommandError(f"{project} has no {BASE} of envhost's; run this in a checkout, or pass --checkout")
        self._file = self._read(self.path)
        self._services = _mapping(self._file, "services")

    @property
    def added(self) -> dict[str, dict[str, Any]]:
        """The value of `MARK` for each service that the command added."""
        return {name: dict(each[MARK]) for name, each in self._services.items() if each and MARK in each}

    @property
    def config_path(self) -> Path | None:
        """The envhost.toml that an earlier run of the command added to the project."""
        file = ((self._file.get("configs") or {}).get("envhost") or {}).get("file")
        return self.path.parent / file.replace("$$", "$") if file else None

    @property
    def built_in(self) -> list[str]:
        """The environments in the base file. Each is recognised by a network with the same name as its service."""
        return [name for name in self._base["services"] if name in self._base["networks"] and name != _SANDBOX]

    def add(self, name: str, mark: Mapping[str, Any], build_folder: str) -> None:
        """Add or update an environment's service. Like the built-in ones, it gets its own internal network."""
        if name in {*self._base["services"], *self._base["networks"], "envhost"}:
            raise CommandError(f"{BASE} uses the name {name} already; give the environment another")
        service, networks = _mapping(self._services, name), _mapping(self._file, "networks")
        earlier = service.get(MARK, {})
        if earlier.get("name", mark["name"]) != mark["name"]:
            raise CommandError(f"{earlier['name']} and {mark['name']} would both be the service {name}; rename one")
        service[MARK] = {key: _literal(value) for key, value in mark.items()}
        service.update(self._yaml.load(f"extends: {{file: {BASE}, service: aegis}}\nimage: envhost/env-{name}"))
        _mapping(_mapping(service, "build"), "args")["FOLDER"] = build_folder
        networks[name] = {"internal": True, "driver_opts": dict(self._base["x-closed"]["driver_opts"])}
        outside = f"{name}.outside"
        if mark["network"]:
            networks[outside] = {}
            service.update(self._yaml.load(f"networks: !override ['{name}', '{outside}']\ndns: !reset []"))
            _mapping(service, "environment").setdefault("HOME", "/tmp")  # Libraries keep their downloads there.
        else:
            networks.pop(outside, None)
            service.pop("dns", None)
            service.update(self._yaml.load(f"networks: !override ['{name}']"))
        if mark["rows_mb"] > earlier.get("rows_mb", 0):
            memory = f"{1024 + mark['rows_mb']}m"
            service.update(self._yaml.load(f"tmpfs: !override ['/tmp:size={512 + mark['rows_mb']}m,mode=1777']"))
            service.update(mem_limit=memory, memswap_limit=memory)
        self._connect(name, f"{mark['name']}={name}:7000")

    def remove(self, name: str) -> None:
        del self._services[name]
        for network in (name, f"{name}.outside"):
            _mapping(self._file, "networks").pop(network, None)
        self._connect(name, None)

    def grant(self, name: str, settings: config.EnvConfig) -> None:
        """Set a service's variables. The file only names each secret, and Compose reads it from the shell or `.env`."""
        if name not in self._services and not (settings.secrets or settings.processes):
            return
        variables = _mapping(service := _mapping(self._services, name), "environment")
        for earlier in str(variables.pop(redaction.VARIABLE, "")).split(","):
            variables.pop(earlier, None)
        for secret in settings.secrets:
            variables[secret] = f"${{{secret}:?envhost.toml grants it to {name}, so set it here or in .env}}"
        if settings.secrets:
            variables[redaction.VARIABLE] = ",".join(settings.secrets)
        if settings.processes:
            variables["ENVHOST_PROCESSES"] = str(settings.processes)
        if not variables:
            del service["environment"]

    def configure(self, path: str, models: Mapping[str, config.ModelConfig]) -> None:
        """Mount envhost.toml in the gateway and the worker. Only the gateway gets the models' keys."""
        _mapping(self._file, "configs")["envhost"] = {"file": _literal(path)}
        for caller in _CALLERS:
            service = _mapping(self._services, caller)
            _mapping(service, "environment")[config.VARIABLE] = _CONFIG_PATH
            if (mount := {"source": "envhost", "target": _CONFIG_PATH}) not in service.setdefault("configs", []):
                service["configs"].append(mount)
        gateway = self._services["gateway"]
        for key in filter(None, (each.api_key_env for each in models.values())):
            gateway["environment"].setdefault(key, f"${{{key}:-}}")
        if models:
            gateway.setdefault("extra_hosts", [_THIS_MACHINE])

    def use_sandbox(self, *, is_needed: bool, network: bool) -> None:
        """Set whether the sandbox service starts without its profile, and whether it can open outside connections."""
        service = _mapping(self._services, _SANDBOX)
        service.pop("profiles", None)
        if is_needed:
            service.update(self._yaml.load("profiles: !reset []"))
        networks = _mapping(service, "networks")
        networks.pop(f"{_SANDBOX}.open", None)
        service["devices"] = [each for each in service.get("devices") or [] if each != _TUNNELS]
        if network:
            networks[f"{_SANDBOX}.open"] = None
            service["devices"].append(_TUNNELS)
        for empty in [key for key in ("networks", "devices") if not service[key]]:
            del service[empty]
        if not service:
            del self._services[_SANDBOX]

    def save(self) -> None:
        self._yaml.dump(self._file, text := io.StringIO())
        write_atomically(self.path, text.getvalue().encode())

    def _connect(self, name: str, replica: str | None) -> None:
        """Add the gateway and the worker to a service's network, and give them its address. None reverses this."""
        for caller in _CALLERS:
            service = _mapping(self._services, caller)
            networks, variables = _mapping(service, "networks"), _mapping(service, "environment")
            listed = variables.get("ENVHOST_REPLICAS") or self._base["x-settings"]["ENVHOST_REPLICAS"]
            others = [each for each in listed.split(",") if not each.endswith(f"={name}:7000")]
            variables["ENVHOST_REPLICAS"] = ",".join([*others, replica] if replica else others)
            if replica:
                networks.setdefault(name, None)
            else:
                networks.pop(name, None)

    def _read(self, path: Path) -> Any:
        try:
            content = self._yaml.load(path) if path.exists() else None
        except YAMLError as error:
            raise CommandError(f"{path} is not YAML: {error}") from None
        if not isinstance(content, dict | None):
            raise CommandError(f"{path} must hold a mapping")
        return content or {}


def _mapping(parent: Any, key: str) -> Any:
    """Return the mapping under `key`, creating it if needed. A list of `NAME[=VALUE]` is converted to a mapping."""
    if isinstance(value := parent.get(key), list):
        pairs = (str(each).partition("=") for each in value)
        parent[key] = {name: text if equals else None for name, equals, text in pairs}
    elif value is None:
        parent[key] = {}
    elif not isinstance(value, dict):
        raise CommandError(f"{OVERRIDE}: write `{key}` as a mapping, so that it can be added to")
    return parent[key]


def _literal(value: Any) -> Any:
    """Escape dollar signs, which Compose would read as the start of a variable."""
    return value.replace("$", "$$") if isinstance(value, str) else value
