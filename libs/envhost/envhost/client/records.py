"""The types of the client's arguments and results. Fields that a newer gateway adds become extra attributes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict

from envhost.description import Description
from envhost.environment import Split
from envhost.traces import Recorder

Action = Mapping[str, Any] | BaseModel
TraceSource = Recorder | Mapping[str, Any]


class ResetArguments(TypedDict, total=False):
    """The keyword arguments that start an episode. `AsyncSession.reset` describes them."""

    task: str | None
    split: Split
    seed: int | None
    options: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    graders: Sequence[str] | None


class EpisodeFilter(TypedDict, total=False):
    """The keyword arguments that filter a list of episodes. `AsyncClient.episodes` describes them."""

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
    """The result of a step or of a reset.

    Attributes:
        session_id: The session's id.
        episode_id: The episode's id.
        step: The step's number. A reset is step 0.
        observation: What the agent sees.
        reward: The step's reward. It is None after a reset, and a third-party server may return None for any step.
        done: Whether the episode has ended.
        truncated: Whether a limit on steps ended the episode.
        score: The episode's score. It is None until the episode has ended, or if the environment has no scores.
        success: Whether the episode counts as solved. It is None in the same cases as `score`.
        metadata: Further information from the environment, which is not meant for the agent.
    """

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
    """The description of a hosted environment, with its instructions, tasks, schemas and tools.

    Attributes:
        status: Whether the gateway can currently reach the environment.
        replicas: The number of replicas that serve it.
    """

    status: str = ""
    replicas: int = 0


class Grade(_Record):
    """A grade of an episode, which is also the record of the job that computes it.

    Attributes:
        job_id: The job's id.
        grader: The grader's name.
        version: The grader's version. It may be None until the job runs.
        status: `queued`, `running`, `done` or `failed`.
        value: The grade, from 0 to 1. It is None unless the status is `done`.
        reason: Why the job failed or, for a queued job, why its last attempt failed.
        details: Further information from the grader.
        rubric: The question, if the grader is `scan`.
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
    """An episode as it appears in a list, without its steps.

    Attributes:
        episode_id: The episode's id.
        env: The environment's name.
        env_version: The version of the environment on which the episode started.
        code_digest: A digest of the environment's code when the episode started.
        task: The task that was played.
        split: The split from which the scenario came.
        seed: The scenario's seed.
        labels: The episode's labels.
        parent: For a fork, the `episode_id` and the `step` from which it was forked.
        status: `live`, `finished`, `truncated`, `abandoned` or `lost`.
        score: The episode's score, if it has one.
        success: Whether the episode counts as solved, if that is known.
        mismatch: If a replay of the episode had different outcomes, a description of the difference.
    """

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
    """An open session. It also has the fields of `EpisodeSummary`, which describe its current episode.

    Attributes:
        session_id: The session's id.
        owner: The id of the key that owns the session.
        last_step: The number of the episode's latest step.
        updated_at: The time of that step, in Unix seconds.
    """

    session_id: str
    owner: str
    last_step: int
    updated_at: float


class RecordedCall(_Record):
    """A call that the environment made during a step.

    Attributes:
        kind: The kind of call, such as `llm` or `effect`.
        name: The model's role, or the effect's name.
        result: What the call returned.
        duration_s: How long the call took, in seconds.
        input_tokens: For a model call, the tokens in the prompt.
        output_tokens: For a model call, the tokens in the reply.
    """

    kind: str
    name: str
    result: Any
    duration_s: float
    input_tokens: int | None = None
    output_tokens: int | None = None


class EpisodeStep(_Record):
    """A stored step.

    Attributes:
        step: The step's number. Step 0 is the reset, which has no action and no reward.
        action: The agent's action.
        observation: The observation that followed the action.
        reward: The step's reward.
        metadata: Further information from the environment.
        env_version: The version of the environment that ran this step, which may be newer than the episode's.
        code_digest: A digest of the code that ran this step.
        calls: The calls that the environment made. While the episode is live, only an admin sees them.
        trace: What the model saw and said before this step, if a trace was sent.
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
    """A whole episode, live or archived. It also has the fields of `EpisodeSummary`.

    Attributes:
        options: The options of the episode's reset.
        data_digest: The digest of the task's data set, if the task has one.
        steps: The steps, starting with the reset. Each has `step`, `action`, `observation`, `reward`, `metadata`,
            `env_version`, `code_digest`, the environment's recorded `calls`, and the model's `trace`.
        grades: The episode's grades, oldest first.
        next_trace: For a live episode, any trace that is waiting for the next step.
    """

    options: dict[str, Any] = {}
    data_digest: str | None = None
    steps: list[EpisodeStep]
    grades: list[Grade] = []
    next_trace: dict[str, Any] | None = None

    @property
    def traces(self) -> list[dict[str, Any] | None]:
        """Each step's trace, followed by any `next_trace`. Pass this to `read_calls` or `read_conversations`."""
        return [step.trace for step in self.steps] + ([self.next_trace] if self.next_trace else [])


class FailedStep(_Record):
    """A step or a reset that failed in the environment.

    Attributes:
        at: The time of the failure, in Unix seconds.
        env: The environment's name.
        session_id: The session's id.
        episode_id: The episode's id, if there was an episode.
        seed: The scenario's seed.
        step: The number of the step that failed, or 0 for a reset.
        code: The error's code, such as `environment_failed`.
        message: The error's message.
        traceback: The traceback if the environment raised an exception, and otherwise empty.
    """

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
    """The values of a run's curves at one step.

    Attributes:
        step: The position on the horizontal axis, such as the number of an update.
        values: The value of each curve, by name.
    """

    step: int
    values: dict[str, float | None]


class Run(_Record):
    """The record of an evaluation or of a training run.

    Attributes:
        run_id: The run's id.
        kind: The kind of run, such as `eval` or `grpo`.
        env: The environment's name.
        status: The run's status, such as `running`, `done` or `interrupted`.
        settings: The settings with which the run was started.
        summary: The run's results.
        points: The points of the run's curves. This is empty in a list of runs.
    """

    run_id: str
    kind: str
    env: str
    status: str
    settings: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    points: list[Point] = []
