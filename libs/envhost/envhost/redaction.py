"""Hides the values of secret variables in what a process answers, stores and logs. Internal to envhost.

It guards against accidents, such as a key in a URL in an exception. Code that means to leak a secret can encode it.
"""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from urllib.parse import quote, quote_plus

VARIABLE = "ENVHOST_SECRETS"
HIDDEN = "[secret]"
SHORTEST = 8
"""A shorter value is likely to occur in ordinary text, which hiding it would spoil."""
_JSON_TEXT = re.compile(rb'"[a-z_]++":|("(?:[^"\\]++|\\.)*+")')
"""A string in JSON, unless it is a field's name, such as `password`."""
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@\[]{0,256}:(?!\d+[/?#])(?:(?!://)\S){0,512}|[^\s/?#]{1,512})@")
"""What stands before a URL's host. People do not escape the `/`, `#` or `@` in a password."""
_KEY_IN_QUERY = re.compile(
    r"([?&#][\w.-]{0,64}(?:key|token|secret|pass(?:word)?|pwd|sig(?:nature)?|auth|credential|code)=)[^\s&#]+",
    re.IGNORECASE,
)


class Redactor:
    def __init__(self, variables: Iterable[str]) -> None:
        values = {os.environ.get(name, "").strip() for name in variables}
        forms = {form for value in values if len(value) >= SHORTEST for form in _forms(value)}
        self._texts = sorted(forms, key=len, reverse=True)
        self._in_json = [_escaped(text).encode(errors="replace") for text in self._texts]

    def __bool__(self) -> bool:
        return bool(self._texts)

    def hide(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, HIDDEN)
        return text

    def hide_in_json(self, encoded: bytes) -> bytes:
        """Only texts change, so that a number or an escape that happens to spell a secret stays valid."""
        for secret in self._in_json:
            if secret in encoded:
                return _JSON_TEXT.sub(self._hide_in_text, encoded)
        return encoded

    def _hide_in_text(self, found: re.Match[bytes]) -> bytes:
        text = json.loads(found[1] or b'""')
        return found[0] if (hidden := self.hide(text)) == text else json.dumps(hidden).encode()


def hide_in_urls(text: str) -> str:
    """Hide the user and password of each URL, and the values of query parameters that are named like a key."""
    if "://" not in text:
        return text
    return _KEY_IN_QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))


@cache
def own_secrets() -> Redactor:
    """For the variables that the operator granted to this process, which `ENVHOST_SECRETS` names."""
    return Redactor(name.strip() for name in os.environ.get(VARIABLE, "").split(","))


def _forms(value: str) -> set[str]:
    """The value as it is, and as it is written in a URL, in JSON and by `repr`."""
    encoded = os.fsencode(value)
    return {value, quote(encoded), quote_plus(encoded), _escaped(value), json.dumps(value)[1:-1], repr(value)[1:-1]}


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
