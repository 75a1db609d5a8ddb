"""The settings of the backends. Each is read from the variable `ENVHOST_<FIELD>`."""

from pathlib import Path

from pydantic import Field

from envhost_store.settings import StoreSettings


class BackendSettings(StoreSettings):
    foreign_wait_s: float = Field(default=45.0, gt=0)
    """How many seconds a request waits for room on an OpenEnv server, or for a container to start, before it gets a
    503."""
    foreign_lease_s: float = Field(default=5.0, gt=0)
    """How many seconds after a gateway dies another gateway takes over its sessions on OpenEnv servers."""
    launcher_flag: Path | None = None
    """A file that the gateway creates when an image needs the launcher. `envhost up` then starts the launcher."""
