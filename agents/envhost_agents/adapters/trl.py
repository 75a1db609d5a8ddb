"""An adapter for the `environment_factory` of TRL's trainers. This module does not import TRL."""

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
    """Lets TRL play a hosted environment. Pass it to a trainer as `environment_factory`.

    Each row of the trainer's data set needs a `seed`. The columns `task` and `split`, and columns named after the
    environment's options, override the factory's settings.

    The factory can be pickled. Within one process, all of its rollouts share a `Client`.

    Attributes:
        env: The name of a hosted environment. This is the only positional argument.
        task: The task to play. By default, the environment chooses.
        split: The split from which the scenarios come, by default `train`.
        options: The options of every reset.
        labels: Labels for every episode.
        run: The value of the episodes' `run` label. It is generated if neither this nor `labels` sets it.
        only_new: Whether each observation omits what the previous one said. The model must keep its conversation.
        url: The gateway's address, as for `Client`.
        api_key: The key, as for `Client`.
        deadline: How many seconds to keep retrying during an outage.
        separate_tools: Whether the model gets each of the environment's tools, instead of the single tool `act`.
        forfeit_crashes: Whether a crash is rewarded with the forfeit. If False, it gets no reward, like an outage.

    Example:
        ```python
        factory = EnvironmentFactory("aegis", task="triage")
        rows = Dataset.from_list(factory.rows(1000))
        GRPOTrainer(model, factory.record_traces, config, rows, environment_factory=factory).train()
        ```
    """

    _: KW_ONLY
    separate_tools: bool = False
    forfeit_crashes: bool = True

    def __call__(self) -> "Rollout":
        """Return a new rollout object, whose public methods are the environment's tools. TRL calls this."""
        return self._rollout_type(self._connection.env)(self)

    def rows(self, count: int, first_seed: int = 0) -> list[dict[str, Any]]:
        """Build rows for `datasets.Dataset.from_list`.

        Args:
            count: The number of rows.
            first_seed: The first row's seed. The seeds count up from it.

        Returns:
            Rows with a `seed`, and a `prompt` that contains the environment's instructions.
        """
        env = self._connection.env
        prompt = [{"role": "system", "content": env.instructions or env.description}, {"role": "user", "content": ""}]
        return [{"prompt": prompt, "seed": first_seed + index} for index in range(count)]

    @staticmethod
    def record_traces(
        prompts: Sequence[Messages], completions: Sequence[Messages], environments: Sequence[Any] = (), **more: Any
    ) -> list[None]:
        """Store each rollout's conversation as its episode's trace. Put this first in `reward_funcs`.

        This is a reward function because TRL shows conversations only to reward functions. TRL does not pass them the
        prompts' token ids, so the traces have no token ids.

        Args:
            prompts: Each rollout's prompt messages.
            completions: The messages that followed each prompt.
            environments: The rollout objects.
            **more: TRL's other arguments. The step in `trainer_state` becomes the traces' `policy_version`.

        Returns:
            None for each rollout, so that no reward is added.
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
        """Return the rollout class for this version of the environment.

        TRL finds the tools on the class, names the reward's curve after the class, and scores only its instances. The
        same class is therefore reused for as long as the tools keep their names. A new version updates their parameters
        in place.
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
        """Return the description and the parameters' schema of each tool, by name."""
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
    """Plays one episode at a time for TRL, which makes a tool of every public method.

    TRL converts a tool's exception to text for the model. An outage is therefore stored in `failure` instead, and makes
    the reward None, to which TRL gives no advantage. Errors that must stop the training are raised by `reset`.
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
        """End the rollout, and return the sum of its rewards, plus the forfeit if the episode is unfinished."""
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
