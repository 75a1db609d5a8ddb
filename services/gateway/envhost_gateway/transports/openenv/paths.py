"""Serves one environment's OpenEnv routes at the root as well, where OpenEnv's clients and validators expect them."""

_ROUTES = frozenset(
    f"/{route}"
    for route in (
        "ws", "mcp", "reset", "step", "state", "schema", "metadata", "health", "openapi.json", "info", "tasks",
        "debug", "diagnostics", "validate-graders", "list_environments",
    )
)  # fmt: skip


def behind_root(path: str, env: str | None) -> str:
    """Rewrite an OpenEnv path at the root to the same route under `/envs/{env}`. Other paths are unchanged."""
    if env and (path in _ROUTES or path.startswith((f"/{env}/", "/sessions/"))):
        return f"/envs/{env}{path}"
    return path
