"""Calls the models in `envhost.toml`. This runs where the API keys are: in a gateway, or in an author's process."""

import os
import time
from collections.abc import Mapping

import msgspec

from envhost import parsing, wire
from envhost.calls.failures import ModelFailure
from envhost.calls.messages import MAX_REQUEST_BYTES, AskModel
from envhost.calls.server import ModelServer
from envhost.config import FILE_NAME, ModelConfig
from envhost.errors import EnvhostError
from envhost.redaction import Redactor

_OPERATORS_PARAMETERS = {"model", "stream", "n"}


class ModelUnusable(EnvhostError):
    """A role has no model or no key, or its server rejects the request. Retrying will not help."""

    def __init__(self, message: str) -> None:
        super().__init__("environment_failed", message)


class Models:
    def __init__(self, roles: Mapping[str, ModelConfig]) -> None:
        self._roles = roles
        self._redactor = Redactor(each.api_key_env for each in roles.values() if each.api_key_env)
        self._servers: dict[str, ModelServer] = {}

    async def close(self) -> None:
        for server in self._servers.values():
            await server.close()

    async def ask(self, env: str, request: AskModel) -> wire.CallRecord:
        """Make a model call for an environment, with retries. The recorded duration includes the retries."""
        role, began = request.key.name, time.monotonic()
        self._require_allowed(env, role)
        try:
            fields = parsing.read_object(request.body, "its request", MAX_REQUEST_BYTES)
        except EnvhostError as error:
            raise ModelUnusable(f"{env} cannot call the model {role!r}: {error.message}") from None
        if taken := sorted(_OPERATORS_PARAMETERS & fields.keys()):
            raise ModelUnusable(f"{env} passes {taken[0]!r} to ctx.llm({role!r}), which only the host may set")
        try:
            reply, usage = await self.server(role).ask(fields, lambda answer: (answer.reply(), answer.usage))
        except ModelFailure as failure:
            sentence = f"the model {role!r} {failure.message}"
            if failure.code != "unavailable":
                raise ModelUnusable(sentence) from None
            raise EnvhostError("unavailable", sentence, failure.retry_after) from None
        result = self._redactor.hide_in_json(msgspec.json.encode(reply))
        return request.key.record(result, time.monotonic() - began, usage.prompt_tokens, usage.completion_tokens)

    def server(self, role: str) -> ModelServer:
        """Return the client for a role's model. The role must be configured."""
        if role not in self._servers:
            config = self._roles[role]
            self._servers[role] = ModelServer(
                config.url, config.model, _key(role, config), config.timeout_s, config.retries, hide=self._redactor.hide
            )
        return self._servers[role]

    def _require_allowed(self, env: str, role: str) -> None:
        config = self._roles.get(role)
        if config and (config.envs is None or env in config.envs):
            return
        if config:
            raise ModelUnusable(f"{env} may not call the model {role!r}; add it to that role's envs in {FILE_NAME}")
        remedy = f"add [models.{role}] with a url and a model to the {FILE_NAME} of the folder that envhost is run from"
        raise ModelUnusable(f"{env} calls the role {role!r}, which has no model; {remedy}")


def _key(role: str, config: ModelConfig) -> str | None:
    if not config.api_key_env:
        return None
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isprintable()):
        raise ModelUnusable(f"the model {role!r} has no key; set the variable {config.api_key_env} to it, on one line")
    return key
