"""Writes a task's description, and parses it again for the oracle, which may use only the observation."""

import json
import re
from typing import Any

from envhost_configdebug.common.base import AnyFormat, Hints, Schema
from envhost_configdebug.common.expert import ExpertFormat

_HINTS = "In the repaired file:"
_REQUIREMENTS = "It must meet these requirements:"
_TOLERATED = "These findings are no faults here, so leave their causes as they are: "
_DECLARED = "It is used together with other files, which stay as they are and declare these names: "
_INSIDE = "It is a snippet, which another file includes in this block: "
_SUSPICIOUS = "Its tool may accept it as it is, but it does not work, so a warning counts as a fault."
_SCHEMA = "It must fit this JSON Schema: "


def describe(format: AnyFormat, purpose: str, hints: Hints, schema: Schema) -> str:
    lines = [" ".join(filter(None, (f"Repair this {format.title}.", purpose, "Change nothing else.")))]
    if isinstance(format, ExpertFormat) and format.requirements:
        lines += [_REQUIREMENTS, *(f"* {subject}: `{value}`" for subject, value in format.requirements.items())]
    if hints:
        lines += [_HINTS, *hint_lines(hints)]
    if format.enclosing_block:
        lines.append(_INSIDE + json.dumps(format.enclosing_block))
    if format.declared:
        lines.append(_DECLARED + json.dumps(format.declared))
    if format.suspicious:
        lines.append(_SUSPICIOUS)
    if format.tolerated:
        lines.append(_TOLERATED + json.dumps(sorted(format.tolerated)))
    if schema is not None:
        lines.append(_SCHEMA + json.dumps(schema, separators=(",", ":")))
    return "\n".join(lines)


def as_described(format: AnyFormat, description: str) -> AnyFormat:
    """Returns a copy of the format with the settings that `describe` wrote into the description."""
    configured = format.with_schema(schema_in(description)).with_tolerated(_setting(description, _TOLERATED, []))
    configured = configured.inside(_setting(description, _INSIDE, "")).beside(_setting(description, _DECLARED, {}), {})
    return configured.with_suspicions(_SUSPICIOUS in description.split("\n"))


def hint_lines(hints: Hints) -> list[str]:
    return [f"- {subject} is `{value}`" for subject, value in sorted(hints.items())]


def hints_in(description: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^- (.+?) is `(.*)`$", description))


def requirements_in(description: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^\* (.+?): `(.*)`$", description))


def _setting(description: str, lead: str, default: object) -> Any:
    """Returns the JSON value on the line that starts with `lead`."""
    found = re.search(f"(?m)^{re.escape(lead)}(.*)", description)
    return json.loads(found[1]) if found else default


def without_schema(description: str) -> str:
    return description.rpartition(f"\n{_SCHEMA}")[0] or description


def schema_in(description: str) -> Schema:
    _, found, source = description.rpartition(f"\n{_SCHEMA}")
    schema: Schema = json.loads(source) if found else None
    return schema
