"""A session as a client holds it. It numbers the steps and names the resets and forks, so a repeat is harmless."""

import asyncio
import contextlib
import json
import logging
import math
import uuid
from collections.abc import Mapping
from typing import Any, Self, Unpack

from envhost.client import tools
from envhost.client.records import Action, ResetArguments, Result, TraceSource
from envhost.client.transport import Transport, route
from envhost.client.wire import without_none
from envhost.errors import EnvhostError
from envhost.foreign import observed
from envhost.tools.calling import MODEL_MISTAKES, action_for_call, action_for_reply, is_mistake
from envhost.traces import Recorder, form
from envhost.wire import MAX_CAUSE_CHARS

log = logging.getLogger("envhost.client")


class AsyncSession:
    """Get one from `AsyncClient.create` or `resume`. Calls made at the same time run in their order.

    `result` is the latest result that this object has seen.
    """

    def __init__(
        self, transport: Transport, catalog: tools.Catalog, result: Result, env: str = "", is_foreign: bool = False
    ) -> None:
        self.result = result
        self._transport = transport
        self._catalog = catalog
        self._env = env
        """Empty for a resumed session, until it is needed."""
        self._is_foreign = is_foreign
        self._next_step_may_queue = False
        """Whether the next step must find room on a foreign server, as a fork's first does."""
        self._lock = asyncio.Lock()
        self._episode: dict[str, Any] = {}
        self._interrupted: tuple[list[tools.ToolCall | tools.PlainReply], str, tools.CallResult] | None = None
        self._ancestors: dict[str, float] = {}
        """For a fork, the last step that it shares with each episode that it comes from."""

    @property
    def id(self) -> str:
        return self.result.session_id

    def openai_url(self, role: str) -> str:
        """The base URL at which an OpenAI client reaches that role's model, and has its calls kept in this session.

        Example:
            model = OpenAI(base_url=session.openai_url("policy"), api_key=envhost_key)
        """
        return self._transport.url + route("sessions", self.id, "openai", role, "v1")

    async def step(self, action: Action, *, trace: TraceSource | None = None) -> Result:
        """Take the next step, once.

        `trace` is what the model saw and said since the last step: an `envhost.traces.Recorder`, or a dict such as
        `{"messages": [...]}`. It is stored with the step, so not if the step is refused. A recorder's calls then wait.

        If this gives up or is cancelled, the step may have been applied: send the same action again, or `refresh`.
        """
        async with self._lock:
            return await self._step(action, trace)

    async def _step(self, action: Action, trace: TraceSource | None) -> Result:
        fields = {"action": action, "step": self.result.step + 1, "episode_id": self.result.episode_id}
        self.result = Result.model_validate(await self._send("step", fields, trace))
        self._next_step_may_queue = False
        return self.result

    async def add_trace(self, trace: TraceSource) -> None:
        """Store a trace that no step carries, such as a failed repair, or the last words after the episode's end.

        It joins the trace of the next step or, if none follows, of the last. A recorder with no new call sends nothing.
        """
        async with self._lock:
            await self._add_trace(trace)

    async def _add_trace(self, trace: TraceSource) -> None:
        if not isinstance(trace, Recorder) or trace.waiting:
            await self._send("trace", {"episode_id": self.result.episode_id, "request_id": uuid.uuid4().hex}, trace)

    async def _send(self, op: str, fields: dict[str, Any], trace: TraceSource | None) -> Any:
        if not isinstance(trace, Recorder):
            fields = fields | without_none(trace=trace and form.cleaned(trace))
            return await self._transport.operate(op, self.id, fields, self._next_step_may_queue)
        offer = trace.offer(self._ancestors | {fields["episode_id"]: math.inf})
        reply = await self._transport.operate(
            op, self.id, fields | without_none(trace=offer.trace), self._next_step_may_queue
        )
        trace.stored(offer, (fields["episode_id"], reply["step"]))
        return reply

    async def call(self, output: tools.ModelOutput, *, trace: TraceSource | None = None) -> tools.CallResult:
        """Play a model's tool call, or its whole message, as the `openai` package gives it or as a dict.

        A message's calls are played in their order. One with no call goes to the environment's `reply_tool`.
        The model's mistakes raise nothing: they come back as messages that it can read. After any other error, pass
        the same message again, and the calls that were already played are not repeated. `trace` goes with the first
        step, or is stored by itself if the message leads to none.

        Example:
            completion = model.chat.completions.create(model=name, messages=messages, tools=env.tools)
            message = completion.choices[0].message
            messages += [message, *session.call(message).messages]
        """
        calls = tools.calls_in(output)
        async with self._lock:
            episode_id = self.result.episode_id
            await self._read_episode()
            if self._interrupted is None or self._interrupted[:2] != (calls, episode_id):
                self._interrupted = (calls, episode_id, tools.CallResult())
            answered = self._interrupted[2]
            for call in calls[len(answered.messages) :]:
                await self._answer(call, answered, None if answered.steps else trace)
            self._interrupted = None
            if trace is not None and not answered.steps:  # If the trace itself was the fault, this raises that.
                await self._add_trace(trace)
            return answered

    async def _read_episode(self) -> None:
        if self._episode.get("episode_id") != (episode_id := self.result.episode_id):
            self._episode = await self._transport.request("GET", route("episodes", episode_id), query={"last": 0})
            self._env = self._episode["env"]

    async def _answer(
        self, call: tools.ToolCall | tools.PlainReply, answered: tools.CallResult, trace: TraceSource | None
    ) -> None:
        env = await self._catalog.description(self._env)
        try:
            if isinstance(call, tools.PlainReply):
                result = await self._step(action_for_reply(env, call.text), trace)
            else:
                result = await self._step(action_for_call(env, call.name, call.arguments), trace)
        except EnvhostError as error:
            if error.code not in MODEL_MISTAKES:
                raise
            problem = "the episode is over, so this was not played" if error.code == "episode_over" else error.message
            answered.errors.append(text := f"Error: {problem}")
            answered.messages.append(tools.answer_to(call, text))
            return
        # The step is noted before it is rendered, so that a cancellation in between cannot make it run again.
        answered.steps.append(result)
        shown = observed(env, result.observation, result.metadata)
        answered.messages.append(message := tools.answer_to(call, json.dumps(shown, ensure_ascii=False)))
        with contextlib.suppress(EnvhostError):
            body = {"observations": [shown], "version": self._episode["env_version"]}
            reply = await self._transport.request("POST", route("envs", env.name, "render"), body)
            message["content"] = reply["rendered"][0]
        if is_mistake(env, result.observation):
            answered.errors.append(message["content"])

    async def reset(self, **reset: Unpack[ResetArguments]) -> Result:
        """Begin a new episode. Nothing is taken over from the last reset."""
        async with self._lock:
            fields = without_none(**reset, request_id=uuid.uuid4().hex)
            self.result = Result.model_validate(
                await self._transport.operate("reset", self.id, fields, self._is_foreign)
            )
            return self.result

    async def fork(
        self, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> list["AsyncSession"]:
        """New sessions that go on from `step` of this episode (default: that of `result`), with `labels` added.

        If the gateway cannot vouch that forks are the same game, its warning is logged, once for each client.
        """
        async with self._lock:
            origin = {"episode_id": self.result.episode_id, "step": self.result.step if step is None else step}
            fields = without_none(**origin, count=count, labels=labels, request_id=uuid.uuid4().hex)
            reply = await self._transport.operate("fork", self.id, fields)
            if (warning := reply.get("warning")) and warning not in self._catalog.warned:
                self._catalog.warned.add(warning)
                log.warning("%s", warning)
            results = map(Result.model_validate, reply["sessions"])
            forks = [
                AsyncSession(self._transport, self._catalog, each, self._env, self._is_foreign) for each in results
            ]
            shared = self._ancestors | {self.result.episode_id: math.inf}
            for fork in forks:
                fork._next_step_may_queue = self._is_foreign
                fork._ancestors = {episode_id: min(last, fork.result.step) for episode_id, last in shared.items()}
            return forks

    async def forfeit(self) -> float:
        """What abandoning the episode now earns, in place of all the rewards still to come, or 0 if it has ended.

        Add it to the return of a rollout that stops early, so that giving up never pays. It only reads: the session
        stays open. If the environment gives no figure, this is its lowest reward, or 0 if that is not negative.
        """
        async with self._lock:
            if self.result.done:
                return 0.0
            if not self._env:
                await self._read_episode()
            env = await self._catalog.description(self._env)
            try:
                if env.has_abandonment_reward:
                    return float((await self._transport.operate("forfeit", self.id, {}))["reward"])
            except EnvhostError as error:
                if error.code != "environment_failed":
                    raise
                log.warning("giving up is priced at %g, because %s", env.default_forfeit, error.message)
            return env.default_forfeit

    async def refresh(self) -> Result:
        """Fetch the latest result, and go on from there."""
        async with self._lock:
            self.result = Result.model_validate(await self._transport.request("GET", route("sessions", self.id)))
            return self.result

    async def close(self, *, forfeit: str | None = None) -> None:
        """End the session. An unfinished episode is archived as abandoned.

        If the agent gave the episode up, say why in `forfeit`, which is cut to 500 characters. The dashboard shows it,
        and statistics count the episode as a failure. Leave it out after an outage, which is not the agent's fault.

        Example:
            session.close(forfeit="its reply held no action")
        """
        async with self._lock:
            cause = _as_cause(forfeit) if forfeit is not None and await self._can_forfeit() else None
            await self._transport.operate("close", self.id, without_none(forfeit=cause))

    async def _can_forfeit(self) -> bool:
        if self.result.done:
            return False
        try:
            if not self._env:
                await self._read_episode()
            return (await self._catalog.description(self._env)).has_forfeit_causes
        except EnvhostError as error:
            if error.code != "not_found":
                raise
            return False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


def _as_cause(text: str) -> str:
    """A cause often quotes a model's reply, which must not get the close refused."""
    line = "".join(each if each.isprintable() else " " for each in text.strip()[:MAX_CAUSE_CHARS])
    return line.strip() or "no cause was given"
