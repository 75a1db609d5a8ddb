"""The types that the archive's queries take and return. The gateway's routes return most of them unchanged."""

from typing import Literal

from msgspec import Raw, Struct

from envhost_store.records import Episode, Parent, Status

JobStatus = Literal["queued", "running", "done", "failed"]
FailureKind = Literal["refusal", "fault", "outage"]
"""Why an attempt failed: the grader declined, the grader crashed, or a service that it needs was down."""


class Mismatch(Struct, gc=False):
    """The first step at which a replay in a new process differed from an episode.

    `repeatable` is true if a second replay differed in the same way. `recycled` is true if the mismatch made the
    environment's replicas replace their processes.
    """

    step: int
    differences: dict[str, dict[str, str]]
    repeatable: bool
    recycled: bool
    found_at: float


class Summary(Struct, gc=False):
    """An episode without its options and steps. `reason` explains why it was abandoned or lost."""

    episode_id: str
    owner: str
    session_id: str
    env: str
    env_version: str
    code_digest: str | None
    task: str | None
    split: str
    seed: int
    labels: dict[str, str]
    parent: Parent | None
    status: Status
    reason: str | None
    score: float | None
    success: bool | None
    last_step: int
    created_at: float
    updated_at: float
    mismatch: Mismatch | None


def summary_of(tail: Episode) -> Summary:
    """Summarise an episode. `tail` must contain the episode's last step."""
    header, turn = tail.header, tail.steps[-1].turn
    return Summary(
        header.episode_id,
        header.owner,
        header.session_id,
        header.env,
        header.env_version,
        header.code_digest or None,
        header.task,
        header.split,
        header.seed,
        header.labels,
        header.parent,
        tail.status,
        tail.seal.reason if tail.seal else None,
        turn.score,
        turn.success,
        tail.last,
        header.created_at,
        tail.updated_at,
        mismatch=None,
    )


class Match(Struct, gc=False):
    """The first place in an episode where a search found its text."""

    step: int
    part: Literal["action", "trace"]
    excerpt: str


class Selection(Struct, frozen=True, kw_only=True):
    """A filter on episodes.

    `admits` applies it to a `Summary`, and `filters.py` translates it to SQL. `admits` ignores `group` and `text`,
    because a summary does not contain them.
    """

    owner: str | None = None
    env: str | None = None
    env_version: str | None = None
    task: str | None = None
    split: str | None = None
    seed: int | None = None
    statuses: tuple[Status, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    min_score: float | None = None
    max_score: float | None = None
    forks: bool = True
    parent: str | None = None
    mismatch: bool | None = None
    scored: bool | None = None
    id_part: str | None = None
    """A prefix or a suffix of the episode id, in hexadecimal digits."""
    among: frozenset[str] | None = None
    group: str | None = None
    text: str | None = None

    def admits(self, episode: Summary) -> bool:
        score, episode_id, part = episode.score, episode.episode_id, self.id_part
        return (
            self.owner in (None, episode.owner)
            and self.env in (None, episode.env)
            and self.env_version in (None, episode.env_version)
            and self.task in (None, episode.task)
            and self.split in (None, episode.split)
            and self.seed in (None, episode.seed)
            and (not self.statuses or episode.status in self.statuses)
            and all(episode.labels.get(name) == value for name, value in self.labels)
            and (self.min_score is None or (score is not None and score >= self.min_score))
            and (self.max_score is None or (score is not None and score <= self.max_score))
            and (self.forks or episode.parent is None)
            and self.parent in (None, episode.parent and episode.parent.episode_id)
            and self.mismatch in (None, episode.mismatch is not None)
            and self.scored in (None, score is not None)
            and (not part or episode_id.startswith(part) or episode_id.endswith(part))
            and (self.among is None or episode_id in self.among)
        )


class GradeJob(Struct, gc=False):
    """A grade, together with the job that computes it. `value` is set only when the status is `done`.

    `reason` explains why the job failed or, while it is queued, why its last attempt failed. `tries` counts the
    attempts that have started. `rubric` is the question, if the grade belongs to a scan.
    """

    job_id: str
    episode_id: str
    owner: str
    env: str
    grader: str
    version: str | None
    status: JobStatus
    value: float | None
    reason: str | None
    details: Raw
    tries: int
    created_at: float
    updated_at: float
    rubric: str | None


class Question(Struct, frozen=True):
    """The question that a scan asks the judge."""

    rubric: str
    version: str
    asked_by: str


class Scan(Struct):
    """One question's jobs, counted by status. `current` is true if the scan used the judge's current model."""

    version: str
    rubric: str
    current: bool
    asked_at: float
    queued: int
    running: int
    done: int
    failed: int
    above_half: int
    mean: float | None


class ScanResult(Struct, gc=False):
    """The judge's `value` and `reason` for an episode. If there is no value, `reason` explains why the job failed.

    `score` is the episode's own score. `served` is false if the episode's version was no longer served. In that case,
    the judge read the observations as JSON, without the environment's instructions.
    """

    job_id: str
    episode_id: str
    env: str
    task: str | None
    seed: int
    score: float | None
    value: float | None
    reason: str
    served: bool


class DueJob(Struct):
    job_id: str
    tries: int


class DueReplay(Struct):
    """An episode that a worker has taken to replay. `tries` includes the current attempt."""

    episode_id: str
    env: str
    env_version: str
    last_step: int
    tries: int


class Point(Struct, forbid_unknown_fields=True):
    step: int
    values: dict[str, float | None]


class Run(Struct):
    """An evaluation or a training run, without its points."""

    run_id: str
    owner: str
    kind: str
    env: str
    status: str
    settings: Raw
    summary: Raw
    created_at: float
    updated_at: float


class RunJob(Struct):
    """The job of a run that a worker plays. Once the job has ended, the run's own status shows the result."""

    run_id: str
    owner: str
    queue: str
    status: Literal["queued", "running", "stopping", "ended"]
    tries: int


class QueueCount(Struct):
    """One queue's jobs. `failed` counts recent failures, and `waited_s` is how long the oldest queued job has waited.

    `waited_s` excludes the jobs of scans, which are queued in thousands and are expected to wait.
    """

    queued: int = 0
    running: int = 0
    failed: int = 0
    waited_s: float = 0.0


class MismatchCount(Struct):
    """One environment's recent mismatches: how many there were, were repeatable, and made its replicas recycle."""

    episodes: int
    repeatable: int
    recycled: int


class ReplayCount(Struct):
    waiting: int = 0
    mismatches: dict[str, MismatchCount] = {}
    """The recent mismatches, by environment name."""
