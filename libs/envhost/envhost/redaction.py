"""Hides the values of secret variables in a process's responses, stored data and logs. Internal to envhost.

This guards against accidents, such as an exception that quotes a URL with a key in it. It cannot stop code that leaks a
secret on purpose, for example by encoding it.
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
"""Shorter values are not hidden, because they are likely to occur in ordinary text."""
_JSON_TEXT = re.compile(rb'"[a-z_]++":|("(?>[^"\\]++|\\.)*+")')
"""Matches a JSON string. Group 1 is unset if the string is a field name, such as `password`."""
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@\[]{0,256}:(?!\d+[/?#])(?:(?!://)\S){0,512}|[^\s/?#]{1,512})@")
"""Matches the user and password in a URL. Users often leave `/`, `#` or `@` in a password unescaped."""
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
        """Hide secrets in JSON strings only, so that a number or an escape that matches a secret stays valid."""
        for secret in self._in_json:
            if secret in encoded:
                return _JSON_TEXT.sub(self._hide_in_text, encoded)
        return encoded

    def _hide_in_text(self, found: re.Match[bytes]) -> bytes:
        text = json.loads(found[1] or b'""')
        return found[0] if (hidden := self.hide(text)) == text else json.dumps(hidden).encode()


def hide_in_urls(text: str) -> str:
    """Hide the user and password in each URL, and the values of query parameters whose names suggest a secret."""
    if "://" not in text:
        return text
    return _KEY_IN_QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))


@cache
def own_secrets() -> Redactor:
    """Return the redactor for this process's own secrets, which are the variables listed in `ENVHOST_SECRETS`."""
    return Redactor(name.strip() for name in os.environ.get(VARIABLE, "").split(","))


def _forms(value: str) -> set[str]:
    """Return the value itself, and its escaped forms in a URL, in JSON and in a `repr`."""
    encoded = os.fsencode(value)
    return {value, quote(encoded), quote_plus(encoded), _escaped(value), json.dumps(value)[1:-1], repr(value)[1:-1]}


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
