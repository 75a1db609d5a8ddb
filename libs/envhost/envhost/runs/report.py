"""An evaluation's report as data: what was played, and what it scored."""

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
    """The results of OpenEnv's checks, by their OpenEnv names. `unknown` means that the gateway was unreachable."""

    status: Literal["compliant", "not_compliant", "unknown"]
    checks: dict[str, bool] = {}


class Summary(BaseModel):
    """The figures for a set of episodes. `Report` describes the fields."""

    episodes: int
    failed: int
    crashed: int = 0
    forfeited: int
    mean_score: float | None
    mean_score_floor: float | None = None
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
        """Fill in `mean_score_floor`, which the first release's reports lack. They have no crashed episodes."""
        if not self.crashed:
            self.mean_score_floor = self.mean_score
        return self

    @property
    def lost_many(self) -> bool:
        """Whether more than a tenth of the episodes crashed or failed, so that `mean_score` may be misleading."""
        return self.crashed + self.failed > MAX_LOST_SHARE * self.episodes


class Report(Summary):
    """The results of an evaluation.

    Failed episodes are counted in `episodes`, but in no mean or rate. Crashed episodes are left out of `mean_score` and
    `ci95`, and count as losses in every other figure. Usage, such as `tokens`, includes episodes that have not ended.

    Attributes:
        episodes: The number of episodes that ended in any way.
        failed: The number of episodes that met an outage.
        crashed: The number of episodes in which the policy's action broke the environment.
        forfeited: The number of episodes in which the policy had no usable action, or took too many steps.
        mean_score: The mean score over scenarios.
        mean_score_floor: The mean score if each crashed episode gets the lowest score.
        ci95: The 95% interval of `mean_score`.
        mean_reward: The mean over scenarios of an episode's total reward.
        reward_ci95: The 95% interval of `mean_reward`.
        success_rate: The mean over scenarios of the share of episodes that succeeded.
        pass_at_k: For several values of k, the estimated probability that at least one of k samples succeeds.
        mistakes: The number of replies that could not be used.
        cut_off: How many of the `mistakes` were replies that reached the token limit.
        shortened: The number of prompts that were rejected, and were sent again without their history.
        unanswered: The number of requests that were open when the run was interrupted.
        untraced: The number of calls whose trace the gateway did not store.
        tokens: The numbers of `prompt` and `completion` tokens.
        counts: The environment's own totals, such as safety violations.
        run_id: The run's id on the gateway.
        status: `done`. Or `degraded` if more than a tenth of the episodes crashed or failed, `stopped` if the run was
            asked to stop, or `failed` if outages ended it or no episode finished or was forfeited.
        env: The environment's name.
        env_version: The environment's version.
        began_on: The earlier version on which the run started, if it was resumed on `env_version`.
        earlier_versions: The versions that `env_version` can continue from. Runs on those can be compared with this
            one.
        envhost_version: The release of envhost that played the run.
        settings: The run's settings.
        adjusted: The parameters that the model refused, each with the name that was sent instead, or None.
        seeds: The seeds that were played.
        compliance: The results of OpenEnv's checks on the hosted environment.
        warnings: The gateway's warnings about the environment.
        reasons: The most common reasons why episodes were forfeited, crashed or failed.
        by_task: For each task, the figures from `episodes` to `counts`.
        results: Every episode that ended.
    """

    run_id: str
    status: Status
    env: str
    env_version: str
    began_on: str | None = None
    earlier_versions: list[str] = []
    envhost_version: str
    settings: Settings
    adjusted: dict[str, str | None] = {}
    seeds: list[int]
    compliance: Compliance
    warnings: list[str] = []
    reasons: list[Reason] = []
    by_task: dict[str, Summary]
    results: list[Played]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a report from a file.

        Args:
            path: A `report.json`, or an evaluation's folder.

        Returns:
            The report.

        Raises:
            EvaluationError: The file cannot be read, or is not an evaluation's report.
        """
        file = Path(path, REPORT) if Path(path).is_dir() else Path(path)
        try:
            return cls.model_validate_json(file.read_bytes())
        except OSError as error:
            raise EvaluationError(f"cannot read a report at {file}: {error.strerror}") from error
        except ValueError as error:
            raise EvaluationError(f"{file} is not the JSON report of an evaluation") from error

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Rebuild a report from the gateway's record of an evaluation.

        Args:
            run: The record, as `Client.run` returns it.

        Returns:
            The report. Its `results` have no episode ids and no reasons.

        Raises:
            EvaluationError: The run is not an evaluation, or has not ended.
        """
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
    """Return whether all episodes have scores. A third-party server has none unless it has a `score` range."""
    return all(played.score is not None for played in episodes)


def with_task(results: list[Played], settings: Settings, chosen: str) -> list[Played]:
    """Fill in the task of each episode, if the run named no task.

    The environment then chose the same task every time, but only the episodes that started know which one.
    """
    task = None if chosen == UNNAMED else chosen
    return results if settings.tasks else [played.model_copy(update={"task": task}) for played in results]
