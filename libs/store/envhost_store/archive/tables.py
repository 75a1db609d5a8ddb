"""The schema. A change here needs a migration in `migrations/versions`. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Double, Index, LargeBinary, Table, Text, text
from sqlmodel import Field, SQLModel

Key = Text().with_variant(Text(collation="C"), "postgresql")
"""Text that is compared byte by byte, as Python and Redis compare it."""
_OF_SCANS = text("rubric IS NOT NULL")
_NO_TOTALS = text("reward_components IS NULL")


class EpisodeRow(SQLModel, table=True):
    """The fields that lists and filters need. The episode's records are in its chunks."""

    __tablename__ = "episodes"
    __table_args__ = (
        *(Index(f"episodes_by_{column}", column, "episode_id") for column in ("owner", "env", "task", "status")),
        Index("episodes_by_parent", "parent_id", "episode_id"),
        Index("episodes_by_group", "group_id", "episode_id"),
        Index("episodes_without_totals", "episode_id", sqlite_where=_NO_TOTALS, postgresql_where=_NO_TOTALS),
        {"sqlite_with_rowid": False},
    )

    episode_id: str = Field(primary_key=True, sa_type=Key)
    owner: str = Field(sa_type=Key)
    session_id: str = Field(sa_type=Text)
    env: str = Field(sa_type=Key)
    env_version: str = Field(sa_type=Text)
    task: str | None = Field(sa_type=Key)
    split: str = Field(sa_type=Text)
    seed: int = Field(sa_type=BigInteger)
    labels: str = Field(sa_type=Text)
    parent_id: str | None = Field(sa_type=Key)
    parent_step: int | None = Field(sa_type=BigInteger)
    status: str = Field(sa_type=Key)
    reason: str | None = Field(sa_type=Text)
    score: float | None = Field(sa_type=Double)
    success: bool | None
    last_step: int = Field(sa_type=BigInteger)
    created_at: float = Field(sa_type=Double)
    updated_at: float = Field(sa_type=Double)
    inherited: int | None = Field(sa_type=BigInteger)
    """The number of steps that the episode inherits from its parent, if any."""
    code_digest: str | None = Field(sa_type=Text)
    group_id: str | None = Field(sa_type=Key)
    reward: float | None = Field(sa_type=Double)
    reward_components: str | None = Field(sa_type=Text)
    """The sum of each reward component, as JSON. This and `reward` are null until a worker has computed them."""


class ChunkRow(SQLModel, table=True):
    __tablename__ = "chunks"

    episode_id: str = Field(primary_key=True, sa_type=Key)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    stop: int = Field(sa_type=BigInteger)
    data: bytes = Field(sa_type=LargeBinary)


class TraceRow(SQLModel, table=True):
    """A standalone trace. `number` orders an episode's traces, and `size` is the size of `data` before compression."""

    __tablename__ = "traces"

    episode_id: str = Field(primary_key=True, sa_type=Key)
    digest: str = Field(primary_key=True, sa_type=Key)
    step: int = Field(sa_type=BigInteger)
    number: int = Field(sa_type=BigInteger)
    size: int = Field(sa_type=BigInteger)
    data: bytes = Field(sa_type=LargeBinary)


class LabelRow(SQLModel, table=True):
    """An index of `episodes.labels`."""

    __tablename__ = "labels"
    __table_args__ = ({"sqlite_with_rowid": False},)

    name: str = Field(primary_key=True, sa_type=Key)
    value: str = Field(primary_key=True, sa_type=Key)
    episode_id: str = Field(primary_key=True, sa_type=Key)


class GradeRow(SQLModel, table=True):
    """A grade and its job. `due_at` is when a queued job may start, or when a running job's lease expires."""

    __tablename__ = "grades"
    __table_args__ = (
        Index("grades_by_episode", "episode_id"),
        Index("grades_by_due", "status", "due_at"),
        Index("grades_by_age", "created_at", "job_id"),
        Index("grades_by_owner", "owner", "status"),
        Index("grades_by_asker", "asked_by", "status", "due_at"),
        Index("grades_by_scan", "version", "status", sqlite_where=_OF_SCANS, postgresql_where=_OF_SCANS),
    )

    job_id: str = Field(primary_key=True, sa_type=Key)
    episode_id: str = Field(sa_type=Key)
    owner: str = Field(sa_type=Key)
    env: str = Field(sa_type=Text)
    grader: str = Field(sa_type=Text)
    version: str | None = Field(sa_type=Text)
    status: str = Field(sa_type=Key)
    value: float | None = Field(sa_type=Double)
    reason: str | None = Field(sa_type=Text)
    tries: int
    faults: int
    outages: int
    due_at: float = Field(sa_type=Double)
    created_at: float = Field(sa_type=Double)
    updated_at: float = Field(sa_type=Double)
    details: str = Field(sa_type=Text)
    asked_by: str | None = Field(sa_type=Key)
    """The owner whose quota a scan's job counts against. Like `rubric`, it is null for all other jobs."""
    rubric: str | None = Field(sa_type=Text)


