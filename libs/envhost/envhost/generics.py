"""Infers an environment's state, action and observation types from its generic base classes, at any depth."""

import functools
import operator
import types
from typing import Annotated, Any, TypeGuard, TypeVar, Union, get_args, get_origin

TYPE_NAMES = ("state_type", "action_type", "observation_type")


def bind_types(cls: type) -> None:
    """Set a new subclass's type attributes from its type arguments, except for those that the class body sets."""
    own = set(vars(cls))
    for base in vars(cls).get("__orig_bases__", ()):
        origin = get_origin(base)
        given = dict(zip(getattr(origin, "__parameters__", ()), get_args(base), strict=False))
        for name in TYPE_NAMES:
            inherited = getattr(origin, name, None) or _declared(origin, name)
            if name not in own and variables_in(inherited):
                setattr(cls, name, _substituted(inherited, given))


def _declared(origin: Any, name: str) -> Any:
    """Return `T` from the annotation `name: type[T]`. The root class annotates these attributes without values."""
    return next(iter(get_args(getattr(origin, "__annotations__", {}).get(name))), None)


def variables_in(kind: Any) -> list[TypeVar]:
    """Return the unbound type variables in a type."""
    if isinstance(kind, TypeVar):
        return [kind]
    parts = _model_parameters(kind) or get_args(kind)
    return [variable for part in parts for variable in variables_in(part)]


def _model_parameters(kind: Any) -> tuple[TypeVar, ...]:
    """Return the unbound parameters of a generic Pydantic model.

    Such a model is a class even when it is partly bound, so `typing.get_args` does not find them.
    """
    return tuple(vars(kind).get("__pydantic_generic_metadata__", {}).get("parameters", ())) if is_class(kind) else ()


def is_class(kind: Any) -> TypeGuard[type]:
    """Return whether `kind` is a plain class, as opposed to an alias such as `list[int]`."""
    return isinstance(kind, type) and get_origin(kind) is None


def _substituted(kind: Any, given: dict[TypeVar, Any]) -> Any:
    if isinstance(kind, TypeVar):
        return given.get(kind, kind)
    if parameters := _model_parameters(kind):
        return kind[tuple(given.get(each, each) for each in parameters)]
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return Annotated[(_substituted(parts[0], given), *parts[1:])]
    if origin in (Union, types.UnionType):
        return functools.reduce(operator.or_, (_substituted(part, given) for part in parts))
    return kind
