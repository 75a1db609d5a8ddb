"""The sandbox service's own settings."""

from ipaddress import IPv4Network
from pathlib import Path

from pydantic import Field, field_validator

from envhost_store.settings import StoreSettings


class Settings(StoreSettings):
    sandbox_cache_dir: Path | None = None
    """The folder in which layers are unpacked. Services on one machine may share it, and it needs no backup. To delete
    it, stop the services and run `chmod -R u+rwX` on it first. The default is `sandbox-cache` in the data folder."""
    sandbox_cache_mb: int = Field(default=20_000, ge=1)
    """The size of that cache, in MB. Above this size, the least recently used layers are removed. Layers that are in
    use are kept."""
    sandbox_programs: str = ""
    """Folders of programs that a sandbox without an image sees besides `/usr`, separated by colons, such as
    `/opt/conda`. They are read-only, and the `bin` folder of each comes first in `PATH`."""
    sandbox_commands: int = Field(default=256, ge=1)
    """The maximum number of operations that run at once. Keys take turns. Lower it if that many commands could fill the
    machine's memory."""
    sandbox_max_queued: int = Field(default=4096, ge=1)
    """The maximum number of operations that wait for their turn. Further ones get a 503."""
    sandbox_reachable: str = ""
    """Private networks that a sandbox with `network = true` may reach, separated by commas, such as a package mirror's
    `10.1.2.3/32`."""
    sandbox_uid: int = Field(default=65534, ge=1)
    """The user and group id that commands run as if the service runs as root. Otherwise, commands run as the service's
    user."""

    @field_validator("sandbox_programs")
    @classmethod
    def _are_folders(cls, listed: str) -> str:
        for folder in _folders(listed):
            if not (folder.is_absolute() and folder.is_dir()) or ".." in folder.parts:
                raise ValueError(f"{folder} is not the absolute path of a folder")
            if len(folder.parts) == 1 or folder.parts[1] in ("dev", "proc", "sys"):
                raise ValueError(f"{folder} cannot be shown to a sandbox")
        return listed

    @field_validator("sandbox_reachable")
    @classmethod
    def _are_networks(cls, listed: str) -> str:
        _networks(listed)
        return listed

    @property
    def cache(self) -> Path:
        return (self.sandbox_cache_dir or self.data_dir / "sandbox-cache").resolve()

    @property
    def programs(self) -> list[Path]:
        return _folders(self.sandbox_programs)

    @property
    def reachable(self) -> list[IPv4Network]:
        return _networks(self.sandbox_reachable)


def _folders(listed: str) -> list[Path]:
    return [Path(each) for each in listed.split(":") if each]


def _networks(listed: str) -> list[IPv4Network]:
    return [IPv4Network(each.strip()) for each in listed.split(",") if each.strip()]
