"""Where the gateway is and how to prove who we are, from arguments or ENVHOST_URL and ENVHOST_API_KEY."""

import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from envhost.errors import EnvhostError

DEFAULT_URL = "http://127.0.0.1:8000"


@dataclass(frozen=True)
class Address:
    """`url` never holds the key, so messages may show it. No proxy is used for a `loopback` address."""

    url: str
    loopback: bool
    headers: dict[str, str] = field(repr=False)


def find_address(url: str | None, api_key: str | None) -> Address:
    """A key is taken from `api_key`, else from the URL's password, else from the variable."""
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
