"""The gateway's settings. Each is read from the variable `ENVHOST_<FIELD>`."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from pydantic import Field, field_validator

from envhost.resolving import parse_targets
from envhost_backends.settings import BackendSettings

_WEEK_S = 7 * 24 * 3600
_OWN_PATHS = ("/v1", "/ui", "/envs", "/health", "/livez", "/readyz", "/metrics", "/openapi.json")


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
    visitor_share: float = Field(default=0.1, gt=0, le=1)
    """The part of each of those quotas that the visitors at one address may use."""
    trusted_proxies: str = ""
    """The addresses and networks of the reverse proxies whose `X-Forwarded-For` is believed, with commas between."""
    session_idle_s: float = Field(default=1800, gt=0)
    nameless_sessions: bool = True
    """Whether an OpenEnv HTTP call that names no session continues the last one reset from its address."""
    root_env: str | None = None
    """An environment whose OpenEnv routes are also served at the root."""
    root_path: str = Field(default="", max_length=1000)
    """The path prefix that a proxy puts before every route, such as `/envhost`."""
    max_sockets: int = Field(default=50_000, gt=0)
    max_operations: int = Field(default=16_384, gt=0)
    """Operations under way at once. Further ones get a 503."""
    sandboxes: str = ""
    """The sandbox services, with commas between: `HOST:PORT` or `unix:PATH`."""
    sandbox_flag: Path | None = None
    """A file to create when a sandbox service is needed. `envhost up` then starts one."""

    @field_validator("sandboxes")
    @classmethod
    def _check_sandboxes(cls, listed: str) -> str:
        return ",".join(parse_targets(listed))

    @field_validator("root_path")
    @classmethod
    def _check_root_path(cls, given: str) -> str:
        path = unquote(given.strip()).rstrip("/")
        if not re.fullmatch(r"(/(?!\.\.?(/|$))[^/?#\x00-\x1f]+)*", path):
            raise ValueError("give only a path that begins with a slash, such as /envhost")
        if own := next((each for each in _OWN_PATHS if f"{path}/".startswith(f"{each}/")), None):
            raise ValueError(f"it cannot begin with {own}, as the gateway's own routes do; choose another prefix")
        return path

    @field_validator("trusted_proxies")
    @classmethod
    def _check_proxies(cls, listed: str) -> str:
        return ",".join(str(ip_network(each.strip())) for each in listed.split(",") if each.strip())

    @property
    def nameless_keep_s(self) -> float:
        """How long Redis remembers an address's last session. Redis gives no grace after a sleep, so this adds a week.

        A public service does not, because it has no bound on the number of addresses.
        """
        return self.session_idle_s + (0 if self.access == "public" else _WEEK_S)

    @property
    def proxy_networks(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(each) for each in self.trusted_proxies.split(",") if each]
