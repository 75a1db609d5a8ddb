"""The reproducibility report as data: what was run, and what it scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from envhost.client.records import Run
from envhost.runs.estimates import Interval
from envhost.runs.evaluation import EvaluationError, Settings
from envhost.runs.played import Played, played_at
from envhost.runs.reasons import Reason

Status = Literal["done", "degraded", "stopped", "failed"]
KIND = "eval"
REPORT = "report.json"
MAX_LOST_SHARE = 0.1
UNNAMED = "default"


class Compliance(BaseModel):
    """`checks` go by OpenEnv's own names. The status is `unknown` if the gateway could not be asked."""

    status: Literal["compliant", "not_compliant", "unknown"]
    checks: dict[str, bool] = {}


class Summary(BaseModel):
    """Figures for some episodes.

    `failed` ones are among `episodes`, and in no mean or rate. `crashed` ones are left out of `mean_score` and `ci95`,
    and count as lost games in every other figure. The usage, such as `tokens`, includes episodes that have not ended.
    """

    episodes: int
    failed: int
    crashed: int = 0
    forfeited: int
    mean_score: float | None
    mean_score_floor: float | None = None
    """The mean score with each crashed episode at the lowest score."""
    ci95: Interval | None
    mean_reward: float | None
    reward_ci95: Interval | None
    success_rate: float | None
    pass_at_k: dict[int, float | None]
    mistakes: int
    cut_off: int = 0
    shortened: int = 0
    unanswered: int = 0
    untraced: int = 0
    tokens: dict[str, int]
    counts: dict[str, float]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        """The first release's reports have no floor, and no crashed episode."""
        if not self.crashed:
            self.mean_score_floor = self.mean_score
        return self

    @property
    def lost_many(self) -> bool:
        """Whether so many episodes crashed or failed that `mean_score` may be far from the truth."""
        return self.crashed + self.failed > MAX_LOST_SHARE * self.episodes


class Report(Summary):
    """A whole evaluation.

    It is `degraded` if it came to its end but `lost_many`, `stopped` if it was asked to stop, and `failed` if outages
    ended it or no episode was played to its end.
    """

    run_id: str
    status: Status
    env: str
    env_version: str
    began_on: str | None = None
    """The earlier version that the run began on, if it was resumed on `env_version`."""
    earlier_versions: list[str] = []
    """The versions that `env_version` takes over from. Runs on those can be compared with this one."""
    envhost_version: str
    settings: Settings
    adjusted: dict[str, str | None] = {}
    """The parameters of `settings` that the model refused, each with the name that was sent in its place, or None."""
    seeds: list[int]
    compliance: Compliance
    warnings: list[str] = []
    """What the gateway says should be known about the environment."""
    reasons: list[Reason] = []
    """The commonest reasons why episodes were forfeited, crashed or failed."""
    by_task: dict[str, Summary]
    results: list[Played]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a `report.json`, or the one in an evaluation's folder."""
        file = Path(path, REPORT) if Path(path).is_dir() else Path(path)
        try:
            return cls.model_validate_json(file.read_bytes())
        except OSError as error:
            raise EvaluationError(f"cannot read a report at {file}: {error.strerror}") from error
        except ValueError as error:
            raise EvaluationError(f"{file} is not the JSON report of an evaluation") from error

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """The report of a run that the gateway recorded. Its `results` have no episode ids and no reasons."""
        if run.kind != KIND:
            raise EvaluationError(f"the run {run.run_id} is of the kind {run.kind}, not an evaluation")
        if "by_task" not in run.summary:
            raise EvaluationError(f"the run {run.run_id} is {run.status}, and has no report before it has ended")
        try:
            settings = Settings.model_validate(run.settings)
            results = [played for point in run.points if (played := played_at(settings.slot(point.step), point))]
            results = with_task(results, settings, next(iter(run.summary["by_task"])))
            if any(played.reward is None for played in results if played.status != "failed"):
                raise ValueError("an episode has no reward")
            seeds = sorted({played.seed for played in results})
            return cls.model_validate(run.summary | {"settings": settings, "seeds": seeds, "results": results})
        except (ValueError, TypeError, StopIteration) as error:
            raise EvaluationError(f"the record of {run.run_id} is not that of an evaluation") from error


def has_scores(episodes: Sequence[Played]) -> bool:
    """Somebody else's OpenEnv server pays rewards, and has scores only if it was given a `score` range."""
    return all(played.score is not None for played in episodes)


def with_task(results: list[Played], settings: Settings, chosen: str) -> list[Played]:
    """If the run named no task, the environment chose the same one each time. Only episodes that began were told."""
    task = None if chosen == UNNAMED else chosen
    return results if settings.tasks else [played.model_copy(update={"task": task}) for played in results]
