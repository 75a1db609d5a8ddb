"""The gateway's settings. Each is read from the variable `ENVHOST_<FIELD>`."""

from typing import Literal

from pydantic import Field

from envhost_backends.settings import BackendSettings


class Settings(BackendSettings):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    access: Literal["local", "keys", "public"] = "local"
    allowed_hosts: str = ""
    """Names besides the loopback ones that `Host` may have in `local` mode, with commas between."""
    allowed_origins: str = ""
    """Origins besides the gateway's own whose pages may call it, with commas between."""
    visitor_sessions: int = Field(default=2000, ge=0)
    """This and the next two are the quotas that all the visitors of a `public` service share."""
    visitor_steps_per_s: float = Field(default=500, gt=0)
    visitor_queued_grades: int = Field(default=20, ge=0)
    session_idle_s: float = Field(default=1800, gt=0)
    nameless_sessions: bool = True
    """Whether an OpenEnv HTTP call that names no session continues the last one reset from its address."""
    root_env: str | None = None
    """An environment whose OpenEnv routes are also served at the root."""
    max_sockets: int = Field(default=50_000, gt=0)
    max_operations: int = Field(default=16_384, gt=0)
    """Operations under way at once. Further ones get a 503."""
