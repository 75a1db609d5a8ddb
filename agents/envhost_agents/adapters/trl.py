"""A hosted environment for the `environment_factory` of TRL's trainers. It does not import TRL."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from envhost import EnvhostError, Result
from envhost.description import Description
from envhost.runs.errors import RunError
from envhost.tools.calling import action_for_call, action_schema, acts_by_tools
from envhost.tools.schemas import Schema, members
from envhost.traces import Call
from envhost_agents.adapters import signature
from envhost_agents.adapters.episodes import EpisodeSource, Messages, TextEpisode
from envhost_agents.evaluation.prompt import Unusable
from envhost_agents.runs import BAD_REQUEST

UNAVAILABLE = "The environment is unavailable. Stop here."
CRASHED = "That action made the environment fail. The episode is over."


@dataclass(frozen=True, eq=False)
class EnvironmentFactory(EpisodeSource):
    """Pass it as `environment_factory`. It can be pickled; the rollouts of one process share a `Client`.

    A row of the data set needs a `seed`. Its `task` and `split`, and columns named as options are, override those here.
    It takes the arguments of `Episodes`, and these:

    Args:
        separate_tools: Give the model each of the environment's tools, also where the one tool `act` would do.
        forfeit_crashes: With False, an action that makes the environment crash gets no reward, as an outage does.
    """

    _: KW_ONLY
    separate_tools: bool = False
    forfeit_crashes: bool = True

    def __call__(self) -> "Rollout":
        return self._rollout_type(self._connection.env)(self)

    def rows(self, count: int, first_seed: int = 0) -> list[dict[str, Any]]:
        """Rows for `datasets.Dataset.from_list`: the environment's instructions, and a seed each."""
        env = self._connection.env
        prompt = [{"role": "system", "content": env.instructions or env.description}, {"role": "user", "content": ""}]
        return [{"prompt": prompt, "seed": first_seed + index} for index in range(count)]

    @staticmethod
    def record_traces(
        prompts: Sequence[Messages], completions: Sequence[Messages], environments: Sequence[Any] = (), **more: Any
    ) -> list[None]:
        """Stores each rollout's conversation with its episode. Put it first in `reward_funcs`: it adds no reward.

        Only reward functions see what the model saw and said. They get no prompt's token ids, so the traces have none.
        """
        if not environments:
            warnings.warn("this trainer shows reward functions no environments, so no trace is stored", stacklevel=1)
        version = getattr(more.get("trainer_state"), "global_step", None)
        for prompt, completion, rollout in zip(prompts, completions, environments, strict=False):
            if isinstance(rollout, Rollout):
                rollout._record([*prompt, *completion], len(prompt), version)
        return [None] * len(prompts)

    @functools.cached_property
    def _rollout_types(self) -> dict[frozenset[str], type["Rollout"]]:
        return {}

    def _rollout_type(self, env: Description) -> type["Rollout"]:
        """TRL finds tools on the class, names the reward's curve after it, and scores only rollouts of that class.

        So the class stays for as long as the tools keep their names. A new version changes their parameters in place.
        """
        tools = self._tools(env)
        if (names := frozenset(tools)) not in self._rollout_types:
            self._rollout_types[names] = type(self.env, (Rollout,), {name: _method(name) for name in tools})
        kind = self._rollout_types[names]
        if kind._version != env.version:
            for name, (description, schema) in tools.items():
                signature.describe(getattr(kind, name), description, schema)
            kind._version = env.version
        return kind

    def _tools(self, env: Description) -> dict[str, tuple[str, Schema]]:
        """The description and the parameters of each method."""
        if self._has_separate_tools(env):
            functions = [tool["function"] for tool in env.tools]
            return {each["name"]: (each["description"], each["parameters"]) for each in functions}
        schema = action_schema(env)
        return {"act": (f"Take a step in the episode. {schema.get('description', '')}", schema)}

    def _has_separate_tools(self, env: Description) -> bool:
        unfit = [name for name in env.tool_actions if not _can_be_method(name)]
        if unfit and self.separate_tools:
            raise RunError(f"TRL cannot take the tool {unfit[0]!r} of {env.name} as a method; leave separate_tools out")
        return not unfit and (self.separate_tools or acts_by_tools(env) or len(members(action_schema(env))) > 1)


def _can_be_method(name: str) -> bool:
    is_taken = hasattr(Rollout, name) or name in ("result", "failure")
    return name.isidentifier() and not (is_taken or name.startswith("_"))


def _method(name: str) -> Callable[..., str]:
    def method(self: Rollout, /, **arguments: Any) -> str:
        return self._call(name, arguments)

    method.__name__ = name
    return method


class Rollout:
    """One episode at a time. TRL makes a tool of every public method, and turns a tool's error into text.

    So an outage is noted in `failure`, and makes the reward None, which TRL gives no advantage. What must stop the
    training is raised by `reset`.
    """

    _version: str | None = None

    def __init__(self, factory: EnvironmentFactory) -> None:
        self._factory = factory
        self._episode: TextEpisode | None = None

    @property
    def result(self) -> Result | None:
        return self._episode.result if self._episode else None

    @property
    def failure(self) -> EnvhostError | None:
        return self._episode.failure if self._episode else None

    def reset(self, /, **row: Any) -> str:
        if self._episode:
            self._episode.close()
        self._factory._connection.failures.raise_if_most_failed()
        self._episode = episode = TextEpisode(self._factory)
        try:
            observation = episode.begin(row)
        except EnvhostError as error:
            if error.code in BAD_REQUEST:
                raise
            return UNAVAILABLE
        if self._factory._rollout_type(env := episode.env) is not type(self):
            episode.close()
            tools = ", ".join(self._factory._tools(env))
            raise RunError(
                f"version {env.version} of {env.name} has other tools ({tools}), and TRL lists tools only when a "
                "trainer is made; make a new trainer, and resume from a checkpoint"
            )
        return observation

    def get_reward(self) -> float | None:
        """The sum of the steps' rewards, with the forfeit if the episode was left unfinished. It ends the rollout."""
        if (episode := self._episode) is None:
            return None
        with contextlib.closing(episode), contextlib.suppress(EnvhostError):
            if episode.result and (self._factory.forfeit_crashes or not episode.has_crashed):
                return episode.reward()
        return None

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        if (episode := self._episode) is None:
            raise ValueError("there is no episode; call reset first")
        if not episode.failure:
            factory, env = self._factory, episode.env
            if not signature.has_plain_fields(factory._tools(env)[name][1]):
                arguments = arguments.get(signature.WHOLE, arguments)
            action = action_for_call(env, name, arguments) if factory._has_separate_tools(env) else arguments
            try:
                if (observation := episode.act(action)) is not None:
                    return observation + ("\nThe episode is over." if episode.is_over else "")
            except Unusable as refusal:
                raise ValueError(str(refusal)) from None
            except EnvhostError:
                return UNAVAILABLE
        return CRASHED if episode.has_crashed and self._factory.forfeit_crashes else UNAVAILABLE

    def _record(self, chat: Messages, first_reply: int, version: int | None) -> None:
        from transformers.utils.chat_template_utils import get_json_schema

        if self._episode:
            names = sorted(name for name in vars(type(self)) if not name.startswith("_"))
            tools = [get_json_schema(getattr(self, name)) for name in names]
            replies = [index for index in range(first_reply, len(chat)) if chat[index]["role"] == "assistant"]
            self._episode.record(*(Call(chat[:at], chat[at], tools=tools, policy_version=version) for at in replies))
