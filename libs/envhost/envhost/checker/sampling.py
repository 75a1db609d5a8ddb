"""Generates random values that match a JSON Schema from Pydantic. Custom validators are ignored."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

DEEPEST = 4
"""Beyond this depth only required values are generated, so that sampling a recursive schema terminates."""
_FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:00:00Z",
    "time": "12:00:00",
    "duration": "PT1H",
    "email": "ada@example.com",
    "uri": "https://example.invalid/",
    **dict.fromkeys(("uuid", "uuid4"), "3f2b8a54-1c6d-4e7a-9b10-5d8c7e6f4a21"),
}


class Sampler:
    """Generates values for `schema`. An unconstrained string is chosen from `words`, such as ids in an observation.

    With `extremes`, a third of the numbers are either a bound or the allowed value nearest to 0.
    """

    def __init__(self, schema: Mapping[str, Any], rng: random.Random, *, extremes: bool = False) -> None:
        self._extremes = extremes
        self._schema = schema
        self._rng = rng

    def draw(self, words: Sequence[str] = ()) -> Any:
        return self._value(self._schema, [*words, "", "x"], 0)

    def _value(self, schema: Any, words: Sequence[str], depth: int) -> Any:
        rng = self._rng
        if not isinstance(schema, Mapping) or depth > 8 * DEEPEST:
            return None
        if "$ref" in schema:
            return self._value(self._schema.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), words, depth + 1)
        if "const" in schema:
            return schema["const"]
        if values := schema.get("enum") or schema.get("examples"):
            return rng.choice(values)
        if forms := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return self._value(rng.choice(forms), words, depth)
        kind = schema.get("type", "string")
        match rng.choice(kind) if isinstance(kind, list) else kind:
            case "object" if "properties" not in schema and isinstance(schema.get("additionalProperties"), Mapping):
                keys = rng.sample(words, min(len(words), rng.randint(0, 2 * (depth < DEEPEST))))
                return {key: self._value(schema["additionalProperties"], words, depth + 1) for key in keys}
            case "object":
                required = schema.get("required", ())
                return {
                    name: self._value(field, words, depth + 1)
                    for name, field in schema.get("properties", {}).items()
                    if name in required or (depth < DEEPEST and rng.random() < 0.5)
                }
            case "array":
                least = schema.get("minItems", 0)
                size = rng.randint(least, min(schema.get("maxItems", math.inf), least + 3 * (depth < DEEPEST)))
                items = schema.get("prefixItems") or [schema.get("items", {})] * size
                return [self._value(item, words, depth + 1) for item in items]
            case "string" if schema.get("format") in _FORMATS:
                return _FORMATS[schema["format"]]
            case "string":
                words = _matching(schema.get("pattern", ""), words) or words
                return rng.choice(words).ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
            case "integer" | "number" if self._extremes and rng.random() < 1 / 3:
                low, high = _bounds(schema, int(kind == "integer"))
                return rng.choice([low, high, min(max(low, 0), high)])
            case "integer":
                low, high = _bounds(schema, 1)
                return rng.randint(math.ceil(low), math.floor(high))
            case "number":
                return rng.uniform(*_bounds(schema, 0))
            case "boolean":
                return rng.random() < 0.5
        return None


def _matching(pattern: str, words: Sequence[str]) -> list[str]:
    try:
        return [word for word in words if re.search(pattern, word)] if pattern else []
    except re.error:  # Pydantic uses Rust's regular expressions, some of which Python cannot compile.
        return []


def _bounds(schema: Mapping[str, Any], gap: int) -> tuple[float, float]:
    low = schema["exclusiveMinimum"] + gap if "exclusiveMinimum" in schema else schema.get("minimum")
    high = schema["exclusiveMaximum"] - gap if "exclusiveMaximum" in schema else schema.get("maximum")
    if low is None:
        low = -10 if high is None else high - 20
    return low, low + 20 if high is None else high


def words_in(data: Any, *, keys: bool = False) -> list[str]:
    """Return every string value in JSON data. With `keys`, include the keys of objects too."""
    if isinstance(data, str):
        return [data]
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    own = list(data) if keys and isinstance(data, dict) else []
    return own + [word for child in children for word in words_in(child, keys=keys)]