class ReplayRow(SQLModel, table=True):
    """A sampled episode that has not been replayed yet. `due_at` is when a worker may next take it."""

    __tablename__ = "replays"
    __table_args__ = (Index("replays_by_age", "queued_at"),)

    episode_id: str = Field(primary_key=True, sa_type=Key)
    tries: int
    queued_at: float = Field(sa_type=Double)
    due_at: float = Field(sa_type=Double)


class MismatchRow(SQLModel, table=True):
    """The mismatch of an episode whose replay differed.

    `mismatch` is its JSON, and the other columns are for counts.
    """

    __tablename__ = "mismatches"
    __table_args__ = (Index("mismatches_by_age", "found_at", "env", "repeatable", "recycled"),)

    episode_id: str = Field(primary_key=True, sa_type=Key)
    env: str = Field(sa_type=Key)
    env_version: str = Field(sa_type=Text)
    found_at: float = Field(sa_type=Double)
    repeatable: bool
    recycled: bool
    mismatch: str = Field(sa_type=Text)


class EpisodeBlobsRow(SQLModel, table=True):
    """The blobs that an episode needs, as concatenated 32-byte digests. The collector writes each row once."""

    __tablename__ = "episode_blobs"

    episode_id: str = Field(primary_key=True, sa_type=Key)
    digests: bytes = Field(sa_type=LargeBinary)


class BlobClaimRow(SQLModel, table=True):
    """At most one row: this deployment's id in the blob store, and how many passes its collector has begun."""

    __tablename__ = "blob_claim"

    place: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    claim_id: str = Field(sa_type=Text)
    passes: int = Field(sa_type=BigInteger)


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"

    run_id: str = Field(primary_key=True, sa_type=Key)
    owner: str = Field(primary_key=True, sa_type=Key)
    kind: str = Field(sa_type=Text)
    env: str = Field(sa_type=Text)
    status: str = Field(sa_type=Text)
    settings: str = Field(sa_type=Text)
    summary: str = Field(sa_type=Text)
    created_at: float = Field(sa_type=Double)
    updated_at: float = Field(sa_type=Double)


class PointRow(SQLModel, table=True):
    __tablename__ = "points"

    run_id: str = Field(primary_key=True, sa_type=Key)
    owner: str = Field(primary_key=True, sa_type=Key)
    step: int = Field(primary_key=True, sa_type=BigInteger)
    numbers: str = Field(sa_type=Text)


class RunJobRow(SQLModel, table=True):
    """The job of a run that a worker plays. `due_at` is when it was queued, or when its lease expires."""

    __tablename__ = "run_jobs"
    __table_args__ = (Index("run_jobs_by_status", "status"),)

    run_id: str = Field(primary_key=True, sa_type=Key)
    owner: str = Field(sa_type=Key)
    queue: str = Field(sa_type=Text)
    status: str = Field(sa_type=Key)
    tries: int
    losses: int
    due_at: float = Field(sa_type=Double)


class KeyRow(SQLModel, table=True):
    __tablename__ = "keys"
    __table_args__ = (Index("keys_by_digest", "digest", unique=True),)

    key_id: str = Field(primary_key=True, sa_type=Key)
    digest: str = Field(sa_type=Key)
    name: str = Field(sa_type=Text)
    admin: bool
    max_sessions: int | None = Field(sa_type=BigInteger)
    max_steps_per_s: float | None = Field(sa_type=Double)
    max_queued_grades: int | None = Field(sa_type=BigInteger)
    created_at: float = Field(sa_type=Double)
    revoked_at: float | None = Field(sa_type=Double)


def _table(name: str) -> Table:
    return SQLModel.metadata.tables[name]


EPISODES, CHUNKS, LABELS = _table("episodes"), _table("chunks"), _table("labels")
GRADES, RUNS, POINTS = _table("grades"), _table("runs"), _table("points")
TRACES = _table("traces")
KEYS, RUN_JOBS = _table("keys"), _table("run_jobs")
REPLAYS, MISMATCHES = _table("replays"), _table("mismatches")
EPISODE_BLOBS, BLOB_CLAIM = _table("episode_blobs"), _table("blob_claim")
