"""Describes the environment variables and the keys of `envhost.toml` from the classes that read them.

A setting's description is the docstring below its field.
"""

import functools
import inspect
from dataclasses import dataclass
from pathlib import Path

import griffe
from pydantic import BaseModel, TypeAdapter

from docsite.tables import default_of, table, type_of
from envhost import config
from envhost.server.settings import Settings as ReplicaSettings
from envhost_gateway.settings import Settings as GatewaySettings
from envhost_launcher.launcher import Settings as LauncherSettings
from envhost_sandbox.settings import Settings as SandboxSettings
from envhost_worker.settings import Settings as WorkerSettings

SERVICES = (GatewaySettings, WorkerSettings, LauncherSettings, SandboxSettings, ReplicaSettings)


@dataclass(frozen=True)
class _Setting:
    type: str
    default: str
    description: str


def variables(*names: str) -> str:
    """Return a table of the services' settings with these field names."""
    known = {name: setting for service in SERVICES for name, setting in _settings_of(service).items()}
    rows = [(f"`ENVHOST_{name.upper()}`", known[name].default, known[name].description) for name in names]
    return table(["Variable", "Default", "Description"], rows)


def keys(model_name: str) -> str:
    """Return a table of the keys that this model of `envhost.config` declares, without those that it inherits."""
    model = getattr(config, model_name)
    own = [(name, setting) for name, setting in _settings_of(model).items() if name in _source_of(model).members]
    rows = [(f"`{name}`", setting.type, setting.default, setting.description) for name, setting in own]
    return table(["Key", "Type", "Default", "Description"], rows)


@functools.cache
def _settings_of(owner: type) -> dict[str, _Setting]:
    schema, found = TypeAdapter(owner).json_schema(), {}
    for name, field in schema["properties"].items():
        source = next(_source_of(each) for each in owner.__mro__ if name in inspect.get_annotations(each))
        attribute = source.attributes[name]
        if attribute.docstring is None:
            raise ValueError(f"{attribute.path} needs a docstring, which the manual shows as its description")
        if "$ref" in field:
            field = {"type": "table"}
        elif not issubclass(owner, BaseModel) and isinstance(attribute.value, griffe.ExprCall):
            field = {}  # The default is computed from the machine, so the description explains it.
        default = default_of(field, name in schema.get("required", ()))
        found[name] = _Setting(type_of(field).replace("object", "table"), default, attribute.docstring.value)
    return found


@functools.cache
def _source_of(owner: type) -> griffe.Class:
    path = Path(inspect.getfile(owner))
    return griffe.visit(owner.__module__, path, path.read_text(encoding="utf-8")).classes[owner.__name__]
