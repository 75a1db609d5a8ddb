"""Formats schema findings as check-jsonschema does, with a path and no line number."""

import re

from envhost_configdebug.common.base import Finding
from envhost_configdebug.documents.schemas.json_schema import JsonSchema, Violation
from envhost_configdebug.documents.syntax.nodes import dotted


def as_check_jsonschema(finding: Finding, file_name: str, schema: JsonSchema) -> str:
    """Returns the message, or "" if the finding does not come from the schema."""
    if not isinstance(finding.data, Violation):
        return ""
    route, node, _, expected = finding.data
    message = finding.message.removeprefix(f"{dotted(route) or 'the top level'}: ")
    if finding.code == "unknown-key":
        route, message = route[:-1], f"Additional properties are not allowed ({route[-1]!r} was unexpected)"
    elif finding.code == "required":
        needs = (pair for part in schema.at(route) for pair in part.get("dependentRequired", {}).items())
        if cause := next((key for key, needed in needs if expected in needed and node[key]), None):
            message = f"{expected!r} is a dependency of {cause!r}"
    elif finding.code == "type":
        message = f"{node.value!r} is not of type {', '.join(map(repr, expected))}"
    elif finding.code == "enum":
        message = f"{node.value!r} is not one of {expected!r}"
    elif finding.code == "repeated":
        message = f"{node.value!r} has non-unique elements"
    elif "valid under more than one" in message:
        branches = [branch for part in schema.at(route) for branch in part.get("oneOf", ())]
        message = f"{node.value!r} is valid under each of {', '.join(map(repr, reversed(branches)))}"
    path = re.sub(r"\.([^.\[]*-[^.\[]*)", r"['\1']", dotted(("$", *route)))
    return f"Schema validation errors were encountered.\n  {file_name}::{path}: {message}"
