from openenv.core.env_server import Action, Observation
from pydantic import Field


class TallyAction(Action):
    say: str = Field(description="The number that was asked for.")


class TallyObservation(Observation):
    asked: int
    right: int
