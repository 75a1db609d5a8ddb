"""The gateway's settings. Each is read from the variable `ENVHOST_<FIELD>`."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from pydantic import Field, field_validator

from envhost.addresses import parse_targets
from envhost_backends.settings import BackendSettings

_WEEK_S = 7 * 24 * 3600
_OWN_PATHS = ("/v1", "/ui", "/envs", "/health", "/livez", "/readyz", "/metrics", "/docs", "/openapi.json")


class Settings(BackendSettings):
    host: str = "127.0.0.1"
    """The address that the gateway listens on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port that the gateway listens on. With 0, a free port is chosen."""
    access: Literal["local", "keys", "public"] = "local"
    """Who may use the service. With `local`, anyone who can reach the port is an admin. With `keys`, a caller needs a
    key. With `public`, anyone may play as a visitor, and nobody is an admin."""
    allowed_hosts: str = ""
    """The names, separated by commas, that the `Host` header may have in `local` mode besides the loopback names."""
    allowed_origins: str = ""
    """The origins of other sites whose pages may call the gateway, separated by commas, such as
    `https://app.example,http://localhost:3000`. There is no wildcard."""
    visitor_sessions: int = Field(default=2000, ge=0)
    """The maximum number of live sessions of all visitors together."""
    visitor_steps_per_s: float = Field(default=500, gt=0)
    """The maximum number of steps per second of all visitors together."""
    visitor_queued_grades: int = Field(default=20, ge=0)
    """The maximum number of queued or running grades of all visitors together."""
    visitor_share: float = Field(default=0.1, gt=0, le=1)
    """The share of each visitor quota that one address may use. With 1, one address may use all of it."""
    trusted_proxies: str = ""
    """The addresses and networks of the reverse proxies whose `X-Forwarded-For` header is trusted, separated by commas,
    such as `127.0.0.1,10.0.0.0/8`. Without it, all visitors behind a proxy count as one address."""
    session_idle_s: float = Field(default=1800, gt=0)
    """How many seconds a session may be unused before it expires. Set the same value on all gateways, and keep their
    clocks synchronised."""
    nameless_sessions: bool = True
    """Whether an OpenEnv HTTP request without a session id continues the session that was last reset from the same
    address."""
    root_env: str | None = None
    """The name of an environment whose OpenEnv routes are also served at the root."""
    root_path: str = Field(default="", max_length=1000)
    """The path prefix that a reverse proxy puts before every route, such as `/envhost`."""
    max_sockets: int = Field(default=50_000, gt=0)
    """The maximum number of open WebSockets on one gateway. Further ones get a 503. The gateway's limit on open files
    also applies."""
    max_operations: int = Field(default=16_384, gt=0)
    """The maximum number of operations in progress on one gateway. Further ones get a 503."""
    sandboxes: str = ""
    """The sandbox services that a gateway uses, separated by commas. Each is `HOST:PORT` or `unix:PATH`. Every address
    that `HOST` resolves to is a service. The default is the service that `envhost up` starts."""
    sandbox_flag: Path | None = None
    """A file that the gateway creates when it needs a sandbox service. `envhost up` then starts that service."""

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
        """How many seconds Redis remembers the last session that was reset from each address.

        This is a Redis TTL, which has no grace period after the machine sleeps, so a week is added to the idle timeout.
        A public service adds nothing, because its number of addresses is unbounded.
        """
        return self.session_idle_s + (0 if self.access == "public" else _WEEK_S)

    @property
    def proxy_networks(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(each) for each in self.trusted_proxies.split(",") if each]
