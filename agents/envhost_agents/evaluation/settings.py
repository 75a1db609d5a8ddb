"""What an evaluation is asked to do, and the episodes that follow from it. Settings hold no secret."""

from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from envhost import Model, Split
from envhost_agents.runs import RunError


class EvaluationError(RunError):
    """The evaluation cannot go on as it was asked for."""


class ModelSettings(Model):
    """A model behind an OpenAI-compatible server.

    `extra` goes into every request, where a None removes that parameter. `history` is the number of earlier
    steps in the prompt, which in a `ToolEnvironment` is all of them unless it is given. `repairs` is how often the
    model may mend an unusable reply, and `constrain` sends the action's schema as `response_format`. `retries` and
    `timeout` (seconds) apply to each request.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(min_length=1)
    base_url: str
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=2048, ge=1)
    extra: dict[str, Any] = {}
    history: int = Field(default=4, ge=0)
    repairs: int = Field(default=2, ge=0)
    constrain: bool = False
    retries: int = Field(default=5, ge=0)
    timeout: float = Field(default=300.0, gt=0)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.username
            or parts.password
            or parts.query
        ):
            raise ValueError("give an http or https URL with no password and no query, since reports show it")
        return url


@dataclass(frozen=True)
class Slot:
    """One episode of the plan."""

    index: int
    task: str | None
    seed: int


class Settings(Model):
    """`episodes` are spread over `tasks` in turn, each scenario `samples` times, with seeds from `seed` upwards.

    With no `tasks`, resets name none and the environment chooses. `max_steps` ends an episode that goes on.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    env: str
    policy: Literal["oracle", "random", "llm"]
    tasks: list[str] = []
    split: Split = "test"
    options: dict[str, Any] = {}
    episodes: int = Field(default=20, ge=1)
    samples: int = Field(default=1, ge=1)
    seed: int = Field(default=0, ge=0)
    max_steps: int = Field(default=10_000, ge=1)
    model: ModelSettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.policy == "llm") != (self.model is not None):
            raise ValueError("the llm policy needs a model, and no other takes one")
        if self.episodes % self.samples:
            raise ValueError(f"episodes ({self.episodes}) must be a multiple of samples ({self.samples})")
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is named twice")
        if self.last_seed() >= 2**53:
            raise ValueError("seeds must stay below 2^53")
        return self

    def slot(self, index: int) -> Slot:
        """It does not depend on `episodes`, so a run can be made longer."""
        tasks: list[str | None] = [*self.tasks] or [None]
        turn, position = divmod(index // self.samples, len(tasks))
        return Slot(index, tasks[position], self.seed + turn)

    def last_seed(self) -> int:
        return self.slot(self.episodes - 1).seed

    def identity(self) -> dict[str, Any]:
        """The settings that must not change when a run is resumed."""
        fields = self.model_dump(mode="json", exclude={"episodes", "model"})
        model = self.model.model_dump(mode="json", exclude={"base_url", "retries", "timeout"}) if self.model else {}
        return fields | {f"model.{name}": value for name, value in model.items()}
