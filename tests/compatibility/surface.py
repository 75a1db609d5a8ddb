"""Describes the public surface of the envhost that is on the path, as JSON data.

`surface-112859c.json` was written with that commit's packages on `PYTHONPATH`, by
`python -m tests.compatibility.surface CHECKOUT`. It is never recorded again. A later release adds a file of its own.
"""

import dataclasses
import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import typer
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from envhost_cli.main import build_app
from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings

WHOLE_MODULES = (
    *("envhost", "envhost.client", "envhost.checker", "envhost.views"),
    *(f"envhost_agents.{name}" for name in ("adapters", "adapters.sb3", "evaluation", "training")),
    *(f"envhost_{name}.graders" for name in ("aegis", "cloudarena", "configdebug")),
)
SINGLE_NAMES = (
    "envhost.discovery:load_environment",
    "envhost_aegis:Aegis",
    "envhost_aegis.ofac:read_sdn",
    "envhost_cloudarena:CloudArena",
    "envhost_configdebug:ConfigDebug",
)
PROTOCOLS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("envhost")


def public_names():
    """Yields `MODULE:NAME` for each public name."""
    for module in map(importlib.import_module, WHOLE_MODULES):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        yield from (f"{module.__name__}:{name}" for name in getattr(module, "__all__", own) if name[0] != "_")
    yield from SINGLE_NAMES


def load(name):
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def signature_of(value):
    """Returns a signature with no annotations and `...` for each default, or None if `value` has no signature."""
    if not is_ours(value) or not callable(value):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # An exception that inherits its constructor.
        return None
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in parameters
    ]
    prefix = "async " if inspect.iscoroutinefunction(value) else ""
    return prefix + str(inspect.Signature(bare)).replace("Ellipsis", "...")


def members_of(owner):
    """Returns the public methods and attributes that envhost's own classes define, including those of instances."""
    names = set()
    for each in filter(is_ours, owner.__mro__):
        names |= {*vars(each), *inspect.get_annotations(each)}
        if inspect.isfunction(constructor := vars(each).get("__init__")) and not dataclasses.is_dataclass(each):
            targets = re.findall(r"^\s*(self\.[\w., ]+)(?::[^=\n]+)? = ", inspect.getsource(constructor), re.MULTILINE)
            names.update(re.findall(r"self\.(\w+)", " ".join(targets)))
    names -= set(dir(BaseModel)) - PROTOCOLS if issubclass(owner, BaseModel) else set()
    public = sorted(name for name in names if name[0] != "_" or name in PROTOCOLS)
    return {
        name: signature_of(each) if inspect.isroutine(each := getattr(owner, name, None)) else None for name in public
    }


def python_api(name):
    """Returns the signature of a name under the key `""`, and those of its members under their names."""
    value = load(name)
    if inspect.isclass(value) and issubclass(value, BaseModel):
        value.model_rebuild()  # A model with `defer_build` has no signature before its first use.
    return {"": signature_of(value), **(members_of(value) if inspect.isclass(value) else {})}


def commands(command=None, path="envhost"):
    """Returns each command's positional arguments in order, its flags with their kinds, and its required parameters."""
    command = command or typer.main.get_command(build_app())
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = {
        flag: "switch" if each.is_flag else "repeatable" if each.multiple else "value"
        for each in command.params
        if each not in arguments
        for flag in (*each.opts, *each.secondary_opts)
    }
    required = [
        str(arguments.index(each)) if each in arguments else each.opts[0] for each in command.params if each.required
    ]
    found = {path: {"arguments": len(arguments), "flags": flags, "required": required}}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{path} {name}")
    return found


def unnamed(path):
    return re.sub(r"{[^}]*}", "{}", path)


def routes():
    """Returns the query parameters and body fields of each HTTP route. A required one ends with `!`."""
    app = create_app(Gateway(Settings.model_construct()))
    found = {
        f"{method} {unnamed(each.path)}": []
        for each in iter_route_contexts(app.routes)
        for method in each.methods or ()
    }
    document = app.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            parameters = [each for each in operation.get("parameters", []) if each["in"] == "query"]
            inputs = [f"?{each['name']}{'!' * each['required']}" for each in parameters]
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            if "$ref" in body:
                body = document["components"]["schemas"][body["$ref"].rpartition("/")[2]]
            inputs += [name + "!" * (name in body.get("required", ())) for name in body.get("properties", ())]
            found[f"{method.upper()} {unnamed(path)}"] = inputs
    return found


if __name__ == "__main__":
    manual = Path(sys.argv[1], "docs", "settings.md").read_text()
    surface = {
        "python": {name: python_api(name) for name in public_names()},
        "commands": commands(),
        "routes": routes(),
        "settings": sorted(set(re.findall(r"ENVHOST_\w+", manual))),
    }
    print(json.dumps(surface, indent=1))
