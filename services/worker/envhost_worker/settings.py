"""The worker's settings. Each is read from the variable `ENVHOST_<FIELD>`."""

from pathlib import Path

from pydantic import Field, SecretStr

from envhost_store.settings import StoreSettings


class Settings(StoreSettings):
    retention_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Episodes that ended longer ago are deleted, with their grades. By default all are kept."""
    blob_grace_hours: float = Field(default=24, gt=0, allow_inf_nan=False)
    """A blob that nothing needs is set aside at this age, and deleted if nothing needs it this much later."""
    grade_runners: int = Field(default=4, ge=0)
    """How many grades this worker makes at once."""
    replay_share: float = Field(default=0.01, ge=0, le=1)
    """The share of ended episodes that are replayed in a new process, to check their outcomes. With 0, none is."""
    url: str | None = None
    """Where run jobs reach a gateway. Without it, this worker takes none."""
    eval_runners: int = Field(default=2, ge=0)
    """How many evaluations this worker plays at once."""
    train_runners: int = Field(default=1, ge=0)
    """How many training runs, if the train extra is installed."""
    job_lease_s: float = Field(default=20.0, gt=0)
    """A job whose runner has been silent for this long is begun again."""
    heartbeat_file: Path | None = None
    """A file that is touched every few seconds, for a container's health check."""
    judge_url: str | None = None
    """The base URL of an OpenAI-compatible server, such as `http://127.0.0.1:8080/v1`."""
    judge_api_key: SecretStr | None = None
    judge_timeout_s: float = Field(default=120.0, gt=0)
    judge_most_chars: int = Field(default=200_000, gt=0)
    """A longer transcript is refused, because a part of one would be judged wrongly."""
