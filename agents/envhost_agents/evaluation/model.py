"""The model of the `llm` policy, behind any OpenAI-compatible server."""

import os
from collections.abc import Callable
from urllib.parse import urlsplit

from envhost.calls.completions import Completion
from envhost.calls.failures import ModelFailure
from envhost.calls.server import ModelServer
from envhost.description import Description
from envhost.runs.evaluation import EvaluationError, ModelSettings
from envhost_agents.evaluation.policies import Data, Outage
from envhost_agents.evaluation.prompt import response_format

_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Rejected(Outage):
    """The server refused this prompt."""


class TooLong(Rejected):
    """The server refused this prompt for its length."""


class EvaluatedModel:
    """The model that all episodes of a run share. It converts the server's failures to the run's errors."""

    def __init__(self, settings: ModelSettings, env: Description, api_key: str | None) -> None:
        self.settings = settings
        self._answered = False
        self._server = ModelServer(
            settings.base_url,
            settings.name,
            api_key or _key_for(settings.base_url),
            settings.timeout,
            settings.retries,
            patient=True,
            follows_redirects=True,
            headers={header: os.environ[name] for header, name in _ACCOUNT_HEADERS.items() if name in os.environ},
        )
        self._parameters: Data = {"temperature": settings.temperature}
        if settings.extra.get("max_completion_tokens") is None:
            self._parameters["max_tokens"] = settings.max_tokens
        if settings.tool_calls:
            self._parameters |= {"tools": env.tools, "tool_choice": "required" if settings.constrain else None}
        elif settings.constrain:
            self._parameters["response_format"] = response_format(env)

    @property
    def adjusted(self) -> dict[str, str | None]:
        """The parameters that the model refuses, each with the name that is sent instead, or None."""
        return dict(self._server.quirks.adjusted)

    async def close(self) -> None:
        await self._server.close()

    async def complete(self, fields: Data, on_completion: Callable[[Completion], None]) -> Completion:
        """Send `fields` with the run's parameters. `on_completion` gets every completion, even one that is retried."""

        def read(completion: Completion) -> Completion:
            self._answered = True
            on_completion(completion)
            completion.check()
            return completion

        request = {**self._parameters, **fields, **self.settings.extra}
        try:
            return await self._server.ask({name: value for name, value in request.items() if value is not None}, read)
        except ModelFailure as failure:
            cause = f"the model at {self.settings.base_url} {failure.message}"
            if failure.kind == "no_credit":
                raise EvaluationError(f"add credit, then resume the run: {cause}") from None
            if failure.kind == "misconfigured" and not self._answered:
                raise EvaluationError(f"check the model's URL, name and key: {cause}") from None
            if failure.kind == "overflow":
                raise TooLong(f"lower --max-tokens or raise the server's context: {cause}") from None
            raise (Rejected if failure.kind == "rejected" else Outage)(cause) from None


def _key_for(base_url: str) -> str | None:
    """Return the key from the environment. OpenAI is never sent Hugging Face's key, nor the other way round."""
    host = f".{urlsplit(base_url).hostname}"
    openai_key = None if host.endswith((".huggingface.co", ".huggingface.cloud")) else os.environ.get("OPENAI_API_KEY")
    return openai_key or (None if host.endswith(".openai.com") else os.environ.get("HF_TOKEN"))
