"""An evaluation's settings, and the plan of episodes that follows from them. Settings never contain a secret."""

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
    """An evaluation cannot start or continue with its settings. The message names the cause.

    This is an `EnvhostError` with the code `invalid`.
    """


class ModelSettings(Model):
    """The model that an evaluation plays with, behind an OpenAI-compatible server.

    Attributes:
        name: The model's name on the server.
        base_url: The server's URL, such as `http://127.0.0.1:8080/v1`. It is stored with the run, so it must not
            contain a password or a query.
        temperature: The sampling temperature.
        max_tokens: The longest reply, including any reasoning.
        extra: Further parameters for every request. A value of None removes that parameter.
        history: How many earlier steps are in the prompt. If you do not set it, a `ToolEnvironment` or an MCP server
            gets all of them.
        only_new: Whether each observation omits what the previous one in the prompt said.
        repairs: How often in one step the model is asked again after an unusable reply.
        constrain: Whether to send the action's schema as `response_format`, or to require a tool call.
        tool_calls: Whether the model gets the environment's tools in the request, and acts by calling them.
        retries: How often a failed request is retried.
        timeout: The time limit of each request, in seconds.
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
    """One planned episode: its position in the run, its task and its seed."""

    index: int
    task: str | None
    seed: int


class TaskData(Model):
    """A task's data set when the run started: its number of rows in the run's split, and its digest."""

    rows: int = Field(ge=1)
    digest: str


class Settings(Model):
    """What an evaluation plays, and with which policy.

    Attributes:
        env: The name of a hosted environment.
        policy: `oracle`, `random` or `llm`.
        tasks: The tasks, which are played in turn. If the list is empty, the environment chooses.
        split: The split from which the scenarios come.
        options: The options of every reset.
        episodes: The total number of episodes, which must be a multiple of `samples`. If you do not set it and the
            tasks have data sets, each row is played `samples` times. With more episodes than that, the rows are played
            again as further samples.
        samples: How often each scenario is played.
        seed: The first seed. Each task's seeds count up from it.
        max_steps: An episode that has not ended after this many steps is forfeited.
        model: The model. The `llm` policy requires it, and the other policies do not accept it.
        datasets: The size and the digest of each task's data set. `evaluate` fills this in.

    Example:
        ```python
        model = ModelSettings(name="my-model", base_url="http://127.0.0.1:8080/v1")
        settings = Settings(env="cloudarena", tasks=["triage"], policy="llm", model=model, episodes=100)
        ```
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
        """Complete the settings with the data sets of a hosted environment. `evaluate` does this for you.

        Args:
            env: The environment's description.

        Returns:
            A copy with `datasets` filled in, and with `episodes` covering every row if it was not set.

        Raises:
            EvaluationError: A task is unknown or has no rows in the split, or `episodes` is not a multiple of
                `samples`.
        """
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
            most = max(each.rows for each in datasets.values())  # A task without a data set gets this many too.
            return planned.model_copy(update={"episodes": sum(planned._sizes(most)) * self.samples})
        if self.episodes % self.samples:
            raise EvaluationError(self._uneven())
        return planned

    def _sizes(self, endless: int = _SEEDS) -> list[int]:
        """Return the number of scenarios in each task. A task without a data set counts as `endless`."""
        names = self.tasks or [*self.datasets] or [""]
        return [self.datasets[name].rows if name in self.datasets else endless for name in names]

    def slot(self, index: int) -> Slot:
        """Return the plan for one episode. It does not depend on `episodes`, so a run can be extended.

        Args:
            index: The episode's position in the run, from 0.

        Returns:
            The episode's index, task and seed.
        """
        tasks: list[str | None] = [*self.tasks] or [None]
        sizes = self._sizes()
        position, turn = nth_scenario(sizes, index // self.samples % sum(sizes))
        seed = self.seed + turn
        return Slot(index, tasks[position], seed if sizes[position] == _SEEDS else seed % sizes[position])

    def samples_of_each(self) -> int:
        """Return how often each scenario is played. This exceeds `samples` if the run repeats its rows."""
        return self.samples * max(self.episodes // self.samples // sum(self._sizes()), 1)

    def last_seed(self) -> int:
        """Return the seed of the run's last episode."""
        return self.slot(self.episodes - 1).seed

    def identity(self) -> dict[str, Any]:
        """Return the settings that must not change when a run is resumed. `datasets` is checked separately."""
        fields = self.model_dump(mode="json", exclude={"episodes", "model", "datasets"})
        model = self.model.model_dump(mode="json", exclude={"base_url", "retries", "timeout"}) if self.model else {}
        return fields | {f"model.{name}": value for name, value in model.items()}
