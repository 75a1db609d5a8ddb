"""What an environment says about itself: an entry of `GET /v1/envs`."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

LONGEST_DEADLINE_S = 3600.0


class TaskInfo(BaseModel):
    """A task. The environment's own details are further fields."""

    model_config = ConfigDict(extra="allow")

    id: str
    name: str = ""
    difficulty: str = ""
    description: str = ""
    one_decision: bool = False
    has_grader: bool = False


class GraderInfo(BaseModel):
    """A long grader, and how long one try of it may take."""

    name: str
    version: str
    deadline_s: float
    description: str = ""


class Description(BaseModel):
    """The class attributes of an `Environment`, as data.

    `schemas` holds JSON Schemas under `action`, `observation`, `options` and `state` (the state route's).
    """

    name: str
    version: str
    description: str = ""
    instructions: str = ""
    tasks: list[TaskInfo] = []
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
