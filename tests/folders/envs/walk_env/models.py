from typing import Literal

from openenv.core.env_server import Action, Observation
from pydantic import Field


class WalkAction(Action):
    move: Literal["left", "right"] = Field(description="Left lowers the position by one, and right raises it.")


class WalkObservation(Observation):
    position: int
    goal: int
