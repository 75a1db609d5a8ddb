"""The client for a model on an OpenAI-compatible server. Evaluation, the judge and `ctx.llm` all use it."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from envhost import wire
from envhost.calls.completions import END_THINK, THINK, Completion, read_completion
from envhost.calls.failures import ModelFailure, describe_adjustment
from envhost.calls.retrying import RETRIES, retrying
from envhost.redaction import HIDDEN

if TYPE_CHECKING:  # aiohttp is slow to import, and many services never call a model.
    import aiohttp

T = TypeVar("T")
MAX_ANSWER_BYTES = 64 << 20
_ADJUSTABLE: dict[str, str | None] = {
    "max_tokens": "max_completion_tokens",
    "max_completion_tokens": "max_tokens",
    **dict.fromkeys(["temperature", "top_p", "presence_penalty", "frequency_penalty", "seed"]),
    **dict.fromkeys(["logprobs", "top_logprobs", "return_token_ids"]),
}
"""For each parameter that a model may reject, the name to send instead, or None if the parameter can be dropped."""
_CONNECT_S = 5.0
_SHOWN_CHARS = 400

log = logging.getLogger("envhost.models")


@dataclass
class ModelQuirks:
    """The peculiarities of a model that have been detected in its responses."""

    adjusted: dict[str, str | None] = field(default_factory=dict)
    """Maps each parameter that the model rejects to the name that is sent instead, or to None if it is dropped."""
    reasons_untagged: bool = False
    """Whether the model's replies begin with reasoning that has no opening tag."""


@dataclass
class ModelServer:
    """A client for one model.

    `timeout_s` applies to each attempt. `patient` allows longer pauses between attempts, for callers that are not
    blocking a step. `hide` removes secrets other than the API key from error messages.

    This class uses aiohttp, because httpx's connection pool scans every open connection on each request.
    """

    url: str
    model: str
    key: str | None = field(repr=False)
    timeout_s: float
    retries: int = RETRIES
    patient: bool = False
    follows_redirects: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    hide: Callable[[str], str] = str
    quirks: ModelQuirks = field(default_factory=ModelQuirks)

    def __post_init__(self) -> None:
        self.key = (self.key or "").strip()
        self._proxy = _proxy_for(self.url)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def ask(self, fields: Mapping[str, Any], read: Callable[[Completion], T]) -> T:
        """Request a chat completion, and return `read(completion)`. `fields` is the request without the model.

        `read` also receives completions that the provider interrupted, so it must call `check` or `reply`. If `read` or
        the server raises a temporary `ModelFailure`, the request is retried. The last failure is raised.
        """

        async def attempt() -> T:
            return read(await self._complete(fields))

        try:
            return await retrying(attempt, self.retries, self.patient)
        except ModelFailure as failure:
            cause = self.hide(failure.message.replace(self.key, HIDDEN) if self.key else failure.message)
            raise ModelFailure(failure.kind, cause[:_SHOWN_CHARS], failure.retry_after) from None

    @contextlib.asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator["aiohttp.ClientResponse"]:
        """Send a request unchanged, with no retries. Raises `ModelFailure` if connecting or reading fails."""
        import aiohttp

        if self.key and not self.key.isprintable():
            raise ModelFailure("misconfigured", "has a key that is not one line of text")
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with self._session.post(
                f"{self.url.rstrip('/')}/chat/completions",
                data=body,
                headers={"Content-Type": "application/json", **self.headers, **authorization},
                timeout=aiohttp.ClientTimeout(total=self.timeout_s, sock_connect=_CONNECT_S),
                proxy=self._proxy,
                allow_redirects=self.follows_redirects,
            ) as response:
                yield response
        except aiohttp.ClientPayloadError:
            raise ModelFailure("outage", "broke its reply off") from None
        except aiohttp.ClientError as error:
            # The error's text is omitted, because it would reveal the server's address to an agent.
            raise ModelFailure("outage", f"cannot be reached ({type(error).__name__}); check its URL") from None
        except TimeoutError:
            raise ModelFailure("outage", f"timed out after {self.timeout_s:g} s") from None

    async def _complete(self, fields: Mapping[str, Any]) -> Completion:
        """Send a request, adjusting the parameters that the model rejects. Remember the adjustments if it succeeds."""
        adjusted = dict(self.quirks.adjusted)
        while True:
            request = {**_adjust(fields, adjusted), "model": self.model}
            try:
                completion = await self._send(request)
                break
            except ModelFailure as failure:
                name = failure.unsupported(_ADJUSTABLE.keys() & request.keys() - {*adjusted.values()})
                if name is None:
                    raise
                adjusted[name] = _ADJUSTABLE[name]
        completion.set_request(request)
        self._learn(adjusted, completion)
        return completion

    async def _send(self, request: Mapping[str, Any]) -> Completion:
        async with self.post(wire.encode(request)) as response:
            return read_completion(await read_body(response), response.status, response.headers)

    def _learn(self, adjusted: Mapping[str, str | None], completion: Completion) -> None:
        for name in sorted(adjusted.keys() - self.quirks.adjusted.keys()):
            self.quirks.adjusted[name] = adjusted[name]
            log.warning("%s %s", self.model, describe_adjustment(name, adjusted[name]))
        if END_THINK in completion.content:
            self.quirks.reasons_untagged = THINK not in completion.content
        elif not completion.is_cut_off:
            self.quirks.reasons_untagged = False
        elif self.quirks.reasons_untagged:
            completion.content = THINK + completion.content


async def read_body(response: "aiohttp.ClientResponse") -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > MAX_ANSWER_BYTES:
            raise ModelFailure("rejected", f"answered with over {MAX_ANSWER_BYTES:,} bytes")
    return bytes(body)


def _adjust(fields: Mapping[str, Any], adjusted: Mapping[str, str | None]) -> dict[str, Any]:
    renamed = {instead: fields[name] for name, instead in adjusted.items() if instead and name in fields}
    kept = {name: value for name, value in fields.items() if name not in adjusted}
    if "logprobs" in adjusted:
        kept.pop("top_logprobs", None)
    return renamed | kept


def _proxy_for(url: str) -> str | None:
    """Return the HTTP proxy for a URL. aiohttp can look it up itself, but uses a thread to do so on every request."""
    parts, proxies = urlsplit(url), getproxies()
    return None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme, proxies.get("all"))
