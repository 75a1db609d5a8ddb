"""The logic that the text agent and the tool agent share: calling the model, recording calls, and repairs.

A repair tells the model why its reply was unusable, and asks again.
"""

import functools
import zlib
from collections.abc import Sequence

from envhost import AsyncClient
from envhost.calls.completions import MALFORMED, Completion
from envhost.description import Description
from envhost.runs.evaluation import Slot
from envhost.traces import Call
from envhost_agents.crashes import Crash, retry
from envhost_agents.evaluation.call_log import CallLog
from envhost_agents.evaluation.model import EvaluatedModel, Rejected, TooLong
from envhost_agents.evaluation.policies import Data, Forfeit


class ModelAgent:
    """The base class of the `llm` policy's agents. `step` is always the number of the step being chosen."""

    def __init__(
        self, model: EvaluatedModel, client: AsyncClient, env: Description, slot: Slot, calls: CallLog
    ) -> None:
        self._model = model
        self._client = client
        self._env = env
        self._slot = slot
        self._calls = calls
        self._only_new = model.settings.only_new and env.has_text_since
        self._rendered: dict[tuple[int, bool], str] = {}
        """A cache of rendered observations, by step and by whether the text omits what the previous one said."""
        self._repairs: list[list[Data]] = []
        """Each unusable reply since the last step, with the messages that told the model what was wrong."""

    async def _texts(self, observations: Sequence[Data], steps: Sequence[int], follows: bool = False) -> list[str]:
        """Return the observations of these steps as text.

        Every observation except the first results from the model's actions, so a failure to render it can be a crash.
        `follows` means that, in the prompt, each observation comes after the previous step's.
        """
        is_short = follows and self._only_new
        if new := [step for step in steps if (step, is_short) not in self._rendered]:
            shown = [observations[step] for step in new]
            previous = [observations[step - 1] for step in new] if is_short else None
            env = self._env
            render = functools.partial(self._client.render, env.name, shown, version=env.version, previous=previous)
            texts = await (retry(render) if any(new) else render())
            self._rendered |= {(step, is_short): text for step, text in zip(new, texts, strict=True)}
        return [self._rendered[step, is_short] for step in steps]

    def _note_mistake(self, step: int, fault: str) -> None:
        self._calls.note({"step": step, "mistakes": 1, "fault": fault})

    def _ask_for_repair(self, step: int, fault: str, messages: list[Data]) -> None:
        if len(self._repairs) == self._model.settings.repairs:
            raise Forfeit(f"the reply at step {step} could not be used: {fault}")
        self._repairs.append(messages)

    async def _ask(self, step: int, messages: list[Data], shortest: list[Data]) -> tuple[Completion, list[Data]]:
        """Send `messages` and any repairs. If the server rejects that prompt, send `shortest` instead.

        Returns:
            The completion, and whichever of the two prompts the server accepted.
        """
        repairs = [message for repair in self._repairs for message in repair]
        try:
            try:
                return await self._send(step, messages, repairs), messages
            except Rejected as rejection:
                if messages + repairs == shortest:
                    raise
                self._calls.note({"step": step, "shortened": 1, "fault": str(rejection)})
                return await self._send(step, shortest, []), shortest
        except TooLong as overflow:
            if step == 1:
                raise
            raise Crash(f"the observation of step {step - 1} does not fit; {overflow}") from None

    async def _send(self, step: int, messages: list[Data], repairs: list[Data]) -> Completion:
        def on_completion(completion: Completion) -> None:
            self._calls.note({"step": step, **_entry(completion, self._model.adjusted)})
            self._calls.record(_call(completion, len(repairs)))

        seed = zlib.crc32(f"{self._slot.index} {self._slot.seed} {step} {2 * len(self._repairs)}".encode()) >> 1
        with self._calls.open_request():
            return await self._model.complete({"messages": messages + repairs, "seed": seed}, on_completion)


def flaw_of(completion: Completion) -> str | None:
    """Return why a reply must not be played, or None. A truncated reply can still look like a valid action."""
    if completion.is_cut_off:
        return "it was cut off at the token limit (--max-tokens), so it must be shorter"
    if completion.finish_reason == MALFORMED:
        return "the server could not parse it"
    return f"it is a refusal: {completion.refusal[:200]}" if completion.refusal else None


def _entry(completion: Completion, adjusted: Data) -> Data:
    """Return a reply in the form in which the run's progress stores it."""
    return {
        "reply": completion.content,
        **({"tool_calls": completion.message["tool_calls"]} if completion.tool_calls else {}),
        "finish_reason": completion.finish_reason,
        "prompt_tokens": completion.usage.prompt_tokens or 0,
        "completion_tokens": completion.usage.completion_tokens or 0,
        **({"cut_off": 1} if completion.is_cut_off else {}),
        **({"adjusted": adjusted} if adjusted else {}),
    }


def _call(completion: Completion, repairs: int) -> Call:
    """Return a reply as a call for the trace. `repairs` is the number of repair messages that end the prompt."""
    request = completion.request
    details = {"model": request["model"], "finish_reason": completion.finish_reason}
    return Call(
        request["messages"],
        completion.message,
        tools=request.get("tools"),
        prompt_token_ids=completion.prompt_token_ids,
        completion_token_ids=completion.token_ids,
        logprobs=completion.logprobs,
        details=details | ({"repair_messages": repairs} if repairs else {}),
    )
