"""A model that is shown the action's schema, and writes each action in the text of its reply."""

import json
from collections.abc import Sequence

from envhost_agents.evaluation.model_agent import ModelAgent, flaw_of
from envhost_agents.evaluation.policies import Data
from envhost_agents.evaluation.prompt import Unusable, read_action, system_prompt


class TextAgent(ModelAgent):
    """The prompt depends only on the episode's observations and actions, so a resumed run sends the same prompt."""

    _reply = ""

    async def act(self, observations: Sequence[Data], actions: Sequence[Data], refusal: str | None) -> Data:
        step = len(observations)
        if refusal is None:
            self._repairs = []
        else:
            self._note_mistake(step, refusal)
            advice = f"That reply could not be used: {refusal}. Reply with the action as one JSON object."
            repair = [{"role": "assistant", "content": self._reply or "…"}, {"role": "user", "content": advice}]
            self._ask_for_repair(step, refusal, repair)
        messages = await self._conversation(observations, actions)
        (whole,) = await self._texts(observations, [step - 1])
        completion, _ = await self._ask(step, messages, [messages[0], {"role": "user", "content": whole}])
        self._reply = completion.text or completion.refusal or ""
        if flaw := flaw_of(completion):
            raise Unusable(flaw)
        return read_action(self._env, completion.text)

    async def _conversation(self, observations: Sequence[Data], actions: Sequence[Data]) -> list[Data]:
        steps = range(len(observations))[-self._model.settings.history - 1 :]
        messages = [{"role": "system", "content": system_prompt(self._env)}]
        texts = await self._texts(observations, steps[:1]) + await self._texts(observations, steps[1:], follows=True)
        for step, text in zip(steps, texts, strict=True):
            messages.append({"role": "user", "content": text})
            if step < len(actions):
                messages.append({"role": "assistant", "content": json.dumps(actions[step], ensure_ascii=False)})
        return messages
