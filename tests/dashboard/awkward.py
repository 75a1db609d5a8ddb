"""An environment whose names would break a careless example, and whose action needs a value of every kind."""

from typing import Literal

from pydantic import Field

from envhost import Dataset, Environment, Model, Outcome, Task

AWKWARD = "tests.dashboard.awkward:Awkward"
TEXT = """it's "$(touch struck)" `touch struck` \\n !! <b>é</b>"""


class Place(Model):
    at: tuple[int, bool]
    note: None


class Action(Model):
    mark: Literal[TEXT] = Field(description=TEXT)
    count: int = Field(gt=4, multiple_of=2)
    share: float = Field(gt=0, lt=0.5)
    places: list[Place] = Field(min_length=1)
    colour: str = Field(pattern="^#", examples=["#fff"])
    remark: str
    optional: int = 3


class Options(Model):
    level: int = Field(ge=3, description="How hard it is.")


class Observation(Model):
    word: str


class Awkward(Environment[str, Model, Action, Observation]):
    name = "awkward"
    version = "2"
    earlier_versions = ("1",)
    description = instructions = TEXT
    options_type = Options
    tasks = (
        Task("plain", "Plain", "easy"),
        Task(TEXT, "Held out", "hard", dataset=Dataset({"test": [{"word": "one"}, {"word": "two"}]})),
    )
    left_out_tasks = {"huge": "It does not fit."}

    def scenario(self, setup):
        return setup.row["word"] if setup.row else "plain"

    def reset(self, scenario):
        return Model(), Observation(word=scenario)

    def step(self, scenario, state, action):
        return state, Outcome(Observation(word=scenario), 0.75, done=True, score=0.75, success=True)
