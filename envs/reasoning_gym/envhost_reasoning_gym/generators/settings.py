"""Exposes a generator's settings as options. Free text is never exposed, because it can reach a path or `eval`."""

import dataclasses
import enum
import functools
import typing
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, create_model
from reasoning_gym.factory import DATASETS

from envhost import InvalidOptions, Model

MAX_ITEMS = 100

Settings = tuple[tuple[str, Any], ...]


@functools.cache
def options_of(task: str) -> type[Model]:
    """The model of one task's options."""
    config = DATASETS[task][1]
    defaults = {name: tuple(each) if isinstance(each, list) else each for name, each in vars(config()).items()}
    hints = typing.get_type_hints(config)
    names = [each.name for each in dataclasses.fields(config) if each.name not in ("seed", "size")]
    kinds = {name: _option_type(hints[name], defaults[name]) for name in names}
    fields: dict[str, Any] = {name: (kind, defaults[name]) for name, kind in kinds.items() if kind}
    return create_model(task, __base__=Model, **fields)


def settings_from(task: str, options: dict[str, Any]) -> Settings:
    """Validate options, and return the settings that they change in a hashable form. Raises `InvalidOptions`."""
    model = options_of(task)
    try:
        parsed = model.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        listed = f"{task} has no such option; it has {', '.join(model.model_fields) or 'none'}"
        message = listed if first["type"] == "extra_forbidden" else first["msg"]
        raise InvalidOptions(".".join(map(str, first["loc"])), message) from None
    return tuple((name, value) for name, value in parsed if name in options)


def _option_type(hint: Any, default: Any) -> Any:
    if hint in (int, float, bool) or typing.get_origin(hint) is Literal or isinstance(default, enum.Enum):
        return float if isinstance(default, float) else hint
    if isinstance(default, tuple) and isinstance(default[0], int | float | str | enum.Enum):
        item = type(default[0])
        choices = Literal[tuple(default)] if item is str else item if issubclass(item, enum.Enum) else float
        return Annotated[tuple[choices, ...], Field(min_length=1, max_length=MAX_ITEMS)]  # type: ignore[valid-type]
    return None
