"""Classifies a model server's errors. Status codes and formats vary between servers, so the text is matched too."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Literal

from envhost.errors import EnvhostError

Kind = Literal["outage", "busy", "overflow", "rejected", "filtered", "misconfigured", "no_credit"]
"""The kind of a failure.

`outage` and `busy` are temporary. `overflow`, `rejected` and `filtered` affect one request. `misconfigured` and
`no_credit` affect every request.
"""

NO_CREDIT = "has no credit left (insufficient_quota)"
_TEMPORARY_STATUSES = (408, 409, 425)
_PATTERNS: dict[Kind, re.Pattern[str]] = {
    # "You exceeded your current quota" is not matched, because Gemini also uses it for a per-minute rate limit.
    "no_credit": re.compile(r"insufficient[_ ](quota|balance|credits)|credit balance is too low|billing_hard_limit"),
    "overflow": re.compile(
        r"(maximum|max|model's|available|than the|exceeds?( the)?) context|context.(length|size|window).{0,12}exceed"
        r"|(prompt|input) (is )?too long|maximum (prompt|model|allowed|allowed input) length|input token count"
        r"|reduce the length of the messages|`inputs` (tokens \+|must have less)"
    ),
    "filtered": re.compile(r"content_filter|content.(management.)?policy|was flagged|content exists risk"),
    "misconfigured": re.compile(r"api key not valid|valid api key|model not exist|not a valid model"),
}
_PREFIXES: dict[Kind, str] = {
    "no_credit": f"{NO_CREDIT}, and ",
    "overflow": "found the prompt too long for its context, and ",
    "filtered": "was blocked by its provider's filter, and ",
}
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unrecognized|unknown (name|param|field)|not (permitted|allowed)|deprecated"
    r"|only be set to 1|only \S+ is allowed"
)
_READ_CHARS = 20_000


class ModelFailure(EnvhostError):
    """A model call failed. `message` has no subject, so that the caller can prefix one such as "the judge"."""

    def __init__(self, kind: Kind, message: str, retry_after: float | None = None, said: str = "") -> None:
        super().__init__("unavailable" if kind in ("outage", "busy") else "environment_failed", message, retry_after)
        self.kind = kind
        self._said = said

    def unsupported(self, parameters: Iterable[str]) -> str | None:
        """If the server rejected an unsupported parameter, return the first of `parameters` that its error mentions."""
        if self.kind not in ("rejected", "misconfigured") or not _UNSUPPORTED.search(self._said):
            return None
        names = set(parameters)
        return next((word for word in re.findall(r"\w+", self._said) if word in names), None)


def read_failure(status: int, body: bytes, headers: Mapping[str, str] = {}) -> ModelFailure:
    """Parse an error response. If its status is 200, the real status may be in the error's `code`."""
    text = body.decode(errors="replace")
    message, code = _error_in(text)
    meant = (code or 502) if status == 200 else status
    said = text[:_READ_CHARS].lower()
    kind = _kind(meant, said)
    cause = f"{_PREFIXES.get(kind, '')}answered {status}{' with an error' if status == 200 else ''}: {message}"
    return ModelFailure(kind, cause, _retry_after(headers), said)


def describe_adjustment(name: str, instead: str | None) -> str:
    return f"refuses {name}, so " + (f"it is sent as {instead}" if instead else "it is left out")


def _kind(status: int, said: str) -> Kind:
    named = next((kind for kind, words in _PATTERNS.items() if words.search(said)), None)
    if status == 402 or named == "no_credit":
        return "no_credit"
    if status == 429:
        return "busy"
    if status == 413 or named:
        return named or "overflow"
    if status >= 500 or status in _TEMPORARY_STATUSES:
        return "outage"
    return "rejected" if status in (400, 422) else "misconfigured"


def _error_in(text: str) -> tuple[str, int | None]:
    """Return the error's message and numeric code.

    The message is the whole text if the format is unknown, or if the error wraps another provider's error.
    """
    try:
        error = json.loads(text)["error"]
        code = error.get("code") if error.get("code") in range(400, 600) else None
        return text if "metadata" in error else error["message"].encode(errors="replace").decode(), code
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return text, None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("Retry-After-Ms", 0.001), ("Retry-After", 1.0)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", wait := headers.get(name, "")):
            return float(wait) * unit_s
    return None
