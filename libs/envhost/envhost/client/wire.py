"""Encodes requests as JSON, and converts the gateway's error responses to `EnvhostError`."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from envhost.errors import STATUS, EnvhostError


def encode(body: Any) -> bytes:
    """Encode a request. A value that JSON cannot represent raises here, before it can fail a shared batch."""
    try:
        return json.dumps(body, default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise EnvhostError("invalid", f"the request cannot be sent as JSON: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def without_none(**fields: Any) -> dict[str, Any]:
    """Return the fields whose values are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def error_in(error: Mapping[str, Any], retry_after: float | None = None) -> EnvhostError:
    """Return the error that a reply's `error` field describes."""
    return EnvhostError(error["code"], error["message"], error.get("retry_after", retry_after))


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> EnvhostError:
    """Return the error for an HTTP response, which may come from a reverse proxy instead of the gateway."""
    wait = headers.get("retry-after", "")
    retry_after = float(wait) if wait.isdecimal() else None
    try:
        return error_in(json.loads(body)["error"], retry_after)
    except (ValueError, KeyError, TypeError):
        if status >= 500 or status == 408:
            return EnvhostError("unavailable", f"the reply was HTTP {status}", retry_after)
        code = next((code for code, known in STATUS.items() if known == status), "unreadable")
        return EnvhostError(code, f"the reply was HTTP {status}; check the gateway's URL and the key", retry_after)
