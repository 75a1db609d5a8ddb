"""The sandbox service's own settings."""

from ipaddress import IPv4Network
from pathlib import Path

from pydantic import Field, field_validator

from envhost_store.settings import StoreSettings


class Settings(StoreSettings):
    sandbox_cache_dir: Path | None = None
    """Where layers are unpacked. By default, `sandbox-cache` in the data folder."""
    sandbox_cache_mb: int = Field(default=20_000, ge=1)
    sandbox_programs: str = ""
    """Folders that a sandbox without an image sees besides /usr, with colons between."""
    sandbox_commands: int = Field(default=256, ge=1)
    """How many operations run at once."""
    sandbox_max_queued: int = Field(default=4096, ge=1)
    sandbox_reachable: str = ""
    """Private networks that a sandbox with a network may reach, with commas between."""
    sandbox_uid: int = Field(default=65534, ge=1)
    """The user and group of commands, if the service runs as root."""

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
