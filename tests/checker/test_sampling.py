import datetime
import enum
import random
from typing import Literal

from pydantic import Field

from envhost import Model
from envhost.checker.sampling import Sampler, words_in


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Everything(Model):
    colour: Colour
    kind: Literal["only"]
    share: float = Field(gt=0, lt=1)
    count: int = Field(gt=3, le=5)
    debt: int = Field(le=-100)
    code: str = Field(min_length=2, max_length=3)
    pair: tuple[int, bool]
    tags: list[str] = Field(min_length=1, max_length=2)
    day: datetime.date
    volume: str = Field(pattern=r"^vol-\d+$")
    sizes: dict[str, int] = {}
    target: str | None = None
    children: list["Everything"] = []


def test_every_draw_fits_the_schema_and_they_cover_it():
    sampler = Sampler(Everything.model_json_schema(), random.Random(0))
    drawn = [Everything.model_validate(sampler.draw(["vol-1234"])) for _ in range(100)]
    assert {each.colour for each in drawn} == set(Colour)
    assert {each.count for each in drawn} == {4, 5}
    assert {None, "vol-1234"} <= {each.target for each in drawn}
    assert any(each.sizes for each in drawn)
    assert any(each.children for each in drawn)


def test_words_are_found_at_any_depth():
    assert words_in({"a": "x", "b": [{"c": "y"}, 3, None]}) == ["x", "y"]
