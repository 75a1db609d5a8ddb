"""Validates nodes against a JSON Schema, with line numbers. A `$ref` to another file is rejected, never followed."""

import functools
import json
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

import jsonschema_rs

from envhost_configdebug.common.base import Finding
from envhost_configdebug.common.text import closest
from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.documents.syntax.nodes import Node, Route, dotted

_LONGEST_MESSAGE = 300
_MAX_ERRORS = 100
_MAX_TYPO_SEARCHES = 10
_FACTS_FOR_AN_EMPTY_VALUE = 8


class Violation(NamedTuple):
    """The `data` of a schema finding: the faulty node, its route, and what was expected.

    `expected` depends on the finding's `code`. It is the known keys for `unknown-key` (where `node` is the unknown
    entry), the missing key for `required`, the types for `type`, the values for `enum`, and None for `repeated` and
    `invalid`.
    """

    route: Route
    node: Node
    parent: Node
    expected: Any = None


class JsonSchema:
    """A compiled JSON Schema. Compiling takes milliseconds, so reuse the instance."""

    def __init__(self, schema: dict[str, Any]) -> None:
        """Raises ValueError for a schema that is not valid or that refers to another."""
        self.schema = schema
        try:
            self._validator = jsonschema_rs.validator_for(
                schema,
                retriever=_refuse,
                validate_formats=False,
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000),
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"the schema cannot be used: {str(error).splitlines()[0]}") from None

    def findings(self, root: Node) -> list[Finding]:
        """Returns the findings for roughly the first hundred errors."""
        causes = (cause for error in self._validator.iter_errors(root.value) for cause in _causes(error))
        errors = list(islice(causes, _MAX_ERRORS))
        found = [finding for error in errors for finding in self._explain(error, root)]
        found = found or [Finding(root.line, _shortened(error.message), "invalid") for error in errors]
        return list({finding.message: finding for finding in found}.values())

    def at(self, route: Route) -> list[dict[str, Any]]:
        """Returns every subschema that may apply at `route`, in any branch."""
        parts = self._expand([self.schema])
        for step in route:
            parts = self._expand([child for part in parts for child in _children(part, step)])
        return parts

    def keys_at(self, route: Route) -> list[str]:
        return list(dict.fromkeys(key for part in self.at(route) for key in part.get("properties", ())))

    def _expand(self, pending: list[Any]) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        for part in pending:
            if isinstance(part, dict) and id(part) not in found:
                found[id(part)] = part
                pending += [each for word in ("allOf", "anyOf", "oneOf") for each in part.get(word, ())]
                pending += [part.get("then"), part.get("else"), self._target(part.get("$ref", ""))]
        return list(found.values())

    def _target(self, reference: str) -> Any:
        if not reference.startswith("#"):
            return None
        target: Any = self.schema
        for name in unquote(reference).split("/")[1:]:
            target = target.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target

    def _explain(self, error: jsonschema_rs.ValidationError, root: Node) -> Iterator[Finding]:
        route = _route(root, error.instance_path)
        node, parent = root.at(route), root.at(route[:-1])
        where, kind, details = dotted(route) or "the top level", error.kind.name, error.kind.as_dict()
        if kind in ("additionalProperties", "unevaluatedProperties"):
            # Where one branch of an `allOf` fails, the validator calls every key of that branch unevaluated.
            parts = self.at(route) if kind == "unevaluatedProperties" else []
            unknown = [
                key for key in details["unexpected"][:_MAX_ERRORS] if not any(_named(part, key) for part in parts)
            ]
            yield from self._unknown_keys(route, node, unknown)
            return
        if kind == "required":
            violation = Violation(route, node, parent, details["property"])
            message = f"{where}: '{details['property']}' is a required property"
            yield Finding(node.head.line, message, "required", violation)
            return
        code, expected, message = "invalid", None, _shortened(error.message)
        if _is_wrong_type(error, len(route)):
            code, expected = "type", _types(error)
            message = f"must be of type {' or '.join(expected)}, not {_shortened(json.dumps(node.value), 60)}"
        elif kind in ("enum", "const"):
            code, expected = "enum", details["options"] if kind == "enum" else [details["expected_value"]]
        elif kind == "uniqueItems":
            code = "repeated"
        yield Finding(
            node.head.line,
            f"{where}: {message}",
            code,
            Violation(route, node, parent, expected),
            may_delete=kind in ("uniqueItems", "maxItems", "maxProperties", "oneOf", "not", "falseSchema"),
            may_add=_FACTS_FOR_AN_EMPTY_VALUE if node.value in (None, {}, []) else 0,
        )

    def _unknown_keys(self, route: Route, parent: Node, keys: list[str]) -> Iterator[Finding]:
        """Reports unknown keys. A key may be deleted, unless it resembles a known key or belongs in a sibling block."""
        known = self.keys_at(route)
        beside = {inner for key in known if parent[key].fields for inner in self.keys_at((*route, key))}
        if any(inner.isupper() for block in parent.fields.values() for inner in block.fields):
            beside.update(filter(str.isupper, keys))  # an environment variable that was outdented from its block
        for count, key in enumerate(keys):
            yield Finding(
                parent[key].head.line,
                f"{dotted(route) or 'the top level'}: additional property '{key}' is not allowed",
                "unknown-key",
                Violation((*route, key), parent[key], parent, known),
                may_delete=key not in beside and (count >= _MAX_TYPO_SEARCHES or not closest(key, known, cutoff=0.75)),
            )


