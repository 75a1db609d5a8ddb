"""What an environment says about itself: an entry of `GET /v1/envs`."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from envhost.tools.listing import published, tools_in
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
        """How many rows the task's data set has in that split, or None if the task has no data set."""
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
    """Stands for the environment's files. It is empty for a server that does not state it."""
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
    """Whether its resets and steps get a `Context`."""
    has_abandonment_reward: bool = False
    """Whether it says what giving up earns in each state. If not, that is always `default_forfeit`."""
    has_forfeit_causes: bool = False
    """Whether the gateway that lists it can close a session as a forfeit. One of the first release cannot."""
    has_text_since: bool = False
    """Whether it can leave out of an observation's text what the one before has said."""
    tools: list[dict[str, Any]] = []
    tool_actions: dict[str, dict[str, Any]] = {}
    reply_tool: str | None = None
    foreign: bool = False
    """Whether it is somebody else's OpenEnv server."""
    scored_rewards: tuple[float, float] | None = None
    """The summed rewards that get a foreign environment's scores 0 and 1. Without them, it has no score."""
    warnings: list[str] = []
    """What a user should know before training on somebody else's environment, in whole sentences."""

    @model_validator(mode="after")
    def _list_tools(self) -> Self:
        """Replicas and gateways of the first release, and other people's servers, list no tools."""
        if not self.tools:
            listed = published(tools_in(self.schemas))
            self.tools, self.tool_actions = listed["tools"], listed["tool_actions"]
        return self

    @functools.cached_property
    def action_fields(self) -> dict[str, Any]:
        """The schema of each field that an action can have. In a union, that is the fields of every member."""
        schema = self.schemas.get("action", {})
        return {name: field for each in members(schema) for name, field in each.get("properties", {}).items()}

    @property
    def default_forfeit(self) -> float:
        """What giving up earns where the environment does not say: its lowest reward, if that is negative."""
        known = self.reward_range or self.scored_rewards
        return min(0.0, known[0]) if known else 0.0

    def understands(self, version: str) -> bool:
        """Return whether this version can take over the episodes of another version.

        Args:
            version: The other version. It must be this one, or be listed in `earlier_versions`.
        """
        return version == self.version or version in self.earlier_versions


def nth_scenario(sizes: Sequence[int], index: int) -> tuple[int, int]:
    """The task's position and the seed of a scenario, where tasks of these sizes take turns until each runs out."""
    seed, left = 0, [task for task, size in enumerate(sizes) if size]
    while index >= (count := ((end := min(sizes[task] for task in left)) - seed) * len(left)):
        index, seed, left = index - count, end, [task for task in left if sizes[task] > end]
    turn, position = divmod(index, len(left))
    return left[position], seed + turn
