"""Parses, serializes and describes an environment's actions, whose type is one model or a union of models."""

import functools
import itertools
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError

from envhost.attributes import declared
from envhost.generics import is_class
from envhost.tools import listing, schemas

if TYPE_CHECKING:
    from envhost.environment import AnyEnvironment


class Actions:
    """Use this in place of `env.action_type`'s own methods, which a union does not have.

    Example:
        actions = Actions(env)
        action = actions.validate({"kind": "move", "to": 3})
        assert actions.validate_json(json.dumps(actions.dump(action))) == action
    """

    def __init__(self, env: "AnyEnvironment") -> None:
        self._env = env
        self.models = models_in(env.action_type)
        self._adapter: TypeAdapter[Any] = TypeAdapter(env.action_type)
        self.validate_json: Callable[[bytes | str], Any] = self._adapter.validator.validate_json
        """Parse an action from JSON text. Raises `ValidationError` if it is invalid."""

    def validate(self, action: BaseModel | Mapping[str, Any]) -> Any:
        """Return an action, given either a model or a mapping of its fields. Raises `ValidationError`."""
        return self._adapter.validate_python(action)

    def dump(self, action: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
        """Validate an action and return it as JSON data."""
        return dict(self.validate(action).model_dump(mode="json", by_alias=True))

    def problems(self, error: ValidationError) -> list[str]:
        """Return one message for each validation error, in the form `action.FIELD: message`.

        For a union with no discriminator, Pydantic reports errors for every member. This method omits the errors of
        members whose tag does not match the action.
        """
        found = error.errors(include_url=False, include_input=False)
        if len(self.models) > 1 and "anyOf" in self.schema:
            tag = schemas.tag_of(schemas.members(self.schema), self.schema)
            others = {each["loc"][0] for each in found if each["loc"][1:] == (tag,)}
            found = [each for each in found if not others.intersection(each["loc"][:1])] or found
        return [f"{'.'.join(map(str, ('action', *each['loc'])))}: {each['msg']}" for each in found]

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of an action."""
        if own := getattr(self._env, "_call_schema", None):
            # A ToolEnvironment builds its own schema, with one branch for each tool.
            return dict(own())
        return self._adapter.json_schema() | ({"type": "object"} if len(self.models) > 1 else {})

    def tools(self) -> dict[str, Any]:
        """Return the fields of the environment's `Description` that list its tools."""
        if own := getattr(self._env, "_published_tools", None):
            return dict(own())
        derive = listing.tools_of_union if len(self.models) > 1 else listing.tools_of_model
        tools = {tool.name: tool for tool in derive(self.schema)}
        for name, (description, fields) in declared(self._env, "tool_help").items():
            if name not in tools:
                raise TypeError(f"tool_help lists the unknown tool {name!r}; the tools are {', '.join(tools)}")
            if unknown := set(fields) - tools[name].parameters["properties"].keys():
                raise TypeError(f"tool_help lists the field {min(unknown)!r} for {name}, which has no such field")
            tools[name] = listing.with_help(tools[name], description, fields)
        return listing.description_fields(tools.values())

    def require_distinct(self) -> None:
        """Raise `TypeError` if the same JSON matches two members of a union, because the wrong one could be played."""
        if "anyOf" not in self.schema:
            return
        for pair in itertools.combinations(schemas.members(self.schema), 2):
            required = {name for each in pair for name in each.get("required", ())}
            fits_both = all(required <= each.get("properties", {}).keys() for each in pair)
            if fits_both and schemas.tag_of(list(pair), self.schema) is None:
                first, second = (each.get("title", "") for each in pair)
                raise TypeError(
                    f"the actions {first} and {second} cannot be told apart by their fields; give each a tag, "
                    f'such as `kind: Literal["{first.lower()}"] = "{first.lower()}"`'
                )


def models_in(kind: Any) -> list[type[BaseModel]]:
    """Return the models that make up an action type. Raises `TypeError` if the type contains anything else."""
    if type(kind).__name__ == "TypeAliasType":  # An alias created by the statement `type Action = ...`.
        return models_in(kind.__value__)
    if get_origin(kind) is Annotated:
        return models_in(get_args(kind)[0])
    if get_origin(kind) in (Union, types.UnionType):
        return [model for member in get_args(kind) for model in models_in(member)]
    if not is_model(kind) or issubclass(kind, RootModel):
        raise TypeError(
            f"an action must be a subclass of envhost.Model with fields, or a union of them, not {name_of(kind)}"
        )
    return [kind]


def is_model(kind: Any) -> bool:
    return is_class(kind) and issubclass(kind, BaseModel)


def name_of(kind: Any) -> str:
    """Format a type for an error message."""
    if is_model(kind) and issubclass(kind, RootModel):
        return f"the RootModel {kind.__name__}"
    return kind.__name__ if is_class(kind) else repr(kind)
