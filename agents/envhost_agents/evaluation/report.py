"""The reproducibility report as data: what was run, and what it scored."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from envhost.description import Description
from envhost_agents.evaluation.compliance import Compliance
from envhost_agents.evaluation.estimates import Interval, by_scenario, interval, mean_of, pass_at
from envhost_agents.evaluation.folder import REPORT
from envhost_agents.evaluation.ledger import Played
from envhost_agents.evaluation.settings import EvaluationError, Settings

Status = Literal["done", "stopped", "failed"]


class Summary(BaseModel):
    """Figures for some episodes. `failed` ones are among `episodes`, and in no mean, rate or count but `tokens`."""

    episodes: int
    failed: int
    forfeited: int
    mean_score: float | None
    ci95: Interval | None
    mean_reward: float | None
    reward_ci95: Interval | None
    success_rate: float | None
    pass_at_k: dict[int, float | None]
    mistakes: int
    cut_off: int = 0
    """Of the `mistakes`, the replies that met the token limit."""
    shortened: int = 0
    """Prompts that the server refused, and that were sent again without their history."""
    tokens: dict[str, int]
    counts: dict[str, float]


class Report(Summary):
    """A whole evaluation. It is `stopped` if asked to stop, and `failed` if outages ended it or left no score."""

    run_id: str
    status: Status
    env: str
    env_version: str
    began_on: str | None = None
    """The earlier version that the run began on, if it was resumed on `env_version`."""
    envhost_version: str
    settings: Settings
    adjusted: dict[str, str | None] = {}
    """The parameters of `settings` that the model refused, each with the name that was sent in its place, or None."""
    seeds: list[int]
    compliance: Compliance
    warnings: list[str] = []
    """What the gateway says should be known about the environment."""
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


def summarise(episodes: Sequence[Played], env: Description, samples: int) -> dict[str, Any]:
    """The fields of a `Summary`."""
    scenarios = list(by_scenario(episodes).values())
    scored = [played for group in scenarios for played in group]
    rewards = [mean_of(group, "reward") for group in scenarios]
    judged = scenarios if has_scores(scored) else []
    scores, successes = ([mean_of(group, name) for group in judged] for name in ("score", "success"))
    return {
        "episodes": len(episodes),
        "failed": len(episodes) - len(scored),
        "forfeited": sum(played.status == "forfeited" for played in scored),
        "mean_score": _mean(scores),
        "ci95": interval(scores, env.score_range),
        "mean_reward": _mean(rewards),
        "reward_ci95": interval(rewards),
        "success_rate": _mean(successes),
        "pass_at_k": {
            k: pass_at(k, judged) for k in range(1, samples + 1) if k.bit_count() == 1 or k in (5, 10, samples)
        },
        "mistakes": sum(played.mistakes for played in scored),
        "cut_off": sum(played.cut_off for played in scored),
        "shortened": sum(played.shortened for played in scored),
        "tokens": {
            "prompt": sum(played.prompt_tokens for played in episodes),
            "completion": sum(played.completion_tokens for played in episodes),
        },
        "counts": {name: sum(played.counts.get(name, 0.0) for played in scored) for name in env.counts},
    }


def has_scores(episodes: Sequence[Played]) -> bool:
    """Somebody else's OpenEnv server pays rewards, and has scores only if it was given a `score` range."""
    return all(played.score is not None for played in episodes)


def _mean(values: Sequence[float]) -> float | None:
    return statistics.mean(values) if values else None
