"""A model that is given the environment's `tools` in the request, and acts by native tool calls."""

import json
from collections import deque
from collections.abc import Sequence

from envhost import EnvhostError
from envhost.calls.completions import Completion, ParsedToolCall, read_completion
from envhost.description import Description
from envhost.tools.calling import action_for_call, acts_by_tools
from envhost.traces import TraceError, read_calls
from envhost_agents.evaluation.model_agent import ModelAgent, flaw_of
from envhost_agents.evaluation.policies import Data
from envhost_agents.evaluation.prompt import Unusable, read_plain_reply, tools_prompt


class _Turn:
    """A reply and its responses. There is one response for each tool call, or one for a reply without calls."""

    def __init__(self, completion: Completion, step: int) -> None:
        self.completion = completion
        self.answers: list[Data] = []
        self.fault = ""
        self.took_a_step = False
        self._calls = [] if flaw_of(completion) else completion.tool_calls
        ids = [call.id for call in self._calls]
        is_usable = all(ids) and len(set(ids)) == len(ids)
        # Mistral takes only ids of nine letters and digits.
        self._ids = ids if is_usable else [f"c{step % 10**4:04}{number:04}" for number in range(len(ids))]

    @property
    def is_answered(self) -> bool:
        return len(self.answers) >= max(len(self._calls), 1)

    def next_action(self, env: Description) -> Data:
        """Return the action for the first call that has no response yet, or raise `Unusable`."""
        if not self._calls:
            if flaw := flaw_of(self.completion):
                raise Unusable(flaw)
            return read_plain_reply(env, self.completion.text)
        call = self._calls[len(self.answers)]
        try:
            return action_for_call(env, call.name, call.arguments)
        except EnvhostError as error:
            raise Unusable(error.message) from None

    def accept(self, observation: str) -> None:
        self.took_a_step = True
        self._answer(observation)

    def refuse(self, fault: str) -> None:
        self.fault = fault
        self._answer(f"Error: {fault}" if self._calls else f"That reply could not be used: {fault}. Call a tool.")

    def messages(self) -> list[Data]:
        """Return the reply and its responses. The reply is altered only where a server would refuse it as history."""
        reply = self.completion.message
        if self._calls:
            calls = map(_sendable, reply["tool_calls"], self._calls, self._ids)
            reply = reply | {"tool_calls": list(calls)}
        elif not self.took_a_step:
            reply = {"role": "assistant", "content": self.completion.text or self.completion.refusal or "…"}
        return [{"role": "assistant"} | reply, *self.answers]

    def _answer(self, text: str) -> None:
        sender = {"role": "tool", "tool_call_id": self._ids[len(self.answers)]} if self._calls else {"role": "user"}
        self.answers.append(sender | {"content": text})


class ToolAgent(ModelAgent):
    """The prompt contains the model's own replies, which a resumed run reads from the episode's traces."""

    _history: list[Data] | None = None
    _turn: _Turn | None = None

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        step = len(observations)
        if self._turn and refusal is not None:
            self._note_mistake(step, refusal)
            self._turn.refuse(refusal)
        elif self._turn:
            self._turn.accept(*await self._texts(observations, [step - 1], follows=self._has_room(self._history or [])))
        elif actions:
            await self._restore(observations, actions)
        if self._turn is None or self._turn.is_answered:
            self._turn = await self._next_turn(observations)
        return self._turn.next_action(self._env)

    async def _next_turn(self, observations: Sequence[Data]) -> _Turn:
        step, turn = len(observations), self._turn
        # A tool's result does not repeat the task, so the first observation is never truncated away.
        task = await self._texts(observations, [0]) if acts_by_tools(self._env) and step > 1 else []
        system = {"role": "system", "content": tools_prompt(self._env)}
        shortest = [system, _user(*task, *await self._texts(observations, [step - 1]))]
        history = self._history or shortest
        if turn and turn.took_a_step:
            # A shortened observation depends on those before it, so a full history is dropped all at once.
            replies = 0 if self._only_new and not self._has_room(history) else self._model.settings.history
            history, self._repairs = _cut(history + turn.messages(), replies, task), []
        elif turn:
            self._ask_for_repair(step, turn.fault, turn.messages())
        completion, self._history = await self._ask(step, history, shortest)
        return _Turn(completion, step)

    def _has_room(self, history: list[Data]) -> bool:
        """Return whether one more reply fits in the history without truncating it."""
        return sum(message["role"] == "assistant" for message in history) < self._model.settings.history

    async def _restore(self, observations: Sequence[Data], actions: Sequence[Data]) -> None:
        """Restore the conversation from the last traced call. Without a trace, the model starts with no history."""
        try:
            last = deque(read_calls(self._calls.earlier), maxlen=1).pop()
        except (TraceError, IndexError):
            return
        body = json.dumps({"choices": [{"message": last.reply}]}).encode()
        turn, step = _Turn(read_completion(body), last.step), last.step
        repairs = last.details.get("repair_messages", 0)
        kept = [dict(message) for message in last.messages[: len(last.messages) - repairs]]
        while step <= len(actions) and not turn.is_answered:
            try:
                if turn.next_action(self._env) != actions[step - 1]:
                    raise Unusable("the environment refused this call")
                turn.accept(*await self._texts(observations, [step], follows=self._has_room(kept)))
                step += 1
            except Unusable as fault:
                turn.refuse(str(fault))
        if step > len(actions):
            self._history, self._turn = kept, turn


def _cut(messages: list[Data], replies: int, task: list[str]) -> list[Data]:
    """Keep the last `replies` with their responses. The response to the reply before them becomes a user message."""
    starts = [index for index, message in enumerate(messages) if message["role"] == "assistant"] + [len(messages)]
    if len(starts) <= replies + 1:
        return messages
    dropped, first = starts[-replies - 2], starts[-replies - 1]
    answers = [] if task and replies else [message["content"] for message in messages[dropped + 1 : first]]
    return [messages[0], _user(*task, *answers), *messages[first:]]


def _user(*texts: str) -> Data:
    return {"role": "user", "content": "\n\n".join(texts)}


def _sendable(sent: Data, call: ParsedToolCall, call_id: str | None) -> Data:
    """Return a tool call that a server accepts as history: it needs an id, and a JSON object as its arguments."""
    function = sent.get("function", {})
    arguments = function.get("arguments")
    if isinstance(call.arguments, str):
        arguments = "{}"
    elif not (isinstance(arguments, str) and arguments.strip().startswith("{")):
        arguments = json.dumps(call.arguments, ensure_ascii=False)
    function = function | {"name": call.name or "unnamed", "arguments": arguments}
    return sent | {"id": call_id, "type": "function", "function": function}
