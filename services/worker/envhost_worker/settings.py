"""The worker's settings. Each is read from the variable `ENVHOST_<FIELD>`."""

from pathlib import Path

from pydantic import Field, SecretStr

from envhost_store.settings import StoreSettings


class Settings(StoreSettings):
    retention_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """How many days an episode is kept after it ends. The worker then deletes it with its grades and marks. Its forks
    and all runs are kept, and so is an episode whose steps a fork still inherits. SQLite reuses the space, but its file
    does not shrink. By default, every episode is kept."""
    blob_grace_hours: float = Field(default=24, gt=0, allow_inf_nan=False)
    """The age, in hours, at which a blob that nothing needs is set aside. The blob is deleted after the same time
    again. This must be longer than any step, and longer than the import of any image."""
    grade_runners: int = Field(default=4, ge=0)
    """The number of grading jobs that one worker runs at once. With 0, the worker runs none."""
    replay_share: float = Field(default=0.01, ge=0, le=1)
    """The share of ended episodes that the worker replays in a new process to check their outcomes. With 0, none is
    replayed."""
    url: str | None = None
    """The gateway's URL. A worker plays evaluations and training runs through this gateway, and accepts no run without
    it. `envhost up` sets it for its own worker."""
    eval_runners: int = Field(default=2, ge=0)
    """The number of evaluations that one worker runs at once."""
    train_runners: int = Field(default=1, ge=0)
    """The number of training runs that one worker runs at once. The worker needs the `train` extra."""
    job_lease_s: float = Field(default=20.0, gt=0)
    """How many seconds a job's runner may be silent before the job is started again."""
    heartbeat_file: Path | None = None
    """A file that the worker touches every few seconds, for a container's health check."""
    judge_url: str | None = None
    """The base URL of the judge's OpenAI-compatible server, such as `http://127.0.0.1:8080/v1`. Only workers call
    it."""
    judge_api_key: SecretStr | None = None
    """The API key for the judge's server. No other key is ever sent to that server."""
    judge_timeout_s: float = Field(default=120.0, gt=0)
    """The time limit of one request to the judge, in seconds."""
    judge_most_chars: int = Field(default=200_000, gt=0)
    """The maximum length of a transcript, in characters. A longer transcript fails the job, because judging only a part
    of it could give a wrong grade."""
