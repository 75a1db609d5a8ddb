"""The settings of the backends. Each is read from the variable `ENVHOST_<FIELD>`."""

from pathlib import Path

from pydantic import Field

from envhost_store.settings import StoreSettings


class BackendSettings(StoreSettings):
    foreign_wait_s: float = Field(default=45.0, gt=0)
    """How long a request waits for a free slot on a foreign server, or for a container, before it gets a 503."""
    foreign_lease_s: float = Field(default=5.0, gt=0)
    """How long after a gateway's death another takes over its foreign sessions."""
    launcher_flag: Path | None = None
    """A file that the gateway makes when an image needs the launcher. `envhost up` sets it, and then starts one."""
