"""Keeps passwords and keys in URLs out of the records of runs."""

import re
from typing import Any

from envhost.redaction import HIDDEN, hide_in_urls

_BEFORE_HOST = re.compile(r"^(\s*\w+://)?[^/?#]*@")
"""Matches the credentials in a text that is known to be one URL. They may contain spaces, and need no scheme."""


def without_secrets(record: Any) -> Any:
    """Return a run's settings or summary, with the credentials in its URLs hidden.

    `options` are left unchanged. They are the environment's input, such as a file to repair, and resuming the run needs
    their exact value.
    """
    if isinstance(record, dict):
        return {name: _field(name, value) for name, value in record.items()}
    if isinstance(record, list):
        return [without_secrets(each) for each in record]
    return hide_in_urls(record) if isinstance(record, str) else record


def hide_in_model_url(url: str) -> str:
    """Hide a model URL's credentials and its whole query, because a key's parameter may have any name."""
    url = hide_in_urls(_BEFORE_HOST.sub(rf"\1{HIDDEN}@", url))
    address, _, query = url.partition("?")
    return f"{address}?{HIDDEN}" if query else url


def _field(name: str, value: Any) -> Any:
    if name == "base_url" and isinstance(value, str):
        return hide_in_model_url(value)
    return value if name == "options" else without_secrets(value)
