"""Reads the optional attributes and methods that were added to the environment contract after its first release.

An older environment may already use one of these names for its own purposes, and it must keep working. A value of the
wrong type is therefore ignored with a warning instead of being rejected.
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
    "earlier_versions": (list[StrictStr], 'a list of strings, such as ["1"]'),
    "left_out_tasks": (Mapping[StrictStr, StrictStr], "a reason for each task"),
    "step_deadline_s": (
        Annotated[float, Field(strict=True, gt=0, le=LONGEST_DEADLINE_S)] | None,
        f"a number above 0 and at most {LONGEST_DEADLINE_S:,g}",
    ),
    "tool_help": (Mapping[str, tuple[str, Sequence[str]]], "a description and a list of fields for each tool"),
}


def declared(env: AnyEnvironment, name: str) -> Any:
    """Return the class attribute `name` if it has the expected type, and otherwise its default."""
    kind, wanted = _KINDS[name]
    try:
        return TypeAdapter(kind).validate_python(getattr(type(env), name))
    except ValidationError:
        log.warning("%s's %s has no effect on envhost, because it is not %s", env.name, name, wanted)
        return getattr(BaseEnvironment, name)


def contract_method(env: AnyEnvironment, name: str) -> Callable[..., Any]:
    """Return the environment's override of the method `name`, or the default implementation if it has none."""
    return getattr(env, name) if overrides(env, name) else functools.partial(getattr(BaseEnvironment, name), env)


def overrides(env: AnyEnvironment, name: str) -> bool:
    """Return whether the environment's class overrides the optional method `name`.

    A method whose signature does not accept the contract's arguments is an unrelated helper, and does not count.
    """
    method, default = getattr(type(env), name), getattr(BaseEnvironment, name)
    if method is default:
        return False
    try:
        inspect.signature(getattr(env, name)).bind(*list(inspect.signature(default).parameters)[1:])
    except TypeError:
        return False
    return True
