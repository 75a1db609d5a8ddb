"""The description of an environment, which is one entry of `GET /v1/envs`."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from envhost.tools.listing import description_fields, tools_in
from envhost.tools.schemas import members

LONGEST_DEADLINE_S = 3600.0


class TaskInfo(BaseModel):
    """A task. The environment's own details are further fields, as are a data set's `sizes` and `data_digest`."""

    model_config = ConfigDict(extra="allow")

    id: str
    name: str = ""
    difficulty: str = ""
    description: str = ""
    one_decision: bool = False
    has_grader: bool = False

    def rows_in(self, split: str) -> int | None:
        """Return the number of rows in a split of the task's data set, or None if the task has no data set."""
        extra = self.model_extra or {}
        sizes = extra.get("sizes") if "data_digest" in extra else None
        size = sizes.get(split) if isinstance(sizes, dict) else None
        return size if type(size) is int and 0 <= size < 2**53 else None


class GraderInfo(BaseModel):
    """A long grader, and how long one try of it may take."""

    name: str
    version: str
    deadline_s: float
    description: str = ""


class Description(BaseModel):
    """The class attributes of an `Environment`, as data.

    `schemas` holds JSON Schemas under `action`, `observation`, `options` and `state` (the state route's).

    `tools` are the environment's actions in OpenAI's function format. `tool_actions` has, for each tool, the action
    that calls it with no arguments. They go into its `arguments` if it has that field, and otherwise beside its fields.
    `reply_tool` names the tool that receives a model's reply if that calls none.
    """

    name: str
    version: str
    earlier_versions: list[str] = []
    code_digest: Annotated[str, Field(pattern="^[0-9a-f]{0,64}$")] = ""
    """A hash of the environment's source files. It is empty if the server does not report one."""
    description: str = ""
    instructions: str = ""
    tasks: list[TaskInfo] = []
    left_out_tasks: dict[str, str] = {}
    schemas: dict[str, dict[str, Any]] = {}
    reward_range: tuple[float, float] | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    max_steps: int | None = None
    counts: list[str] = []
    safety_count: str | None = None
    choices: dict[str, dict[str, Any]] = {}
    feature_size: int = 0
    rubric: str = ""
    graders: list[GraderInfo] = []
    step_deadline_s: float | None = Field(default=None, gt=0, le=LONGEST_DEADLINE_S)
    makes_calls: bool = False
    """Whether the environment's resets and steps receive a `Context`."""
    has_abandonment_reward: bool = False
    """Whether the environment computes a reward for giving up in each state. If not, `default_forfeit` applies."""
    has_forfeit_causes: bool = False
    """Whether the gateway can close a session as a forfeit. A gateway of the first release cannot."""
    has_text_since: bool = False
    """Whether the environment can format an observation without repeating the content of the previous one."""
    tools: list[dict[str, Any]] = []
    tool_actions: dict[str, dict[str, Any]] = {}
    reply_tool: str | None = None
    foreign: bool = False
    """Whether the environment is a third-party OpenEnv server."""
    scored_rewards: tuple[float, float] | None = None
    """For a third-party server, the total rewards that map to the scores 0 and 1. If None, episodes have no score."""
    warnings: list[str] = []
    """Problems that a user should know about before training on a third-party server, as complete sentences."""

    @model_validator(mode="after")
    def _list_tools(self) -> Self:
        """Derive the tools if none are listed, as with third-party servers and services of the first release."""
        if not self.tools:
            listed = description_fields(tools_in(self.schemas))
            self.tools, self.tool_actions = listed["tools"], listed["tool_actions"]
        return self

    @functools.cached_property
    def action_fields(self) -> dict[str, Any]:
        """The schema of each action field, by name. For a union, this includes the fields of every member."""
        schema = self.schemas.get("action", {})
        return {name: field for each in members(schema) for name, field in each.get("properties", {}).items()}

    @property
    def default_forfeit(self) -> float:
        """The default reward for giving up: the lowest possible reward if that is negative, and otherwise 0."""
        known = self.reward_range or self.scored_rewards
        return min(0.0, known[0]) if known else 0.0

    def understands(self, version: str) -> bool:
        """Return whether this version can take over the episodes of another version.

        Args:
            version: The other version. It must be this one, or be listed in `earlier_versions`.
        """
        return version == self.version or version in self.earlier_versions


def nth_scenario(sizes: Sequence[int], index: int) -> tuple[int, int]:
    """Return the task's position and the seed of the scenario at `index`.

    `sizes` is the number of scenarios in each task. Tasks are visited round-robin, skipping those that have run out.
    """
    seed, left = 0, [task for task, size in enumerate(sizes) if size]
    while index >= (count := ((end := min(sizes[task] for task in left)) - seed) * len(left)):
        index, seed, left = index - count, end, [task for task in left if sizes[task] > end]
    turn, position = divmod(index, len(left))
    return left[position], seed + turn
