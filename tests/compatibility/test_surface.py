"""Every name, command, route and setting of commit 112859c is still accepted. `surface.py` recorded them."""

import ast
import json
from pathlib import Path

import pytest

from docsite.settings import SERVICES
from harness.tools import ROOT
from tests.compatibility import surface

RELEASED = json.loads(Path(__file__).with_name("surface-112859c.json").read_text())
NEEDS_TORCH = "envhost_agents.adapters.sb3:Sb3VecEnv"
MADE_BY_THE_CLIENT = ("Session", "AsyncSession")
"""Their constructors take a client's private parts, so no program can call them. Their other members are checked."""
READ_ELSEWHERE = {
    "ENVHOST_API_KEY": "libs/envhost/envhost/client",
    "ENVHOST_CACHE_DIR": "cli",
    "ENVHOST_LOG_FORMAT": "libs/envhost",
    "ENVHOST_LOG_LEVEL": "libs/envhost",
}
"""The folder whose code reads each setting that is not a field of a service's settings."""


def parse(signature):
    """Returns the positional names in order, the keyword-only names, the required names, and the kinds of `*` names."""
    found = ast.parse(f"def f{signature.removeprefix('async ')}: pass").body[0].args
    positional = [each.arg for each in found.posonlyargs + found.args]
    keywords = {each.arg: default for each, default in zip(found.kwonlyargs, found.kw_defaults, strict=True)}
    required = {*positional[: len(positional) - len(found.defaults)], *(k for k, v in keywords.items() if v is None)}
    rest = {kind for kind in ("vararg", "kwarg") if getattr(found, kind)}
    return positional, {*keywords, *(each.arg for each in found.args)}, required, rest


def accepts(new, old):
    """Whether every call that fits the signature `old` also fits `new`."""
    if old is None or new is None:
        return old is None
    positional, named, required, rest = parse(new)
    old_positional, old_named, old_required, old_rest = parse(old)
    return (
        new.startswith("async") == old.startswith("async")
        and positional[: len(old_positional)] == old_positional
        and named >= old_named
        and required <= old_required
        and rest >= old_rest
    )


def breaks_of(name):
    found, released = surface.python_api(name), RELEASED["python"][name]
    if name.partition(":")[2] in MADE_BY_THE_CLIENT:
        released = {member: old for member, old in released.items() if member}
    return [
        f"{name} {member}{old or ''} is now {found.get(member, 'missing')}"
        for member, old in released.items()
        if member not in found or not accepts(found[member], old)
    ]


def test_a_signature_may_only_gain_optional_parameters():
    old = "(a, b=..., *, c=..., **more)"
    assert accepts("(a=..., b=..., c=..., *, d=..., **others)", old)
    narrower = ["(b, a=..., *, c=..., **more)", "(a, b, *, c=..., **more)", "(a, *, b=..., c=..., **more)"]
    narrower += ["(a, b=..., /, *, c=..., **more)", "(a, b=..., *, c=..., d, **more)", "(a, b=..., *, c=...)"]
    assert [new for new in (*narrower, "(a, b=..., **more)", f"async {old}", None) if accepts(new, old)] == []


def test_python_names():
    assert [each for name in RELEASED["python"] if name != NEEDS_TORCH for each in breaks_of(name)] == []


@pytest.mark.slow
def test_the_name_that_needs_torch():
    assert breaks_of(NEEDS_TORCH) == []


def test_commands_and_flags():
    found = surface.commands()
    for path, old in RELEASED["commands"].items():
        new = found[path]
        assert new["arguments"] >= old["arguments"] and set(new["required"]) <= set(old["required"]), path
        for flag, kind in old["flags"].items():
            assert new["flags"].get(flag) in (kind, kind.replace("value", "repeatable")), f"{path} {flag}"


def test_routes_with_their_parameters_and_fields():
    found = surface.routes()
    assert RELEASED["routes"].keys() - found.keys() == set()
    for route, old in RELEASED["routes"].items():
        assert {each.rstrip("!") for each in old} <= {each.rstrip("!") for each in found[route]}, route
        assert {each for each in found[route] if each.endswith("!")} <= set(old), route


def test_settings():
    fields = {name for each in SERVICES for owner in each.__mro__ for name in getattr(owner, "__annotations__", ())}
    compose = (ROOT / "docker-compose.yml").read_text()
    for name in RELEASED["settings"]:
        if name in READ_ELSEWHERE:
            assert any(f'"{name}"' in file.read_text() for file in (ROOT / READ_ELSEWHERE[name]).rglob("*.py")), name
        else:
            assert name.removeprefix("ENVHOST_").lower() in fields or f"${{{name}" in compose, name
