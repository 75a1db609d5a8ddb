"""What the client sends and gets back. Fields that a later gateway adds are kept as further attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict

from envhost.description import Description
from envhost.environment import Split
from envhost.traces import Recorder

Action = Mapping[str, Any] | BaseModel
TraceSource = Recorder | Mapping[str, Any]


class ResetArguments(TypedDict, total=False):
    """The keyword arguments that begin an episode."""

    task: str | None
    split: Split
    seed: int | None
    options: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    graders: Sequence[str] | None


class EpisodeFilter(TypedDict, total=False):
    """The keyword arguments that narrow a list of episodes. `forks=False` leaves forks out.

    `mismatch=False` leaves out the episodes whose replay had other outcomes, and `mismatch=True` keeps only those.
    `q` is a text to look for in actions and traces, and `order` sorts by score, from the lowest or the highest.
    """

    env: str
    env_version: str
    task: str
    split: Split
    seed: int
    owner: str
    status: str
    labels: Mapping[str, str]
    min_score: float
    max_score: float
    forks: bool
    mismatch: bool
    q: str
    order: Literal["newest", "score", "-score"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")


class Result(_Record):
    """A step, or with `step` 0 a reset. `reward` is None on a reset; `score` and `success` until `done`."""

    session_id: str
    episode_id: str
    step: int
    observation: dict[str, Any]
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    score: float | None = None
    success: bool | None = None
    metadata: dict[str, Any] = {}


class HostedEnvironment(Description):
    """An environment's description, and whether the gateway can reach it."""

    status: str = ""
    replicas: int = 0


class Grade(_Record):
    """A long grader's verdict, and the job that makes it.

    `status` is `queued`, `running`, `done` or `failed`. Only a done grade has a `value`; a failed one has a `reason`.
    """

    job_id: str
    grader: str
    version: str | None = None
    status: str
    value: float | None = None
    reason: str | None = None
    details: dict[str, Any] | None = None
    rubric: str | None = None


class Parent(_Record):
    """The step that an episode was forked from."""

    episode_id: str
    step: int


class EpisodeSummary(_Record):
    """An episode as lists give it."""

    episode_id: str
    env: str
    env_version: str
    code_digest: str | None = None
    task: str | None = None
    split: str | None = None
    seed: int | None = None
    labels: dict[str, str] = {}
    parent: Parent | None = None
    status: str
    score: float | None = None
    success: bool | None = None
    mismatch: dict[str, Any] | None = None


class SessionSummary(EpisodeSummary):
    """An open session, with its current episode. `updated_at` is the time of its last step, in Unix seconds."""

    session_id: str
    owner: str
    last_step: int
    updated_at: float


class RecordedCall(_Record):
    """A call that a step made: `kind` is `llm` or `effect`, and `name` is the model's role or the effect's name."""

    kind: str
    name: str
    result: Any
    duration_s: float
    input_tokens: int | None = None
    output_tokens: int | None = None


class EpisodeStep(_Record):
    """A stored step. Step 0 is the reset, which has no action and no reward.

    `env_version` and `code_digest` are those of the code that ran it, which may be later than the episode's own.
    While the episode is live, `calls` is empty unless an admin reads it.
    """

    step: int
    action: dict[str, Any] | None = None
    observation: dict[str, Any]
    reward: float | None = None
    metadata: dict[str, Any] = {}
    env_version: str | None = None
    code_digest: str | None = None
    calls: list[RecordedCall] = []
    trace: dict[str, Any] | None = None


class Episode(EpisodeSummary):
    """A whole episode, live or archived. While it is live, `next_trace` has what waits for its next step."""

    options: dict[str, Any] = {}
    data_digest: str | None = None
    steps: list[EpisodeStep]
    grades: list[Grade] = []
    next_trace: dict[str, Any] | None = None

    @property
    def traces(self) -> list[dict[str, Any] | None]:
        """Each step's trace, and then `next_trace` if there is one, for the readers in `envhost.traces`."""
        return [step.trace for step in self.steps] + ([self.next_trace] if self.next_trace else [])


class FailedStep(_Record):
    """A step that an environment failed, or with `step` 0 a reset. `traceback` is empty unless it raised."""

    at: float
    env: str
    session_id: str
    episode_id: str | None = None
    seed: int
    step: int
    code: str
    message: str
    traceback: str = ""


class Point(_Record):
    """The values of a run's curves at one step."""

    step: int
    values: dict[str, float | None]


class Run(_Record):
    """An evaluation or a training run. Lists leave out `points`."""

    run_id: str
    kind: str
    env: str
    status: str
    settings: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    points: list[Point] = []
