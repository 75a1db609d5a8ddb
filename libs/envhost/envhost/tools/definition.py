"""The `@tool` decorator, and the code that derives a tool from a method's signature and docstring."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints, overload

from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from envhost import wire
from envhost.environment import Model
from envhost.tools.listing import MCP_TOOLS, NAME
from envhost.tools.schemas import Schema, resolve_ref, with_definitions

MethodT = TypeVar("MethodT", bound=Callable[..., Any])
CONTEXT = "ctx"
"""The name of the parameter that receives the `ToolContext`. It is not part of the tool's schema."""
_MARK = "_envhost_receives_replies"
_MAX_PROBLEMS = 10


class ToolError(Exception):
    """Raise this in a tool to reject the call.

    The call still counts as a step. The agent reads the exception's message, the reward is 0, and the state is
    unchanged.

    Example:
        ```python
        if order_id not in ctx.state.orders:
            raise ToolError(f"There is no order {order_id}.")
        ```
    """


@overload
def tool(method: MethodT, /) -> MethodT: ...
@overload
def tool(*, reply: bool = False) -> Callable[[MethodT], MethodT]: ...
def tool(method: Any = None, /, *, reply: bool = False) -> Any:
    """Turn a method of a `ToolEnvironment` into a tool. Use it as `@tool` or as `@tool(reply=True)`.

    The method can be sync or async. Its docstring is the tool's description. Its parameters are the tool's parameters,
    and each needs a type annotation. Describe a parameter in the docstring, in Google, NumPy or Sphinx style, or with
    `Annotated[int, "How many."]`. A parameter named `ctx` receives the `ToolContext`, and is hidden from the model.

    The method returns the result that the agent sees, which can be text, JSON data or a Pydantic model.

    Args:
        method: The method to decorate.
        reply: Whether the tool also receives any reply of the model's that calls no tool. The method must then have
            exactly one required parameter, of type `str`. Only one tool of an environment can set this.

    Returns:
        The same method, which your own code can still call directly.

    Raises:
        TypeError: If the decorated object is not a plain function.

    Example:
        ```python
        @tool
        def price(self, ctx: ToolContext[Shop, State], item: Annotated[str, "The item's name."]) -> int:
            '''Look up an item's price, in dollars.'''
            return ctx.scenario.prices[item]
        ```
    """

    def mark(method: MethodT) -> MethodT:
        if not inspect.isfunction(method):
            raise TypeError(f"@tool goes directly on a method, and takes no argument but reply=True; got {method!r}")
        setattr(method, _MARK, reply)
        return method

    return mark if method is None else mark(method)


