"""What an evaluation is asked to do, and the episodes that follow from it. Settings hold no secret."""

from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from envhost import Model, Split
from envhost.description import Description, nth_scenario
from envhost.redaction import HIDDEN
from envhost.runs.errors import RunError, require_task
from envhost.runs.secrets import hide_in_model_url

_SEEDS = 2**53


class EvaluationError(RunError):
    """The evaluation cannot go on as it was asked for."""


class ModelSettings(Model):
    """A model behind an OpenAI-compatible server.

    `extra` goes into every request, where a None removes that parameter. `history` is the number of earlier
    steps in the prompt, which in a `ToolEnvironment` is all of them unless it is given. With `only_new`, an
    observation leaves out what the one before it in the prompt says. `repairs` is how often the model may mend an
    unusable reply, and `constrain` sends the action's schema as `response_format`. With `tool_calls`, the model is
    given the environment's `tools` and acts by calling them. `retries` and `timeout` (seconds) apply to each request.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(min_length=1)
    base_url: str
    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=2048, ge=1)
    extra: dict[str, Any] = {}
    history: int = Field(default=4, ge=0)
    only_new: bool = False
    repairs: int = Field(default=2, ge=0)
    constrain: bool = False
    tool_calls: bool = False
    retries: int = Field(default=5, ge=0)
    timeout: float = Field(default=300.0, gt=0)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        if hide_in_model_url(url) != url or HIDDEN in url:
            raise ValueError(
                "give a URL with no password and no query, since it is stored and shown; "
                "set the key as OPENAI_API_KEY where the run is played, such as in the shell that starts the service"
            )
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("give an http or https URL, such as http://127.0.0.1:8080/v1")
        return url


@dataclass(frozen=True)
class Slot:
    """One episode of the plan."""

    index: int
    task: str | None
    seed: int


class TaskData(Model):
    """A task's data set, as it was when the run began: its rows in the run's split, and its digest."""

    rows: int = Field(ge=1)
    digest: str


class Settings(Model):
    """`episodes` are spread over `tasks` in turn, each scenario `samples` times, with seeds from `seed` upwards.

    With no `tasks`, resets name none and the environment chooses. `max_steps` ends an episode that goes on.

    If the tasks have data sets and `episodes` is not given, each row is played `samples` times. More episodes than
    that go through the rows again, as further samples. `evaluate` fills in `datasets`.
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
    datasets: dict[str, TaskData] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.policy == "llm") != (self.model is not None):
            raise ValueError("the llm policy needs a model, and no other takes one")
        if "episodes" in self.model_fields_set and self.episodes % self.samples:
            raise ValueError(self._uneven())
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is named twice")
        if self.last_seed() >= _SEEDS:
            raise ValueError("seeds must stay below 2^53")
        return self

    def _uneven(self) -> str:
        return f"episodes ({self.episodes}) must be a multiple of samples ({self.samples})"

    def planned_for(self, env: Description) -> Self:
        """These settings, completed with what the hosted environment says of its data sets."""
        for name in self.tasks:
            require_task(env, name, EvaluationError)
        datasets = {}
        for task in [each for each in env.tasks if each.id in self.tasks] if self.tasks else env.tasks[:1]:
            if (rows := task.rows_in(self.split)) == 0:
                raise EvaluationError(f"the task {task.id} has no rows in {self.split}; choose another --split")
            if rows:
                datasets[task.id] = TaskData(rows=rows, digest=str((task.model_extra or {})["data_digest"]))
        planned = self.model_copy(update={"datasets": datasets})
        if datasets and "episodes" not in self.model_fields_set:
            most = max(each.rows for each in datasets.values())  # A task with no data set keeps up with the largest.
            return planned.model_copy(update={"episodes": sum(planned._sizes(most)) * self.samples})
        if self.episodes % self.samples:
            raise EvaluationError(self._uneven())
        return planned

    def _sizes(self, endless: int = _SEEDS) -> list[int]:
        """How many scenarios each task has. One with no data set counts as `endless`."""
        names = self.tasks or [*self.datasets] or [""]
        return [self.datasets[name].rows if name in self.datasets else endless for name in names]

    def slot(self, index: int) -> Slot:
        """It does not depend on `episodes`, so a run can be made longer."""
        tasks: list[str | None] = [*self.tasks] or [None]
        sizes = self._sizes()
        position, turn = nth_scenario(sizes, index // self.samples % sum(sizes))
        seed = self.seed + turn
        return Slot(index, tasks[position], seed if sizes[position] == _SEEDS else seed % sizes[position])

    def samples_of_each(self) -> int:
        """How often every scenario is played, which is more than `samples` if the run goes through its rows again."""
        return self.samples * max(self.episodes // self.samples // sum(self._sizes()), 1)

    def last_seed(self) -> int:
        return self.slot(self.episodes - 1).seed

    def identity(self) -> dict[str, Any]:
        """The settings that must not change when a run is resumed. Nor may `datasets`."""
        fields = self.model_dump(mode="json", exclude={"episodes", "model", "datasets"})
        model = self.model.model_dump(mode="json", exclude={"base_url", "retries", "timeout"}) if self.model else {}
        return fields | {f"model.{name}": value for name, value in model.items()}
