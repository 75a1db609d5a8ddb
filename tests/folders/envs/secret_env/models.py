from openenv.core.env_server import Action, Observation
from pydantic import Field


class SecretAction(Action):
    guess: int = Field(description="Your guess, or -7 to peek at the secret.")


class SecretObservation(Observation):
    message: str
