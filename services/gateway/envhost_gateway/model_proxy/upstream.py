"""Sends proxied requests to a role's model server.

It requests as much training data as the server supports, and hides the server's key and address from the agent.
"""

import contextlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from envhost import wire
from envhost.calls.completions import read_json
from envhost.calls.failures import ModelFailure, read_failure
from envhost.calls.server import ModelServer, read_body
from envhost.config import ModelConfig
from envhost.redaction import Redactor
from envhost_gateway.model_proxy.capture import Level
from envhost_gateway.model_proxy.request import ChatRequest, Extra

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)
T = TypeVar("T")

_REMEMBERED_S = 600.0
"""How long a rejected extra is omitted. It is then tried again, because the server may have been replaced."""
_PASSED_HEADERS = ("Retry-After", "Retry-After-Ms", "X-Should-Retry")
_CAPTURED: dict[Level, str] = {
    "token_ids": "token ids",
    "logprobs": "log-probabilities, but not all token ids",
    "text": "text alone",
}


@dataclass
class ErrorReply(Exception):
    """An error response from the model's server.

    `is_late` is True if part of the response has already reached the agent, so the request cannot be retried.
    """

    body: bytes
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    is_late: bool = False


class Upstream:
    def __init__(self, role: str, config: ModelConfig, server: ModelServer) -> None:
        self.role = role
        self.config = config
        self.hide_key = Redactor(filter(None, [config.api_key_env])).hide_in_json
        self._server = server
        self._address = _pattern_of_address(config.url)
        self._refused_until = defaultdict[object, dict[Extra, float]](dict)
        """For each request shape, the extras that the server has rejected, and the time at which to try each again."""
        self._levels: set[Level] = set()

    async def ask(
        self, request: ChatRequest, read: Callable[["aiohttp.ClientResponse", set[Extra]], Awaitable[T]]
    ) -> T:
        """Send the request, and return the result of `read(response, extras)` for a response with status 200.

        If the server's error mentions an extra, the request is retried without that extra. If the retry succeeds, later
        requests omit the extra too. If a rejection mentions no extra, the request is retried without any. That is not
        remembered, because the rejection may have had another cause.

        Raises:
            ErrorReply: The server's error, with its secrets removed.
            ModelFailure: The connection failed, or the response cannot be parsed.
        """
        remembered = self._refused_until[request.shape]
        refused = {extra for extra, until in remembered.items() if until > time.monotonic()}
        extras, named = request.extras(refused), set[Extra]()
        while True:
            try:
                async with self._server.post(request.body(extras)) as response:
                    if response.status != 200:
                        raise ErrorReply(await read_body(response), response.status, response.headers)
                    result = await read(response, extras)
            except ErrorReply as error:
                if error.is_late or error.status == 429:
                    raise self._sanitized(error) from None
                if blamed := {extra for extra in extras if extra.error_pattern.search(error.body)}:
                    named |= blamed
                    extras = request.extras(refused | named)
                elif extras and read_failure(error.status, error.body).kind == "rejected":
                    extras = set()
                else:
                    raise self._sanitized(error) from None
            else:
                for extra in named:
                    if remembered.get(extra, 0) < time.monotonic():
                        log.info("the model %r refuses %s, so the proxy leaves it out", self.role, min(extra.fields))
                    remembered[extra] = time.monotonic() + _REMEMBERED_S
                return result

    def _sanitized(self, error: ErrorReply) -> ErrorReply:
        """Return a version of the error that is safe to show to the agent.

        A JSON error is forwarded with the key and the address hidden. An authentication error is replaced, because it
        may quote part of the key. An error that is not JSON is replaced too, because an HTML page may name its host.
        """
        status = 502 if error.status == 200 else error.status
        passed = {name: value for name in _PASSED_HEADERS if (value := error.headers.get(name, "")).isascii() and value}
        if status in (401, 403, 407) or status < 400:
            cause = f"answered {status}; its operator should check its url and its key"
            status, passed = 502, {"X-Should-Retry": "false"}
        else:
            with contextlib.suppress(ModelFailure):  # Gemini wraps its error in a list.
                said = read_json(error.body.strip().removeprefix(b"[").removesuffix(b"]"))
                hidden = self._address.sub(b"[address]", self.hide_key(wire.encode(said)))
                return ErrorReply(hidden, status, passed)
            cause = f"answered {status}"
        ours = {"code": "unavailable" if status >= 500 else "invalid", "message": f"the model {self.role!r} {cause}"}
        return ErrorReply(wire.encode({"error": ours}), status, passed)

    def log_capture_level(self, level: Level) -> None:
        """Log each capture level the first time that it occurs.

        A misconfigured server returns status 200 without token ids, which would otherwise go unnoticed.
        """
        if level not in self._levels:
            self._levels.add(level)
            severity = logging.INFO if self.config.capture in (level, "text") else logging.WARNING
            log.log(severity, "the model proxy has captured %s from the model %r", _CAPTURED[level], self.role)


def _pattern_of_address(url: str) -> re.Pattern[bytes]:
    """Return a pattern that matches the server's address in an error.

    A one-word host name, such as `model`, may be an ordinary word. It matches only in a URL or with its port.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    forms = [
        url,
        f"{parts.scheme}://{parts.netloc}",
        *(each for each in (parts.netloc, host) if re.search("[.:]", each)),
    ]
    return re.compile("|".join(map(re.escape, forms)).encode(), re.IGNORECASE)
