"""Finds the gateway's URL and the API key, from arguments or from ENVHOST_URL and ENVHOST_API_KEY."""

import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from envhost.errors import EnvhostError

DEFAULT_URL = "http://127.0.0.1:8000"


@dataclass(frozen=True)
class Address:
    """A gateway's address, with the headers that authenticate requests to it.

    `url` never contains the key, so it is safe to show in messages. No HTTP proxy is used for a `loopback` address.
    """

    url: str
    loopback: bool
    headers: dict[str, str] = field(repr=False)


def find_address(url: str | None, api_key: str | None) -> Address:
    """Return the gateway's address. The key comes from `api_key`, the URL's password or the variable, in that order."""
    try:
        parts = urlsplit(url or os.environ.get("ENVHOST_URL") or DEFAULT_URL)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        usable = False
    if not usable:
        raise EnvhostError("invalid", f"url: give the gateway's address in the form {DEFAULT_URL}")
    key = (api_key or unquote(parts.password or "") or os.environ.get("ENVHOST_API_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise EnvhostError("invalid", "api_key: it holds a character that no key has; copy the key again")
    return Address(
        url=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}",
        loopback=parts.hostname in ("localhost", "127.0.0.1", "::1"),
        headers={"Authorization": f"Bearer {key}"} if key else {},
    )
