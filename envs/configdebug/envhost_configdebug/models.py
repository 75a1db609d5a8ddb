"""The options, action, observation and state of ConfigDebug."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, ValidationInfo, field_validator

from envhost import Model
from envhost_configdebug.common.base import Difficulty, Schema
from envhost_configdebug.formats import all_formats

ATTEMPTS = 5

FileType = Annotated[str, Field(json_schema_extra={"enum": [*all_formats()]})]
FileText = Annotated[str, Field(json_schema_extra={"contentMediaType": "text/plain"})]
TaskStatus = Literal["solved", "failed", "open", "waiting"]


class Options(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    difficulty: Difficulty | None = Field(
        None, description="How many faults a file gets: one, two, four or, for expert, six. Each task has a default."
    )
    file_type: FileType | None = Field(
        None, description="Repair one file of this format. A file of your own needs this or a task."
    )
    config: FileText | None = Field(None, description="A valid file of your own, to inject faults into.")
    broken_config: FileText | None = Field(None, description="A broken file of your own, to be repaired.")
    context: dict[str, str] | None = Field(
        None,
        description="The texts of the files that belong with your own, by name, such as a Compose file's base.",
        examples=[{"compose.yaml": "services:\n  db:\n    image: postgres:16\n"}],
    )
    tolerate: bool = Field(
        False, description="Accept a file of your own that works although it has findings, such as comments in JSON."
    )
    file_schema: Schema = Field(
        None,
        alias="schema",
        description="For your JSON or YAML file: a JSON Schema, or the name of a well-known one, such as dependabot.",
        examples=[{"type": "object", "properties": {"port": {"type": "integer"}}}],
    )

    @field_validator("context")
    @classmethod
    def _needs_own_file(cls, context: dict[str, str] | None, info: ValidationInfo) -> dict[str, str] | None:
        if context and info.data.get("config") is None and info.data.get("broken_config") is None:
            raise ValueError("a context needs a file of your own, as config or broken_config")
        return context


class Action(Model):
    fixed_config: str = Field(description="The whole file, with every fault repaired and nothing else changed.")


class Observation(Model):
    task_id: str
    task_description: str = Field(description="What the file is for, and any value that cannot be read from it.")
    difficulty: Difficulty
    file_type: str
    broken_config: str = Field(description="The file to repair. It stays the same for every attempt.")
    error_message: str = Field(description="What is wrong with the file or, after an attempt, with that attempt.")
    num_bugs: int
    bugs_found_so_far: int = Field(description="The faults repaired by this task's best attempt.")
    previous_reward: float
    attempts_left: int | None = Field(None, description="At this file. Versions before 3 did not record it.")
    task_status: dict[str, TaskStatus] = Field(
        {}, description="How each of the episode's tasks stands. Versions before 3 did not record it."
    )


class Best(Model):
    """A task's best attempt, and its place among the episode's actions."""

    grade: float = 0.0
    repaired: int = 0
    action: int | None = None


class State(Model):
    """`best` has an entry for each task begun, the current one last. No `feedback` means no attempt at it yet."""

    best: tuple[Best, ...] = (Best(),)
    steps: int = 0
    attempts: int = 0
    feedback: str | None = None
    done: bool = False


class Progress(Model):
    """A task is completed if its file was repaired. `progress_ratio` counts the failed ones too."""

    current_task_id: str
    current_difficulty: Difficulty
    current_error_message: str
    bugs_found_so_far: int
    total_reward: float
    progress_ratio: float
    tasks_completed: list[str]
    tasks_failed: list[str]
    tasks_remaining: list[str]
    attempts_left: int
    is_done: bool