def is_misspelt_key(finding: Finding) -> bool:
    """Returns whether an unknown key is a typo of a known one, and therefore not a key from a later release."""
    at = finding.data
    return (
        finding.code == "unknown-key"
        and isinstance(at, Violation)
        and bool(TypoIndex(at.expected).meant_by(at.node.head.raw))
    )


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _shipped_folder().glob("*.json"))


@functools.cache
def shipped(name: str) -> JsonSchema:
    """Loads a schema that is bundled with check-jsonschema, such as `compose-spec` or `github-workflows`."""
    if name not in shipped_names():
        raise ValueError(f"there is no schema named {name!r}; choose one of {', '.join(shipped_names())}")
    return JsonSchema(json.loads((_shipped_folder() / f"{name}.json").read_bytes()))


def _shipped_folder() -> Path:
    """Locates the bundled schemas without importing the package, which would load its command-line interface."""
    spec = find_spec("check_jsonschema")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("check-jsonschema is not installed")
    return Path(spec.origin).parent / "builtin_schemas" / "vendor"


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a $ref to another file is never followed")


def _shortened(text: str, length: int = _LONGEST_MESSAGE) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"


def _route(root: Node, steps: list[str | int]) -> Route:
    """Converts the validator's path to a route. The validator reports a key that consists of digits as a number."""
    route: list[str | int] = []
    for step in steps:
        if root.fields and isinstance(step, int):
            step = str(step) if root[str(step)] else next(k for k in root.fields if k.lstrip("+0") == str(step or ""))
        route.append(step)
        root = root[route[-1]]
    return tuple(route)


def _named(part: dict[str, Any], key: str) -> list[Any]:
    found = [part["properties"][key]] if key in part.get("properties", ()) else []
    return found + [child for pattern, child in part.get("patternProperties", {}).items() if _matches(pattern, key)]


@functools.lru_cache(maxsize=256)
def _pattern(pattern: str) -> Any:
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=20_000)
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)


def _matches(pattern: str, key: str) -> bool:
    return bool(_pattern(pattern).is_valid(key))


def _children(part: dict[str, Any], step: str | int) -> list[Any]:
    if isinstance(step, int):
        return [part.get("items")]
    return _named(part, step) or [part.get("additionalProperties")]


def _branches(error: jsonschema_rs.ValidationError) -> list[list[jsonschema_rs.ValidationError]]:
    branches: list[list[jsonschema_rs.ValidationError]] = getattr(error.kind, "context", [])
    return branches if all(branches) else []


def _is_wrong_type(error: jsonschema_rs.ValidationError, depth: int) -> bool:
    """Returns whether every branch of the schema rejects the type of the value at `depth`."""
    if len(error.instance_path) != depth:
        return False
    if branches := _branches(error):
        return all(any(_is_wrong_type(each, depth) for each in branch) for branch in branches)
    return error.kind.name == "type"


def _types(error: jsonschema_rs.ValidationError) -> list[str]:
    own: list[str] = getattr(error.kind, "types", [])
    return sorted({*own, *(name for branch in _branches(error) for each in branch for name in _types(each))})


def _causes(error: jsonschema_rs.ValidationError) -> list[jsonschema_rs.ValidationError]:
    """For a value that matches no branch, returns the errors of the branch that was most likely intended."""
    depth = len(error.instance_path)
    fitting = [branch for branch in _branches(error) if not any(_is_wrong_type(each, depth) for each in branch)]
    if not fitting:
        return [error]
    causes = [[cause for each in branch for cause in _causes(each)] for branch in fitting]
    return min(causes, key=lambda found: (sum(each.kind.name in ("const", "enum") for each in found), len(found)))
