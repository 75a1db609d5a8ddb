"""Type-checks expressions: the contexts, properties and functions that exist, and the operations on them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from envhost_configdebug.formats.actions.syntax.expression import Expr, ExpressionError


class UnknownName(ExpressionError):
    """A context, property or function that is not among the `known`."""

    def __init__(self, message: str, name: str, known: Iterable[str]) -> None:
        super().__init__(message)
        self.name, self.known = name, tuple(islice(known, 100))


@dataclass(frozen=True, eq=False)
class Type:
    """An expression's type.

    `rest` is the type of an array's items, or of an object's unlisted properties if any are allowed.
    """

    kind: str
    properties: Mapping[str, "Type"] = field(default_factory=dict)
    rest: "Type | None" = None
    filtered: bool = False  # an array made by `.*`, whose properties are those of its items


ANY, BOOL, NUMBER, STRING = (Type(kind) for kind in ("any", "bool", "number", "string"))
OPEN = Type("object", rest=ANY)
STRINGS = Type("object", rest=STRING)
STATUS_FUNCTIONS = frozenset({"always", "cancelled", "failure", "success"})


def closed(strings: Iterable[str] = (), **others: Type) -> Type:
    return Type("object", dict.fromkeys(strings, STRING) | others)


_GITHUB_STRINGS = """action action_path action_ref action_repository action_status actor actor_id api_url base_ref env
    event_name event_path graphql_url head_ref job output path ref ref_name ref_type repository repository_id
    repository_owner repository_owner_id repository_visibility repositoryurl run_attempt run_id run_number secret_source
    server_url sha state step_summary token triggering_actor workflow workflow_ref workflow_sha workspace"""
CONTEXTS: Mapping[str, Type] = {
    "github": closed(
        _GITHUB_STRINGS.split(), event=OPEN, ref_protected=BOOL, retention_days=NUMBER, artifact_cache_size_limit=NUMBER
    ),
    "runner": closed(["arch", "debug", "environment", "name", "os", "temp", "tool_cache"]),
    "job": closed(
        ["status"],
        check_run_id=NUMBER,
        container=closed(["id", "network"]),
        services=Type("object", rest=closed(["id", "network"], ports=STRINGS)),
    ),
    "strategy": Type("object", {"fail-fast": BOOL, "job-index": NUMBER, "job-total": NUMBER}, ANY),
    **dict.fromkeys(["env", "secrets", "vars"], STRINGS),
    **dict.fromkeys(["inputs", "jobs", "matrix", "needs", "steps"], closed()),
}
NEWER_IN_JOB = ("workflow_file_path", "workflow_ref", "workflow_repository", "workflow_sha")
"""Properties of `job` that actionlint does not know."""
# Each function's result, its least and greatest number of arguments, and the arguments that must be text.
_FUNCTIONS: dict[str, tuple[Type, int, int, slice]] = {
    "contains": (BOOL, 2, 2, slice(0)),
    "startswith": (BOOL, 2, 2, slice(2)),
    "endswith": (BOOL, 2, 2, slice(2)),
    "format": (STRING, 2, 255, slice(1)),
    "join": (STRING, 1, 2, slice(1, 2)),
    "tojson": (STRING, 1, 1, slice(0)),
    "fromjson": (ANY, 1, 1, slice(1)),
    "hashfiles": (STRING, 1, 255, slice(255)),
    "case": (ANY, 3, 255, slice(0)),
    **dict.fromkeys(STATUS_FUNCTIONS, (BOOL, 0, 0, slice(0))),
}
_UNTRUSTED = re.compile(
    r"""github\.(head_ref|event\.(
        (issue|pull_request|discussion)\.(title|body) | (comment|review|review_comment)\.body | pages\.\*\.page_name
      | (commits\.\*|head_commit)\.(message|author\.(email|name))
      | pull_request\.head\.(ref|label|repo\.default_branch)))""",
    re.VERBOSE,
)


def listing(names: Iterable[str]) -> str:
    """Formats up to 50 names for a message."""
    some = sorted(islice(names, 51))
    return ", ".join(f'"{name}"' for name in some[:50]) + (", ..." if len(some) > 50 else "")


@dataclass(frozen=True)
class Checker:
    """Type-checks the expressions at one position, where only the contexts and special functions in `allowed` exist."""

    contexts: Mapping[str, Type]
    allowed: frozenset[str]

    def type_of(self, node: Expr) -> Type:
        args = [self.type_of(arg) for arg in node.args]
        match node.op:
            case "null" | "bool" | "number" | "string":
                return Type(node.op)
            case "context":
                return self._context(node.text)
            case "property":
                if node.args[0] == Expr("context", "vars") and re.search("^github_|-", node.text):
                    raise ExpressionError(f'configuration variable name "{node.text}" has "-" or the GITHUB_ prefix')
                return _property(args[0], node.text)
            case "index":
                return _index(args[0], args[1], node.args[1])
            case "each":
                return _each(args[0])
            case "call":
                return self._call(node, args)
            case "&&" | "||":
                return self._outcome(node, args)
            case "!":
                return BOOL
        return _compare(node.op, args[0], args[1])

    def _outcome(self, node: Expr, args: list[Type]) -> Type:
        """Returns the type of `&&` or `||`. Workflows use `a && b || c` as a conditional, whose value is b or c."""
        kinds = {args[-1].kind}
        for operand, its_type in zip(node.args[:-1], args, strict=False):
            if its_type.kind != args[-1].kind and operand.op in ("&&", "||"):
                return ANY
            kinds.add(its_type.kind)
        if kinds & {"object", "array"}:
            return ANY
        return args[-1] if len(kinds) == 1 else STRING if "string" in kinds and not kinds & {"any", "null"} else ANY

    def _context(self, name: str) -> Type:
        if name not in CONTEXTS:
            raise UnknownName(f'undefined variable "{name}". available ones are {listing(CONTEXTS)}', name, CONTEXTS)
        if name not in self.allowed:
            available = listing(self.allowed.intersection(CONTEXTS)) or "none"
            raise ExpressionError(f'context "{name}" is not allowed here. available contexts are {available}')
        return self.contexts[name]

    def _call(self, node: Expr, args: list[Type]) -> Type:
        name = node.text
        if name not in _FUNCTIONS:
            raise UnknownName(
                f'undefined function "{name}". available ones are {listing(_FUNCTIONS)}', name, _FUNCTIONS
            )
        if (name in STATUS_FUNCTIONS or name == "hashfiles") and name not in self.allowed:
            raise ExpressionError(f'calling function "{name}" is not allowed here')
        result, least, most, texts = _FUNCTIONS[name]
        if not least <= len(args) <= most or (name == "case" and len(args) % 2 == 0):
            raise ExpressionError(f'number of arguments is wrong. function "{name}" does not take {len(args)}')
        if name == "contains" and args[0].kind not in ("array", "any"):
            texts = slice(2)
        for arg in args[texts]:
            if arg.kind not in ("any", "string", "number"):
                raise ExpressionError(f'argument of function "{name}" is {arg.kind}, and cannot be assigned to string')
        if name == "join" and args[0].kind not in ("any", "array"):
            raise ExpressionError(f'1st argument of function "join" is {args[0].kind}, and must be an array')
        if name == "format" and node.args[0].op == "string":
            _check_format(node.args[0].text, len(args) - 1)
        if name == "fromjson" and node.args[0].op == "string":
            return _json_type(node.args[0].text)
        return result


def _property(owner: Type, name: str) -> Type:
    if owner.kind == "any":
        return ANY
    if owner.filtered and owner.rest:
        return Type("array", rest=_property(owner.rest, name), filtered=True)
    if owner.kind != "object":
        raise ExpressionError(f'receiver of object dereference "{name}" must be type of object but got "{owner.kind}"')
    found = STRING if owner is CONTEXTS["job"] and name in NEWER_IN_JOB else owner.properties.get(name, owner.rest)
    if found is None:
        message = f'property "{name}" is not defined in object type {{{listing(owner.properties)}}}'
        raise UnknownName(message, name, owner.properties)
    return found


def _index(owner: Type, key: Type, key_node: Expr) -> Type:
    if owner.kind == "any":
        return ANY
    wanted = {"array": "number", "object": "string"}.get(owner.kind)
    if wanted is None:
        raise ExpressionError(f'index access operand must be type of object or array but got "{owner.kind}"')
    if key.kind not in ("any", wanted):
        raise ExpressionError(f'index access of {owner.kind} must be type of {wanted} but got "{key.kind}"')
    return _property(owner, key_node.text.lower()) if key_node.op == "string" else owner.rest or ANY


def _each(owner: Type) -> Type:
    if owner.kind not in ("any", "array", "object"):
        raise ExpressionError(f'receiver of object filtering `.*` must be array or object but got "{owner.kind}"')
    return Type("array", rest=owner.rest or ANY, filtered=True)


def _compare(op: str, left: Type, right: Type) -> Type:
    kinds = {left.kind, right.kind} - {"any"}
    if op in ("==", "!="):
        fits = "null" in kinds or len(kinds) < 2 or not kinds & {"object", "array"}
    else:
        fits = kinds <= {"number", "string"}
    if not fits:
        raise ExpressionError(f'"{left.kind}" value cannot be compared to "{right.kind}" value with "{op}" operator')
    return BOOL


def _check_format(text: str, count: int) -> None:
    used = {int(number) for number in re.findall(r"{{|}}|{([0-9]{1,9})}", text) if number}
    for number in sorted(used ^ set(range(count))):
        problem = f"contains placeholder {{{number}}}" if number in used else f"lacks placeholder {{{number}}}"
        raise ExpressionError(f"format string {problem}, and {count} arguments are given to format")


def _json_type(text: str) -> Type:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ExpressionError(f"broken JSON string is passed to fromJSON(): {error}") from None
    if isinstance(value, dict):
        return Type("object", {name.lower(): ANY for name in value})
    return Type("array", rest=ANY) if isinstance(value, list) else ANY


def untrusted_inputs(node: Expr) -> Iterator[str]:
    """Yields the values in an expression that an outsider controls, and that must not be interpolated into a script."""
    if node.op == "call" and node.text in ("contains", "startswith", "endswith"):
        return
    if node.op == "property" and _UNTRUSTED.fullmatch(path := re.sub(r"\[[^\[\]]*]", ".*", str(node))):
        yield path
    for arg in node.args:
        yield from untrusted_inputs(arg)
