"""A role's server, as the proxy asks it: for as much as it gives, and without showing an agent its key or address."""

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
"""A server may be replaced by one that gives more."""
_PASSED_HEADERS = ("Retry-After", "Retry-After-Ms", "X-Should-Retry")
_CAPTURED: dict[Level, str] = {
    "token_ids": "token ids",
    "logprobs": "log-probabilities, but not all token ids",
    "text": "text alone",
}


@dataclass
class ErrorReply(Exception):
    """A server's error. It `is_late` if a part of the reply has gone to the agent, so it cannot be asked for again."""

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
        """By the shape of the request, the extras that the server has refused."""
        self._levels: set[Level] = set()

    async def ask(
        self, request: ChatRequest, read: Callable[["aiohttp.ClientResponse", set[Extra]], Awaitable[T]]
    ) -> T:
        """What `read` makes of a response with status 200, given the extras that were added for it.

        A refusal that names an extra is remembered, once the request has succeeded without it. After one that names
        nothing, the request is sent as the agent wrote it, but only this once: the cause may have been another.

        Raises:
            ErrorReply: The server's error, fit for the agent to see.
            ModelFailure: The connection failed, or the reply cannot be read.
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
        """An error in JSON is passed on. One about the key may quote a part of it, and a page may name its host."""
        status = 502 if error.status == 200 else error.status
        passed = {name: value for name in _PASSED_HEADERS if (value := error.headers.get(name, "")).isascii() and value}
        if status in (401, 403, 407) or status < 400:
            cause = f"answered {status}; its operator should check its url and its key"
            status, passed = 502, {"X-Should-Retry": "false"}
        else:
            with contextlib.suppress(ModelFailure):  # Gemini sends its error in a list.
                said = read_json(error.body.strip().removeprefix(b"[").removesuffix(b"]"))
                hidden = self._address.sub(b"[address]", self.hide_key(wire.encode(said)))
                return ErrorReply(hidden, status, passed)
            cause = f"answered {status}"
        ours = {"code": "unavailable" if status >= 500 else "invalid", "message": f"the model {self.role!r} {cause}"}
        return ErrorReply(wire.encode({"error": ours}), status, passed)

    def log_capture_level(self, level: Level) -> None:
        """A server that was started wrongly answers 200 with no ids, so the log says what each role gives."""
        if level not in self._levels:
            self._levels.add(level)
            severity = logging.INFO if self.config.capture in (level, "text") else logging.WARNING
            log.log(severity, "the model proxy has captured %s from the model %r", _CAPTURED[level], self.role)


def _pattern_of_address(url: str) -> re.Pattern[bytes]:
    """A host's name of one word, such as `model`, is hidden only where it is plainly an address."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    forms = [
        url,
        f"{parts.scheme}://{parts.netloc}",
        *(each for each in (parts.netloc, host) if re.search("[.:]", each)),
    ]
    return re.compile("|".join(map(re.escape, forms)).encode(), re.IGNORECASE)
