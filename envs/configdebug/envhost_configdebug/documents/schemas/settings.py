"""Generates the settings of an invented service, with the JSON Schema that they fit."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from envhost_configdebug.common.base import Difficulty
from envhost_configdebug.common.names import project_name


class Setting(NamedTuple):
    value: Any
    schema: dict[str, Any]


_SIZES: dict[Difficulty, tuple[int, int]] = {"easy": (1, 3), "medium": (3, 3), "hard": (4, 5)}
"""The number of sections, and the largest number of settings in a section."""


def service_settings(rng: random.Random, difficulty: Difficulty) -> Setting:
    sections, most = _SIZES[difficulty]
    name = project_name(rng)
    top = {"name": _plain(name)}
    if rng.random() < 0.6:
        top["version"] = _plain(f"{rng.randint(1, 9)}.{rng.randint(0, 20)}")
    if difficulty != "easy":
        top["environment"] = _one_of(rng, "development", "staging", "production")
    for section in rng.sample(list(_SECTIONS), sections):
        keys = list(_SECTIONS[section](rng, name))
        kept = {*keys[:2], *rng.sample(keys[2:], rng.randint(0, min(most, len(keys)) - 2))}
        drawn = [_SECTIONS[section](rng, name) for _ in range(rng.randint(1, 2))]
        objects = [_object({key: each[key] for key in keys if key in kept}, 2) for each in drawn]
        listed = Setting([each.value for each in objects], {"type": "array", "items": objects[0].schema})
        top[section] = listed if section in _LISTS else objects[0]
    return _object(top, 1)


def _plain(value: Any) -> Setting:
    if isinstance(value, list):
        return Setting(value, {"type": "array", "items": {"type": "string"}})
    return Setting(value, {"type": {str: "string", bool: "boolean", int: "integer", float: "number"}[type(value)]})


def _any(rng: random.Random, *choices: Any) -> Setting:
    return _plain(rng.choice(choices))


def _one_of(rng: random.Random, *choices: str) -> Setting:
    return Setting(rng.choice(choices), {"enum": list(choices)})


def _some(rng: random.Random, *choices: str) -> Setting:
    return _plain(rng.sample(choices, rng.randint(1, 3)))


def _object(settings: dict[str, Setting], required: int) -> Setting:
    properties = {key: each.schema for key, each in settings.items()}
    schema = {"type": "object", "properties": properties, "required": list(settings)[:required]}
    return Setting({key: each.value for key, each in settings.items()}, schema | {"additionalProperties": False})


_LISTS = ("routes", "jobs", "alerts", "upstreams")
_SECTIONS: dict[str, Callable[[random.Random, str], dict[str, Setting]]] = {
    "server": lambda rng, name: {
        "host": _any(rng, "0.0.0.0", "127.0.0.1", f"{name}.internal"),
        "port": _plain(rng.randrange(3000, 9900, 10)),
        "workers": _plain(rng.randint(1, 16)),
        "compress": _any(rng, True, False),
        "origins": _some(rng, f"*.{name}.example", f"https://{name}.example", "http://localhost:3000"),
    },
    "database": lambda rng, name: {
        "driver": _one_of(rng, "postgres", "mysql", "sqlite"),
        "user": _any(rng, name.replace("-", "_"), "app", "service"),
        "pool_size": _plain(rng.randrange(5, 50, 5)),
        "ssl_mode": _one_of(rng, "disable", "prefer", "require"),
        "migrate": _any(rng, True, False),
    },
    "logging": lambda rng, name: {
        "level": _one_of(rng, "debug", "info", "warning", "error"),
        "pattern": _any(rng, "%(levelname)s: %(message)s", "%(asctime)s %(message)s", "%d [%p] %m"),
        "file": _any(rng, f"/var/log/{name}.log", f"C:\\logs\\{name}.log"),
        "keep_days": _plain(rng.randint(3, 90)),
        "redact": _some(rng, "password", "token", "email", "card"),
    },
    "cache": lambda rng, name: {
        "backend": _one_of(rng, "memory", "redis", "disk"),
        "ttl_seconds": _plain(rng.randrange(30, 3600, 30)),
        "prefix": _any(rng, f"{name}:", "v2:", "tmp"),
        "max_entries": _plain(rng.randrange(1000, 90000, 500)),
        "enabled": _any(rng, True, False),
    },
    "auth": lambda rng, name: {
        "issuer": _plain(f"https://login.{name}.example"),
        "scopes": _some(rng, "read", "write", "admin", "profile"),
        "client_id": _plain(str(rng.randrange(10**5, 10**7))),
        "method": _one_of(rng, "password", "token", "certificate"),
        "session_minutes": _plain(rng.randrange(15, 480, 15)),
    },
    "retry": lambda rng, name: {
        "attempts": _plain(rng.randint(2, 9)),
        "backoff": _one_of(rng, "fixed", "linear", "exponential"),
        "factor": _any(rng, 1.5, 2.5, 1.25),
        "jitter": _any(rng, True, False),
        "errors": _some(rng, "timeout", "refused", "throttled", "reset"),
    },
    "routes": lambda rng, name: {
        "path": _plain(f"/v{rng.randint(1, 3)}/{rng.choice(('orders', 'users', 'files', 'search', 'events'))}"),
        "methods": _some(rng, "GET", "POST", "PUT", "DELETE"),
        "public": _any(rng, True, False),
        "rate_limit": _plain(rng.randrange(10, 900, 10)),
    },
    "jobs": lambda rng, name: {
        "task": _any(rng, "cleanup", "backup", "reindex", "digest", "invoice", "export"),
        "schedule": _any(rng, f"*/{rng.randint(2, 30)} * * * *", f"0 {rng.randint(0, 23)} * * *", "@daily"),
        "priority": _one_of(rng, "background", "normal", "urgent"),
        "timeout": _plain(rng.randrange(30, 900, 30)),
    },
    "alerts": lambda rng, name: {
        "metric": _any(rng, "error_rate", "latency_p99", "queue_depth", "disk_used"),
        "threshold": _plain(rng.randint(1, 99) / 4),
        "summary": _any(rng, f"{name}: above the limit", 'Page "primary" first', "Check the dashboard"),
        "severity": _one_of(rng, "notice", "warning", "critical"),
    },
    "upstreams": lambda rng, name: {
        "address": _plain(f"10.{rng.randint(0, 9)}.{rng.randint(0, 99)}.{rng.randint(2, 250)}"),
        "weight": _plain(rng.randint(1, 10)),
        "protocol": _one_of(rng, "http", "https", "grpc"),
        "backup": _any(rng, True, False),
    },
}
