"""Writes a system's settings as YAML. Settings that several sections share go under anchors."""

import re
from typing import Any

from envhost_configdebug.documents.expert.format import ANCHORS
from envhost_configdebug.documents.expert.plan import SystemPlan
from envhost_configdebug.documents.syntax import writer


def write_file(plan: SystemPlan) -> str:
    anchors: dict[str, dict[str, Any]] = {}
    for name, section, keys in plan.shared:
        anchors[name] = {key: section.data.pop(key) for key in keys}
        own = dict(section.data)
        section.data.clear()
        section.data.update({"<<": f"*{name}", **own})
    plan.root.schema["properties"][ANCHORS] = {"description": "Holds anchors, and is not read"}
    style = writer.Style(indent=2, indent_lists=plan.pick(True, True, False), spaced=1)
    head = re.sub(r"(?m)^  ([\w-]+):$", r"  \1: &\1", writer.dump({ANCHORS: _with_flow_lists(anchors)}, style))
    return head + "\n" + re.sub(r'"<<": "(.*)"', r"<<: \1", writer.dump(_with_flow_lists(plan.root.data), style))


def write_value(value: Any) -> str:
    return writer.dump(_with_flow_lists(value)).strip()


def _with_flow_lists(value: Any) -> Any:
    """Returns the value with each list of scalars on one line."""
    if isinstance(value, dict):
        return {key: _with_flow_lists(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_with_flow_lists, value)] if any(isinstance(each, dict) for each in value) else writer.Flow(value)
    return value
