"""The options, action and observation of the reasoning-gym environment."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from envhost import Model
from envhost_reasoning_gym.generators.audit import SERVED
from envhost_reasoning_gym.generators.settings import options_of


class Options(Model):
    """The settings of the task's generator. Each task lists its own, under `options`."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _refuse_unknown(self) -> Self:
        for name in self.model_extra or ():
            if not any(name in options_of(task).model_fields for task in SERVED):
                raise ValueError(f"no task has the option {name[:100]!r}; GET /v1/envs lists each task's options")
        return self


class Action(Model):
    answer: str = Field(
        description="Put your final answer in <answer> tags.",
        coerce_numbers_to_str=True,
        json_schema_extra={"contentMediaType": "text/plain"},
    )


class Observation(Model):
    task: str
    question: str
