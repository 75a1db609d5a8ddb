"""Hashes the places where an environment can keep state, so that a finding can list those that changed.

A change is not a failure in itself, because caches change too. It only helps to explain a difference in behaviour.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from envhost.checker.stack_traces import is_authors
from envhost.environment import AnyEnvironment


def fingerprint(value: Any) -> bytes:
    try:
        data = pickle.dumps(value)
    except Exception:
        data = repr(value).encode(errors="replace")
    return hashlib.sha256(data).digest()


def fingerprint_state(env: AnyEnvironment) -> dict[str, bytes]:
    """Return a hash of each attribute, global, default argument and function cache, keyed by a readable name."""
    places = [(f"self.{name}", value) for name, value in vars(env).items()]
    modules = _own_modules(env)
    classes = [kind for kind in type(env).__mro__ if sys.modules.get(kind.__module__) in modules]
    for module in modules:
        for name, value in list(vars(module).items()):
            if isinstance(value, type):
                classes += [value] * (value.__module__ == module.__name__)
            else:
                places += _within(f"{module.__name__}.{name}", value)
    for kind in classes:
        places += [place for name, value in vars(kind).items() for place in _within(f"{kind.__name__}.{name}", value)]
    return {name: fingerprint(value) for name, value in places}


def _own_modules(env: AnyEnvironment) -> list[ModuleType]:
    """Return the environment's module, and the other loaded modules from its package or its folder."""
    own = sys.modules.get(type(env).__module__)
    if not (file := getattr(own, "__file__", None)):  # Classes that are defined in a notebook have no file.
        return [own] if own else []
    package, folder = f"{type(env).__module__.rpartition('.')[0]}.", f"{Path(file).parent}/"
    modules = []
    for name, module in list(sys.modules.items()):
        its_file = getattr(module, "__dict__", {}).get("__file__") or ""
        if module is own or name.startswith(package) or (its_file.startswith(folder) and is_authors(its_file)):
            modules.append(module)
    return modules


def _within(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if name.endswith(("__", "._abc_impl")) or isinstance(value, ModuleType):
        return
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    if inspect.isfunction(value):
        yield f"a default argument of {name}()", (value.__defaults__, value.__kwdefaults__)
    elif hasattr(type(value), "cache_info"):
        yield f"the cache of {name}()", value.cache_info().currsize
    else:
        yield name, value
