"""Reads the class attributes and methods that the contract has gained since its first release.

An environment of that release may use such a name for something of its own, and must keep working. So a value that is
not of the contract's kind is passed over with a warning, and is not refused.
"""

import functools
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, StrictStr, TypeAdapter, ValidationError

from envhost.description import LONGEST_DEADLINE_S
from envhost.environment import AnyEnvironment, BaseEnvironment

log = logging.getLogger(__name__)

_KINDS: dict[str, tuple[Any, str]] = {
    "earlier_versions": (list[StrictStr], 'a list of texts, such as ["1"]'),
    "left_out_tasks": (Mapping[StrictStr, StrictStr], "a reason for each task"),
    "step_deadline_s": (
        Annotated[float, Field(strict=True, gt=0, le=LONGEST_DEADLINE_S)] | None,
        f"a number above 0 and at most {LONGEST_DEADLINE_S:,g}",
    ),
    "tool_help": (Mapping[str, tuple[str, Sequence[str]]], "a description and a list of fields for each tool"),
}


def declared(env: AnyEnvironment, name: str) -> Any:
    """What the environment's class declares under one of these names, or else the default."""
    kind, wanted = _KINDS[name]
    try:
        return TypeAdapter(kind).validate_python(getattr(type(env), name))
    except ValidationError:
        log.warning("%s's %s has no effect on envhost, because it is not %s", env.name, name, wanted)
        return getattr(BaseEnvironment, name)


def contract_method(env: AnyEnvironment, name: str) -> Callable[..., Any]:
    """The environment's method of that name, or else the default."""
    return getattr(env, name) if overrides(env, name) else functools.partial(getattr(BaseEnvironment, name), env)


def overrides(env: AnyEnvironment, name: str) -> bool:
    """Whether the environment's class has a method of its own under one of the contract's later names.

    One that cannot take the contract's arguments is an older helper that only shares the name.
    """
    method, default = getattr(type(env), name), getattr(BaseEnvironment, name)
    if method is default:
        return False
    try:
        inspect.signature(getattr(env, name)).bind(*list(inspect.signature(default).parameters)[1:])
    except TypeError:
        return False
    return True
