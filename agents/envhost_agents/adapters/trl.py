"""A hosted environment for the `environment_factory` of TRL's `GRPOTrainer`. It does not import TRL."""

import contextlib
import functools
import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from envhost import Client, EnvhostError, Result, Session, Split
from envhost.description import Description
from envhost.foreign import observed
from envhost.tools.calling import action_for_call, action_schema, acts_by_tools
from envhost.tools.schemas import Schema, members
from envhost.traces import Call, Recorder
from envhost_agents.adapters import signature
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST, forfeit_reward

UNAVAILABLE = "The environment is unavailable. Stop here."

Chat = Sequence[Mapping[str, Any]]
log = logging.getLogger("envhost.trl")


@dataclass(frozen=True, eq=False)
class EnvironmentFactory:
    """Pass it as `environment_factory`. It can be pickled; the rollouts of one process share a `Client`.

    A row of the data set needs a `seed`. Its `task` and `split`, and columns named as options are, override those here.
    """

    env: str
    _: KW_ONLY
    task: str | None = None
    split: Split = "train"
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    deadline: float = 300.0

    def __call__(self) -> "Rollout":
        return self._rollout_type(self)

    def rows(self, count: int, first_seed: int = 0) -> list[dict[str, Any]]:
        """Rows for `datasets.Dataset.from_list`: the environment's instructions, and a seed each."""
        instructions = self._description.instructions or self._description.description
        prompt = [{"role": "system", "content": instructions}, {"role": "user", "content": ""}]
        return [{"prompt": prompt, "seed": first_seed + index} for index in range(count)]

    @staticmethod
    def record_traces(
        prompts: Sequence[Chat], completions: Sequence[Chat], environments: Sequence[Any], **more: Any
    ) -> list[None]:
        """Stores each rollout's conversation with its episode. Put it first in `reward_funcs`: it adds no reward.

        Only reward functions see what the model saw and said. They get no prompt's token ids, so the traces have none.
        """
        version = getattr(more.get("trainer_state"), "global_step", None)
        for prompt, completion, rollout in zip(prompts, completions, environments, strict=True):
            if isinstance(rollout, Rollout):
                rollout._record([*prompt, *completion], len(prompt), version)
        return [None] * len(environments)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @functools.cached_property
    def _client(self) -> Client:
        return Client(self.url, self.api_key, deadline=self.deadline)

    @functools.cached_property
    def _description(self) -> Description:
        env = self._client.env(self.env)
        for warning in env.warnings:
            warnings.warn(warning, stacklevel=1)
        return env

    @functools.cached_property
    def _rollout_type(self) -> type["Rollout"]:
        """TRL finds tools on the class, and names the reward's curve after it."""
        env, schema = self._description, action_schema(self._description)
        if (acts_by_tools(env) or len(members(schema)) > 1) and all(map(_can_be_method, env.tool_actions)):
            tools = [each["function"] for each in env.tools]
            methods = {
                each["name"]: _method(
                    each["name"],
                    each["description"],
                    each["parameters"],
                    functools.partial(action_for_call, env, each["name"]),
                )
                for each in tools
            }
        else:
            methods = {"act": _method("act", f"Take a step in the episode. {schema.get('description', '')}", schema)}
        return type(self.env, (Rollout,), methods)


def _can_be_method(name: str) -> bool:
    is_taken = hasattr(Rollout, name) or name in ("result", "failure")
    return name.isidentifier() and not (is_taken or name.startswith("_"))


def _method(
    name: str, description: str, schema: Schema, action_for: Callable[[Any], Mapping[str, Any]] = lambda given: given
) -> Callable[..., str]:
    is_plain = signature.has_plain_fields(schema)

    def method(self: Rollout, /, **arguments: Any) -> str:
        return self._act(action_for(arguments if is_plain else arguments.get(signature.WHOLE, arguments)))

    method.__name__ = name
    signature.describe(method, description, schema)
    return method


class Rollout:
    """One episode at a time. TRL makes a tool of every public method, and turns a tool's error into text.

    So an outage is noted in `failure`, and makes the reward None, which TRL gives no advantage.
    """

    def __init__(self, factory: EnvironmentFactory) -> None:
        self.result: Result | None = None
        self.failure: EnvhostError | None = None
        self._factory = factory
        self._session: Session | None = None
        self._rewards: list[float] = []

    def reset(self, /, **row: Any) -> str:
        factory, known = self._factory, self._factory._description.schemas.get("options", {}).get("properties", {})
        given = {name: value for name, value in row.items() if value is not None}
        if "seed" not in given:
            raise ValueError("each row needs a `seed`, so that its rollouts meet the same scenario; see `rows`")
        self._close()
        self.result, self.failure, self._rewards = None, None, []
        try:
            self._session = factory._client.create(
                factory.env,
                task=given.get("task", factory.task),
                split=given.get("split", factory.split),
                seed=given["seed"],
                options={**factory.options, **{name: given[name] for name in known if name in given}},
                labels=factory.labels,
            )
            return self._show(self._session.result)
        except EnvhostError as error:
            if error.code in BAD_REQUEST:
                raise
            return self._fail(error)

    def get_reward(self) -> float | None:
        """The sum of the steps' rewards. Leaving an episode unfinished costs what the worst step would."""
        self._close()
        if self.failure or self.result is None:
            return None
        return math.fsum(self._rewards) + (0.0 if self.result.done else forfeit_reward(self._factory._description))

    def _act(self, action: Mapping[str, Any]) -> str:
        if self.failure:
            return UNAVAILABLE
        if self._session is None or self._session.result.done:
            raise ValueError("the episode is over; make no more calls")
        try:
            result = self._session.step(action)
            self._rewards.append(result.reward or 0.0)
            return self._show(result) + ("\nThe episode is over." if result.done else "")
        except EnvhostError as error:
            if error.code in BAD_ACTION and self._session.result is self.result:
                raise ValueError(error.message) from None
            return self._fail(error)

    def _record(self, chat: Chat, first_reply: int, version: int | None) -> None:
        from transformers.utils.chat_template_utils import get_json_schema

        if self._session is None or (self.failure and self.failure.code == "unavailable"):
            return
        tools = [get_json_schema(getattr(self, name)) for name in sorted(vars(type(self))) if not name.startswith("_")]
        recorder = Recorder()
        try:
            for index in range(first_reply, len(chat)):
                if chat[index]["role"] == "assistant":
                    recorder.record(Call(chat[:index], chat[index], tools=tools, policy_version=version))
            self._session.add_trace(recorder)
        except EnvhostError as error:
            log.warning("a rollout of %s is stored without its trace: %s", self._factory.env, error)

    def _show(self, result: Result) -> str:
        env = self._factory._description
        shown = observed(env, result.observation, result.metadata)
        (text,) = self._factory._client.render(env.name, [shown], version=env.version)
        self.result = result
        return str(text)

    def _fail(self, error: EnvhostError) -> str:
        log.warning("a rollout of %s gets no reward: %s", self._factory.env, error)
        self.failure = error
        return UNAVAILABLE

    def _close(self) -> None:
        """After an outage the session is left to expire, since closing it would wait as long again."""
        session, self._session = self._session, None
        if session and not (self.failure and self.failure.code == "unavailable"):
            with contextlib.suppress(EnvhostError):
                session.close()
