"""Keeps passwords and keys in URLs out of the records of runs."""

from typing import Any

from envhost.redaction import HIDDEN, hide_in_urls


def without_secrets(record: Any) -> Any:
    """A run's settings or summary, with the credentials in its URLs hidden.

    `options` stay as they are. They are the environment's input, such as a file to repair, and a run that is resumed
    needs them unchanged.
    """
    if isinstance(record, dict):
        return {name: _field(name, value) for name, value in record.items()}
    if isinstance(record, list):
        return [without_secrets(each) for each in record]
    return hide_in_urls(record) if isinstance(record, str) else record


def _field(name: str, value: Any) -> Any:
    if name == "base_url" and isinstance(value, str):  # A server may give the parameter for its key any name.
        address, _, query = hide_in_urls(value).partition("?")
        return f"{address}?{HIDDEN}" if query else hide_in_urls(value)
    return value if name == "options" else without_secrets(value)