@dataclass(frozen=True)
class ToolMethod:
    """A method that is a tool. `arguments` has one field per parameter, with the parameter's name as its alias."""

    name: str
    description: str
    arguments: type[BaseModel]
    takes_context: bool
    receives_replies: bool

    def read(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the method's keyword arguments, or raise a `ToolError` that tells the model what is wrong."""
        fields = {field.alias or "": name for name, field in self.arguments.model_fields.items()}
        takes = f"It takes {', '.join(fields) or 'no arguments'}."
        problems = [f"{name[:100]}: there is no such parameter" for name in given if name not in fields]
        try:
            parsed = self.arguments.model_validate_json(wire.encode({k: v for k, v in given.items() if k in fields}))
        except ValidationError as error:
            found = error.errors(include_url=False, include_input=False)
            problems += [f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}" for each in found]
        if problems:
            raise ToolError(f"{self.name} was not called: {'; '.join(problems[:_MAX_PROBLEMS])}. {takes}")
        return {alias: getattr(parsed, name) for alias, name in fields.items()}


def is_tool(member: object) -> bool:
    return isinstance(getattr(getattr(member, "__func__", member), _MARK, None), bool)


def define(name: str, method: Callable[..., Any]) -> ToolMethod:
    """Build the definition of a `@tool` method. Raises `TypeError` if a model could not call it."""
    # Imported here so that an image without this package can still serve environments that have no tools.
    import docstring_parser

    if not inspect.isfunction(method):
        raise TypeError(f"the tool {name} must be an ordinary method, not a {type(method).__name__}")
    if not NAME.fullmatch(name) or name in MCP_TOOLS:
        raise TypeError(f"a tool cannot be called {name}; use up to 64 ASCII characters, and none of {MCP_TOOLS}")
    docstring = docstring_parser.parse(inspect.getdoc(method) or "")
    description = (docstring.description or "").strip()
    if not description:
        raise TypeError(f"the tool {name} needs a docstring, which tells the model what the tool does")
    described = {each.arg_name: " ".join((each.description or "").split()) for each in docstring.params}
    parameters = dict(list(inspect.signature(method).parameters.items())[1:])
    takes_context = parameters.pop(CONTEXT, None) is not None
    try:
        # The fields get generated names, because a Pydantic model cannot have a field called `json` or `_id`.
        fields: dict[str, Any] = {
            f"field_{index}": _field(method, each, described.get(each.name))
            for index, each in enumerate(parameters.values())
        }
        arguments = create_model(name, __base__=Model, **fields)
        required = [each for each in arguments.model_fields.values() if each.is_required()]
        arguments.model_json_schema()
    except (TypeError, NameError, PydanticUserError) as error:
        raise TypeError(f"the tool {name}: {str(error).splitlines()[0].partition('. Set ')[0]}") from error
    if getattr(method, _MARK) and [each.annotation for each in required] != [str]:
        raise TypeError(f"the tool {name} receives replies, so it must have one required parameter, a str")
    return ToolMethod(name, description, arguments, takes_context, getattr(method, _MARK))


def _field(method: Callable[..., Any], parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"a model passes every argument by name, so {parameter} cannot be a parameter")
    if parameter.annotation is parameter.empty:
        raise TypeError(f"its parameter {parameter.name} needs a type, or the name {CONTEXT} to get the ToolContext")
    hint = _resolved(parameter.annotation, method)
    kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if getattr(kind, "__name__", None) in ("ToolContext", "Context"):
        raise TypeError(f"its parameter {parameter.name} must be called {CONTEXT} to get the ToolContext")
    notes = [Field(description=each) if isinstance(each, str) else each for each in notes]
    from_docstring = [Field(description=description)] if description else []
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[(kind, *from_docstring, *notes, Field(alias=parameter.name))], default


def _resolved(annotation: Any, method: Callable[..., Any]) -> Any:
    """Resolve one annotation. Those of `ctx` and the result are never resolved, so they may use type-only imports."""
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    return get_type_hints(holder, inspect.unwrap(method).__globals__, {}, include_extras=True)["value"]


class _WithoutTitles(GenerateJsonSchema):
    """Omits the titles of fields, which only repeat their names and waste a model's tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def parameters_of(method: ToolMethod) -> Schema:
    """The JSON Schema of a tool's arguments."""
    schema = method.arguments.model_json_schema(schema_generator=_WithoutTitles)
    return with_definitions({key: value for key, value in schema.items() if key != "title"}, schema)


def call_schema(methods: list[ToolMethod]) -> Schema:
    """Return the JSON Schema of a valid call to any of these tools."""
    modes: Any = [(each.arguments, "validation") for each in methods]
    references, shared = models_json_schema(modes, schema_generator=_WithoutTitles)
    calls = []
    for method in methods:
        arguments = resolve_ref(references[method.arguments, "validation"], shared)
        fields = {"tool": {"const": method.name}, "arguments": {k: v for k, v in arguments.items() if k != "title"}}
        calls.append({"description": method.description, **_object(fields)})
    fields = {
        "tool": {"type": "string", "enum": [each.name for each in methods], "description": "The tool to call."},
        "arguments": {"type": "object", "description": "Its arguments, by name."},
    }
    return with_definitions(_object(fields) | {"oneOf": calls}, shared)


def _object(fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
