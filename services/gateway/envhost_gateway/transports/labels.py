"""Parses the query parameter `label`, which filters lists of episodes and sessions."""

import re
from collections.abc import Sequence
from typing import Annotated

from fastapi import Query

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.transports.queries import PRINTABLE

Labels = Annotated[
    list[str] | None,
    Query(
        max_length=limits.LABELS,
        description="Selects only those with this label, written as `NAME=VALUE`. `NAME:VALUE` also works if it "
        "contains no `=`. Repeat the parameter to require several labels.",
    ),
]


def read_labels(texts: Sequence[str] | None) -> tuple[tuple[str, str], ...]:
    """Return each label's name and value. Empty parameters are ignored."""
    return tuple(_label(text) for text in texts or () if text)


def _label(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=" if "=" in text else ":")
    if not (name and separator and re.fullmatch(PRINTABLE, text)):
        raise EnvhostError("invalid", f"label: {text[:100]!r} must have the form NAME=VALUE")
    return name, value
