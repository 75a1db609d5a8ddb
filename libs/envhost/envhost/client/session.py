"""The client's side of a session. It numbers each step and gives each reset and fork an id, so retries are safe."""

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
from envhost.third_party import visible_observation
from envhost.tools.calling import MODEL_MISTAKES, action_for_call, action_for_reply, is_tool_error
from envhost.traces import Recorder, form
from envhost.wire import MAX_CAUSE_CHARS

log = logging.getLogger("envhost.client")


class AsyncSession:
    """A handle on a hosted environment, which plays one episode at a time.

    Get a session from `AsyncClient.create` or `AsyncClient.resume`. Leaving its `async with` block closes it.
    Concurrent calls on one session run in the order in which they were made. Every method that makes a request raises
    `EnvhostError` if that request fails.

    Args:
        transport: The client's connection to the gateway.
        catalog: The client's cache of each environment's tools.
        result: The session's latest result.
        env: The name of the environment, if it is known.
        is_foreign: Whether the environment is a third-party OpenEnv server.

    Attributes:
        result: The latest result that this object has received.
    """

    def __init__(
        self, transport: Transport, catalog: tools.Catalog, result: Result, env: str = "", is_foreign: bool = False
    ) -> None:
        self.result = result
        self._transport = transport
        self._catalog = catalog
        self._env = env
        """The environment's name. For a resumed session, it is empty until it is first needed."""
        self._is_foreign = is_foreign
        self._next_step_may_queue = False
        """Whether the next step needs a free session on a third-party server, as a fork's first step does."""
        self._lock = asyncio.Lock()
        self._episode: dict[str, Any] = {}
        self._interrupted: tuple[list[tools.ToolCall | tools.PlainReply], str, tools.CallResult] | None = None
        self._ancestors: dict[str, float] = {}
        """For a fork: the id of each ancestor episode, and the last step that the fork shares with it."""

    @property
    def id(self) -> str:
        """The session's id, with which any client can resume it."""
        return self.result.session_id

    def openai_url(self, role: str) -> str:
        """Return the model proxy's base URL for this session. Calls to that URL are stored as the episode's traces.

        Args:
            role: The name of a model in `envhost.toml` that has `proxy = true`.

        Returns:
            A value for the `base_url` of an OpenAI client.
        """
        return self._transport.url + route("sessions", self.id, "openai", role, "v1")

    async def step(self, action: Action, *, trace: TraceSource | None = None) -> Result:
        """Take the episode's next step. The step is applied only once, however often the request is retried.

        If the client gives up or the call is cancelled, the step may or may not have been applied. Either send the same
        action again, or call `refresh`.

        Args:
            action: The action, as a dict or a Pydantic model.
            trace: What the model saw and said since the last step, as an `envhost.traces.Recorder` or as a dict such as
                `{"messages": [...]}`. It is stored with the step. If the step is refused, the trace is not stored, and
                a recorder keeps its calls for the next step.

        Returns:
            The step's result, which also becomes `result`.

        Raises:
            EnvhostError: With the code `invalid` if the action is not valid, `episode_over` if the episode has ended,
                or `conflict` if another client has taken a different step.
        """
        async with self._lock:
            return await self._step(action, trace)

    async def _step(self, action: Action, trace: TraceSource | None) -> Result:
        fields = {"action": action, "step": self.result.step + 1, "episode_id": self.result.episode_id}
        self.result = Result.model_validate(await self._send("step", fields, trace))
        self._next_step_may_queue = False
        return self.result

    async def add_trace(self, trace: TraceSource) -> None:
        """Store a trace without taking a step, such as that of an unusable reply or of the model's final message.

        The trace is added to that of the next step. If no step follows, it is added to that of the last step.

        Args:
            trace: A dict such as `{"messages": [...]}`, or a `Recorder`. A recorder with no new calls sends nothing.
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
        """Play a model's tool call, or every call in a model's message, in order.

        A message without a tool call goes to the environment's `reply_tool`. The model's own mistakes do not raise.
        They are returned as messages that the model can read. After any other error, pass the same message again: the
        calls that were already played are not repeated.

        Args:
            output: A tool call or an assistant message, either from the `openai` package or as a dict. A string is
                treated as a reply without a tool call.
            trace: What the model saw and said since the last step. It is stored with the first step, or by itself if
                the message leads to no step.

        Returns:
            The steps that were taken, and the messages to append to the conversation.

        Raises:
            TypeError: `output` is neither a tool call nor a message.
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
            if trace is not None and not answered.steps:  # This raises if the trace got the step refused.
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
        # Record the step before rendering it, so that a cancellation in between cannot make it run again.
        answered.steps.append(result)
        shown = visible_observation(env, result.observation, result.metadata)
        answered.messages.append(message := tools.answer_to(call, json.dumps(shown, ensure_ascii=False)))
        with contextlib.suppress(EnvhostError):
            body = {"observations": [shown], "version": self._episode["env_version"]}
            reply = await self._transport.request("POST", route("envs", env.name, "render"), body)
            message["content"] = reply["rendered"][0]
        if is_tool_error(env, result.observation):
            answered.errors.append(message["content"])

    async def reset(self, **reset: Unpack[ResetArguments]) -> Result:
        """Start a new episode in this session. No setting carries over from the previous reset.

        Args:
            **reset: `task`, `split` and `seed` select the scenario, and `options` are the environment's own settings.
                `labels` are names and values by which you can find the episode later. `graders` names the grades to
                compute when the episode ends. All of them are optional.

        Returns:
            The result with the first observation, which also becomes `result`.
        """
        async with self._lock:
            fields = without_none(**reset, request_id=uuid.uuid4().hex)
            self.result = Result.model_validate(
                await self._transport.operate("reset", self.id, fields, self._is_foreign)
            )
            return self.result

    async def fork(
        self, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> list["AsyncSession"]:
        """Create new sessions that continue from a step of the current episode. This session is not changed.

        If the gateway cannot verify that a fork has the same state as its parent, the client logs a warning once.

        Args:
            step: The step to continue from, where 0 is the reset. The default is the step of `result`.
            count: The number of forks.
            labels: Labels to add to those that the forks inherit.

        Returns:
            The new sessions. Close each of them when you are done.

        Raises:
            EnvhostError: With the code `conflict`, if a third-party server's episode cannot be forked.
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
        """Return the reward for giving up the episode now, which stands in for all of its remaining rewards.

        Add this to the return of a rollout that stops early, so that a model never gains by giving up. The call only
        reads, and the session stays open.

        Returns:
            The environment's reward for giving up, or 0 if the episode has ended. If the environment defines none, this
            is its lowest possible reward, or 0 if that is not negative.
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
        """Fetch the session's latest result, for example after another client has stepped it.

        Returns:
            The latest result, which also becomes `result`. The next step continues from there.
        """
        async with self._lock:
            self.result = Result.model_validate(await self._transport.request("GET", route("sessions", self.id)))
            return self.result

    async def close(self, *, forfeit: str | None = None) -> None:
        """Close the session. An unfinished episode is archived as abandoned.

        Args:
            forfeit: Why the agent gave up, such as "its reply held no action". It is truncated to 500 characters. The
                dashboard shows it, and statistics count the episode as a failure. Omit it after an outage, which is not
                the agent's fault.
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
    """Return the text as one short, printable line. It may quote a model's reply, which the gateway could refuse."""
    line = "".join(each if each.isprintable() else " " for each in text.strip()[:MAX_CAUSE_CHARS])
    return line.strip() or "no cause was given"
