"""The `llm` policy: a model behind any OpenAI-compatible server. It tells the model's mistakes from outages."""

import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from envhost import AsyncClient
from envhost.calls.completions import MALFORMED, Completion
from envhost.calls.failures import ModelFailure
from envhost.calls.server import ModelServer
from envhost.description import Description
from envhost_agents.evaluation.policies import Data, Forfeit, Outage
from envhost_agents.evaluation.prompt import Unusable, read_action, response_format, system_prompt
from envhost_agents.evaluation.settings import EvaluationError, ModelSettings, Slot

Message = dict[str, str]
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class _Rejected(Outage):
    """The server refused this prompt, most often for its length."""


class EvaluatedModel:
    """The model of a run, for all its episodes. It says what a failure of the server means for the run."""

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
        if settings.constrain:
            self._parameters["response_format"] = response_format(env)

    @property
    def adjusted(self) -> dict[str, str | None]:
        """The parameters that the model refuses, each with the name that is sent in its place, or None."""
        return dict(self._server.habits.adjusted)

    async def close(self) -> None:
        await self._server.close()

    async def complete(self, fields: Data, heard: Callable[[Completion], None]) -> Completion:
        """Send `fields` with the run's parameters. `heard` gets every completion, also one that is asked for again."""

        def read(completion: Completion) -> Completion:
            self._answered = True
            heard(completion)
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
                cause = f"lower --max-tokens or raise the server's context: {cause}"
            raise (_Rejected if failure.kind in ("overflow", "rejected") else Outage)(cause) from None


class ModelAgent:
    """The prompt follows from the episode's observations and actions alone, so a resumed run sends the same one."""

    def __init__(
        self,
        model: EvaluatedModel,
        client: AsyncClient,
        env: Description,
        slot: Slot,
        note: Callable[[Mapping[str, Any]], None],
    ) -> None:
        self._model = model
        self._client = client
        self._env = env
        self._slot = slot
        self._note = note
        self._texts: dict[int, str] = {}
        self._repairs: list[Message] = []
        self._reply = ""

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        step = len(observations)
        if refusal is None:
            self._repairs = []
        else:
            self._object(step, refusal)
        conversation = await self._conversation(observations, actions)
        while True:
            completion = await self._ask(conversation, step)
            self._reply = completion.text or completion.refusal or ""
            try:
                return self._action(completion)
            except Unusable as fault:
                self._object(step, str(fault))

    def _action(self, completion: Completion) -> Data:
        """What is left of a reply that was cut off may look like an action, but the model did not choose it."""
        if completion.is_cut_off:
            raise Unusable("it was cut off at the token limit (--max-tokens), so it must be shorter")
        if completion.finish_reason == MALFORMED:
            raise Unusable("the server could not parse it")
        if completion.refusal:
            raise Unusable(f"it is a refusal: {completion.refusal[:200]}")
        return read_action(self._env, completion.text)

    def _object(self, step: int, fault: str) -> None:
        self._note({"step": step, "mistakes": 1, "fault": fault})
        if len(self._repairs) == 2 * self._model.settings.repairs:
            raise Forfeit(f"the reply at step {step} could not be used: {fault}")
        advice = f"That reply could not be used: {fault}. Reply with the action as one JSON object."
        self._repairs += [{"role": "assistant", "content": self._reply or "…"}, {"role": "user", "content": advice}]

    async def _conversation(self, observations: Sequence[Data], actions: Sequence[Data]) -> list[Message]:
        steps = range(len(observations))[-self._model.settings.history - 1 :]
        if new := [step for step in steps if step not in self._texts]:
            shown = [observations[step] for step in new]
            texts = await self._client.render(self._env.name, shown, version=self._env.version)
            self._texts.update(zip(new, texts, strict=True))
        messages = []
        for step in steps:
            messages.append({"role": "user", "content": self._texts[step]})
            if step < len(actions):
                messages.append({"role": "assistant", "content": json.dumps(actions[step], ensure_ascii=False)})
        return messages

    async def _ask(self, conversation: list[Message], step: int) -> Completion:
        def heard(completion: Completion) -> None:
            self._note({"step": step, **_entry(completion, self._model.adjusted)})

        seed = zlib.crc32(f"{self._slot.index} {self._slot.seed} {step} {len(self._repairs)}".encode()) >> 1
        system = {"role": "system", "content": system_prompt(self._env)}
        try:
            return await self._model.complete(
                {"messages": [system, *conversation, *self._repairs], "seed": seed}, heard
            )
        except _Rejected as rejection:
            if len(conversation) + len(self._repairs) == 1:
                raise
            self._note({"step": step, "shortened": 1, "fault": str(rejection)})
            return await self._model.complete({"messages": [system, conversation[-1]], "seed": seed}, heard)


def _entry(completion: Completion, adjusted: Data) -> Data:
    """A reply as the ledger keeps it."""
    return {
        "reply": completion.content,
        "finish_reason": completion.finish_reason,
        "prompt_tokens": completion.usage.prompt_tokens or 0,
        "completion_tokens": completion.usage.completion_tokens or 0,
        **({"cut_off": 1} if completion.is_cut_off else {}),
        **({"adjusted": adjusted} if adjusted else {}),
    }


def _key_for(base_url: str) -> str | None:
    """Neither company's own server is ever sent the other's key."""
    host = f".{urlsplit(base_url).hostname}"
    openai_key = None if host.endswith((".huggingface.co", ".huggingface.cloud")) else os.environ.get("OPENAI_API_KEY")
    return openai_key or (None if host.endswith(".openai.com") else os.environ.get("HF_TOKEN"))
