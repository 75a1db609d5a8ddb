"""Asks the models of `envhost.toml`. It runs where the keys are: in a gateway, or in an author's own process."""

import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec

from envhost import parsing, wire
from envhost.calls.completions import ModelReply, Usage, read_completion
from envhost.calls.messages import MAX_REQUEST_BYTES, MAX_RESULTS_BYTES, AskModel
from envhost.calls.retrying import retrying
from envhost.config import FILE_NAME, ModelConfig
from envhost.errors import EnvhostError
from envhost.redaction import Redactor

if TYPE_CHECKING:  # It is slow to import, and many services never ask a model.
    import aiohttp

_MAY_PASS = (408, 409, 425, 429)
_OPERATORS_PARAMETERS = {"model", "stream", "n"}
_CONNECT_S = 5.0
_SHOWN_CHARS = 300


class ModelUnusable(EnvhostError):
    """A role has no model or no key, or its server refuses the request. Trying again cannot help."""

    def __init__(self, message: str) -> None:
        super().__init__("environment_failed", message)


class Models:
    """httpx is not used here, because its pool takes time for each open connection at every request."""

    def __init__(self, roles: Mapping[str, ModelConfig]) -> None:
        self._roles = roles
        self._proxies = {role: _proxy_for(config.url) for role, config in roles.items()}
        self._redactor = Redactor(each.api_key_env for each in roles.values() if each.api_key_env)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def ask(self, env: str, request: AskModel) -> wire.CallRecord:
        """Make an environment's call, with retries. The record's duration includes those."""
        role, began = request.key.name, time.monotonic()
        config = self._config(env, role)
        try:
            fields = parsing.read_object(request.body, "its request", MAX_REQUEST_BYTES)
        except EnvhostError as error:
            raise ModelUnusable(f"{env} cannot call the model {role!r}: {error.message}") from None
        if taken := sorted(_OPERATORS_PARAMETERS & fields.keys()):
            raise ModelUnusable(f"{env} passes {taken[0]!r} to ctx.llm({role!r}), which only the host may set")
        body = wire.encode({**fields, "model": config.model})
        reply, usage = await retrying(lambda: self._try(role, config, body), config.retries)
        result = self._redactor.hide_in_json(msgspec.json.encode(reply))
        return request.key.record(result, time.monotonic() - began, usage.prompt_tokens, usage.completion_tokens)

    def _config(self, env: str, role: str) -> ModelConfig:
        config = self._roles.get(role)
        if config and (config.envs is None or env in config.envs):
            return config
        if config:
            raise ModelUnusable(f"{env} may not call the model {role!r}; add it to that role's envs in {FILE_NAME}")
        remedy = f"add [models.{role}] with a url and a model to the {FILE_NAME} of the folder that envhost is run from"
        raise ModelUnusable(f"{env} calls the role {role!r}, which has no model; {remedy}")

    async def _try(self, role: str, config: ModelConfig, body: bytes) -> tuple[ModelReply, Usage]:
        import aiohttp

        try:
            response, answer = await self._post(role, config, body)
        except aiohttp.ClientError as error:  # Its text would tell the agent the server's address.
            raise self._outage(role, f"cannot be reached ({type(error).__name__}); check its url") from None
        except TimeoutError:
            raise self._outage(role, f"gave no answer in {config.timeout_s:g} s") from None
        if response.status != 200:
            said = f"answered {response.status}: {answer.decode(errors='replace')}"
            if response.status < 500 and response.status not in _MAY_PASS:
                raise ModelUnusable(self._sentence(role, said))
            wait = response.headers.get("Retry-After", "")
            raise self._outage(role, said, float(wait) if wait.isdecimal() else None)
        try:
            return read_completion(answer, body)
        except ValueError as error:
            raise self._outage(role, str(error)) from None

    async def _post(self, role: str, config: ModelConfig, body: bytes) -> tuple["aiohttp.ClientResponse", bytes]:
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        async with self._session.post(
            f"{config.url}/chat/completions",
            data=body,
            headers={"Content-Type": "application/json", **_authorization(role, config)},
            timeout=aiohttp.ClientTimeout(total=config.timeout_s, sock_connect=_CONNECT_S),
            proxy=self._proxies[role],
            allow_redirects=False,
        ) as response:
            answer = bytearray()
            async for piece in response.content.iter_any():
                answer += piece
                if len(answer) > MAX_RESULTS_BYTES:
                    raise ModelUnusable(self._sentence(role, f"answered with over {MAX_RESULTS_BYTES:,} bytes"))
            return response, bytes(answer)

    def _outage(self, role: str, cause: str, retry_after: float | None = None) -> EnvhostError:
        return EnvhostError("unavailable", self._sentence(role, cause), retry_after)

    def _sentence(self, role: str, cause: str) -> str:
        return f"the model {role!r} {self._redactor.hide(cause)[:_SHOWN_CHARS]}"


def _authorization(role: str, config: ModelConfig) -> dict[str, Any]:
    if not config.api_key_env:
        return {}
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isprintable()):
        raise ModelUnusable(f"the model {role!r} has no key; set the variable {config.api_key_env} to it, on one line")
    return {"Authorization": f"Bearer {key}"}


def _proxy_for(url: str) -> str | None:
    """aiohttp can read the proxy variables itself, but does so on a thread at every request."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
