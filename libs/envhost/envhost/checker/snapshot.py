"""Fingerprints the places where an environment can keep something, to name those that changed as it played.

A change is no fault in itself, since a cache changes too. It only points to the cause of a difference.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from envhost.checker.places import is_authors
from envhost.discovery import home
from envhost.environment import AnyEnvironment


def fingerprint(value: Any) -> bytes:
    try:
        data = pickle.dumps(value)
    except Exception:
        data = repr(value).encode(errors="replace")
    return hashlib.sha256(data).digest()


def snapshot(env: AnyEnvironment) -> dict[str, bytes]:
    """The fingerprint of each attribute, global, default argument and function's cache, by a name for it."""
    places = [(f"self.{name}", value) for name, value in vars(env).items()]
    classes = [kind for kind in type(env).__mro__ if _is_own(sys.modules.get(kind.__module__), env)]
    for module in [each for each in list(sys.modules.values()) if _is_own(each, env)]:
        for name, value in list(vars(module).items()):
            if isinstance(value, type):
                classes += [value] * (value.__module__ == module.__name__)
            else:
                places += _within(f"{module.__name__}.{name}", value)
    for kind in classes:
        places += [place for name, value in vars(kind).items() for place in _within(f"{kind.__name__}.{name}", value)]
    return {name: fingerprint(value) for name, value in places}


def _is_own(module: ModuleType | None, env: AnyEnvironment) -> bool:
    """Whether a module defines the environment's class or one of its bases, or lies beside the first."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if module is None or not isinstance(file, str):
        return False
    if module.__name__ == type(env).__module__:
        return True
    if is_authors(file) and any(kind.__module__ == module.__name__ for kind in type(env).__mro__):
        return True
    beside = hasattr(sys.modules[type(env).__module__], "__file__") and file.startswith(f"{home(env)}/")
    return beside and (is_authors(file) or module.__name__.partition(".")[0] == home(env).name)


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
