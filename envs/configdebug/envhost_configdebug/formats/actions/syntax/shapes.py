"""A table of the workflow syntax: the values allowed under each key, and the contexts available there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True, eq=False)
class Shape:
    """The forms that a value may take.

    A value may be a `scalar`, a list of `items`, a mapping with fixed `keys`, or a mapping from any name to `values`. A
    non-text scalar may also be a single expression. `contexts` applies to all nested values too.

    GitHub accepts more than actionlint does: `newer_keys`, `newer_choices`, and a single expression in place of a
    `computable` collection. Error messages copy actionlint's, so they do not list these.
    """

    scalar: Literal["", "string", "condition", "bool", "number", "object", "array", "any"] = ""
    choices: tuple[str, ...] = ()
    items: "Shape | None" = None
    keys: Mapping[str, "Shape"] = field(default_factory=dict)
    values: "Shape | None" = None
    required: tuple[str, ...] = ()
    may_be_empty: bool = False
    contexts: frozenset[str] | None = None
    newer_keys: Mapping[str, "Shape"] = field(default_factory=dict)
    newer_choices: tuple[str, ...] = ()
    computable: bool = False

    def under(self, key: str) -> "Shape | None":
        return self.keys.get(key) or self.newer_keys.get(key) or self.values

    def within(self, contexts: str) -> "Shape":
        return replace(self, contexts=frozenset(contexts.split()))


def _section(keys: Mapping[str, Shape], *required: str, **more: Any) -> Shape:
    return Shape(keys=keys, required=required, **more)


def _choice(choices: str, newer: str = "") -> Shape:
    return Shape("string", tuple(choices.split()), newer_choices=tuple(newer.split()))


def _one_or_more(item: Shape) -> Shape:
    return replace(item, items=item)


_IN_WORKFLOW = "github inputs vars"
_IN_JOB = f"{_IN_WORKFLOW} needs strategy matrix"
_ON_RUNNER = f"{_IN_JOB} env job runner"
_IN_STEP = f"{_ON_RUNNER} steps secrets hashfiles"
_STATUS = "always cancelled failure success"

_STRING, _TEXT = Shape("string"), Shape("string", may_be_empty=True)
_BOOL, _NUMBER, _CONDITION = Shape("bool"), Shape("number"), Shape("condition")
_STRINGS = _one_or_more(_STRING)
_ENV = Shape("object", values=_TEXT)
ANYTHING = Shape("any", may_be_empty=True)

_CHANGES = "created deleted edited"
_TRIAGE = "assigned closed demilestoned edited labeled locked milestoned opened reopened unassigned unlabeled unlocked"
_PULL_REQUEST = f"""{_TRIAGE} auto_merge_disabled auto_merge_enabled converted_to_draft dequeued enqueued
    ready_for_review review_request_removed review_requested synchronize"""
_ACTIVITY = {
    **dict.fromkeys(["create", "delete", "deployment", "deployment_status", "fork", "gollum", "page_build"], ""),
    **dict.fromkeys(["public", "push", "status"], ""),
    **dict.fromkeys(["branch_protection_rule", "discussion_comment", "issue_comment", "label"], _CHANGES),
    "check_run": "completed created requested_action rerequested",
    "check_suite": "completed",
    "discussion": f"""{_CHANGES} answered category_changed labeled locked pinned transferred unanswered unlabeled
        unlocked unpinned""",
    "issues": f"{_TRIAGE} deleted pinned transferred typed unpinned untyped",
    "merge_group": "checks_requested",
    "milestone": f"{_CHANGES} closed opened",
    "pull_request": _PULL_REQUEST,
    "pull_request_review": "dismissed edited submitted",
    "pull_request_review_comment": _CHANGES,
    "pull_request_target": _PULL_REQUEST,
    "registry_package": "published updated",
    "release": f"{_CHANGES} prereleased published released unpublished",
    "watch": "started",
    "workflow_run": "completed in_progress requested",
}
_NEWER_ACTIVITY = {"issues": "field_added field_removed", "pull_request": "stacked", "pull_request_target": "stacked"}
FILTERS = {
    "push": ("branches", "tags", "paths"),
    "pull_request": ("branches", "paths"),
    "pull_request_target": ("branches", "paths"),
    "merge_group": ("branches",),
    "workflow_run": ("branches",),
}


def _webhook(name: str) -> Shape:
    keys = {key + suffix: _STRINGS for key in FILTERS.get(name, ()) for suffix in ("", "-ignore")}
    keys |= {"types": _one_or_more(_choice(_ACTIVITY[name], _NEWER_ACTIVITY.get(name, "")))} if _ACTIVITY[name] else {}
    if name == "workflow_run":
        return _section(keys | {"workflows": _STRINGS}, "workflows")
    return _section(keys, may_be_empty=True)


def _declarations(keys: Mapping[str, Shape], *required: str) -> Shape:
    each = _section({"description": _TEXT, **keys}, *required, may_be_empty=not required)
    return Shape(values=each, may_be_empty=True)


_DISPATCH_INPUT = {
    "required": _BOOL,
    "default": _TEXT,
    "type": _choice("string number boolean choice environment"),
    "options": Shape(items=_STRING),
}
_CALL_INPUT = {"required": _BOOL, "default": _TEXT.within(_IN_WORKFLOW), "type": _choice("string number boolean")}
_CALL = {
    "inputs": _declarations(_CALL_INPUT, "type"),
    "secrets": _declarations({"required": _BOOL}),
    "outputs": _declarations({"value": _STRING.within(f"{_IN_WORKFLOW} jobs")}, "value"),
}
EVENTS = {
    **{name: _webhook(name) for name in _ACTIVITY},
    "schedule": Shape(items=_section({"cron": _STRING, "timezone": _STRING}, "cron")),
    "workflow_dispatch": _section({"inputs": _declarations(_DISPATCH_INPUT)}, may_be_empty=True),
    "workflow_call": _section(_CALL, may_be_empty=True),
    "repository_dispatch": _section({"types": _STRINGS}, may_be_empty=True),
    "image_version": _section(
        dict.fromkeys(["names", "versions"], Shape(items=_STRING)),
        may_be_empty=True,
        newer_keys={"types": _one_or_more(_choice("created ready deleted"))},
    ),
}
_BARE_EVENT = _choice(" ".join(name for name, shape in EVENTS.items() if shape.may_be_empty))

_SCOPES = """actions artifact-metadata attestations checks contents deployments discussions issues packages pages
    pull-requests repository-projects security-events statuses"""
_LEVELS = dict.fromkeys(_SCOPES.split(), _choice("read write none"))
_LEVELS |= {"id-token": _choice("write none"), "models": _choice("read none")}
_NEWER_LEVELS = dict.fromkeys(["code-quality", "drives"], _choice("read write none"))
_NEWER_LEVELS |= {"copilot-requests": _choice("write none"), "vulnerability-alerts": _choice("read none")}
_PERMISSIONS = replace(_choice("read-all write-all"), keys=_LEVELS, newer_keys=_NEWER_LEVELS, may_be_empty=True).within(
    ""
)
_QUEUE = replace(_choice("single max"), computable=True)
_CONCURRENCY = _section(
    {"group": _STRING, "cancel-in-progress": _BOOL}, "group", scalar="string", newer_keys={"queue": _QUEUE}
)
_RUN_DEFAULTS = _section({"shell": _STRING, "working-directory": _STRING})
_DEFAULTS = _section({"run": _RUN_DEFAULTS}, "run")
_LOGIN = _section({"username": _STRING, "password": _STRING}, "username", "password", scalar="object")
_CONTAINER = _section(
    {
        "image": _STRING,
        "credentials": _LOGIN.within(f"{_IN_JOB} env secrets"),
        "env": _ENV.within(f"{_ON_RUNNER} secrets"),
        "ports": Shape(items=_STRING, may_be_empty=True, computable=True),
        "volumes": Shape(items=_STRING, may_be_empty=True, computable=True),
        "options": _TEXT,
    },
    "image",
    scalar="string",
)
_SERVICE = replace(_CONTAINER, newer_keys={"entrypoint": _TEXT, "command": _TEXT})
_COMBINATIONS = Shape("array", items=Shape("object", values=ANYTHING))
_MATRIX = Shape(
    "object", keys={"include": _COMBINATIONS, "exclude": _COMBINATIONS}, values=Shape("array", items=ANYTHING)
)
_STEP = _section(
    {
        "id": _STRING.within(""),
        "if": _CONDITION.within(f"{_ON_RUNNER} steps hashfiles {_STATUS}"),
        "name": _TEXT,
        "uses": _STRING.within(""),
        "with": Shape(values=_TEXT, computable=True),
        "run": _STRING,
        "shell": _STRING.within(""),
        "working-directory": _STRING,
        "env": _ENV,
        "continue-on-error": _BOOL,
        "timeout-minutes": _NUMBER,
    },
    newer_keys={"background": _BOOL, "wait": _STRINGS, "wait-all": replace(_TEXT, scalar="any"), "cancel": _STRING},
)
_STEP_OR_GROUP = replace(_STEP, newer_keys={**_STEP.newer_keys, "parallel": Shape(items=_STEP)})
CONTROL_STEPS = ("wait", "wait-all", "cancel", "parallel")
"""A step with one of these keys runs neither a script nor an action."""
_JOB = _section(
    {
        "name": _TEXT,
        "needs": _STRINGS.within(""),
        "if": _CONDITION.within(f"{_IN_WORKFLOW} needs {_STATUS}"),
        "runs-on": replace(_STRINGS, keys={"group": _STRING, "labels": _STRINGS}),
        "permissions": _PERMISSIONS,
        "environment": _section(
            {"name": _STRING, "url": _STRING.within(f"{_ON_RUNNER} steps"), "deployment": _BOOL},
            "name",
            scalar="string",
        ),
        "concurrency": _CONCURRENCY,
        "outputs": Shape(values=_TEXT).within(f"{_ON_RUNNER} steps secrets"),
        "env": _ENV.within(f"{_IN_JOB} secrets"),
        "defaults": _section({"run": replace(_RUN_DEFAULTS, computable=True)}, "run").within(f"{_IN_JOB} env"),
        "strategy": _section({"matrix": _MATRIX, "fail-fast": _BOOL, "max-parallel": _NUMBER}, computable=True).within(
            f"{_IN_WORKFLOW} needs"
        ),
        "timeout-minutes": _NUMBER,
        "continue-on-error": _BOOL,
        "container": _CONTAINER,
        "services": Shape("object", values=_SERVICE),
        "snapshot": _section(
            {"image-name": _STRING, "version": _STRING, "if": _CONDITION}, "image-name", scalar="string"
        ),
        "steps": Shape(items=_STEP_OR_GROUP).within(_IN_STEP),
        "uses": _STRING.within(""),
        "with": Shape(values=_TEXT),
        "secrets": replace(_choice("inherit"), values=_TEXT).within(f"{_IN_JOB} secrets"),
    },
    newer_keys={"cancel-timeout-minutes": _NUMBER},
)
WORKFLOW = _section(
    {
        "name": _TEXT,
        "run-name": _STRING.within(_IN_WORKFLOW),
        "on": replace(_one_or_more(_BARE_EVENT), keys=EVENTS),
        "permissions": _PERMISSIONS,
        "env": _ENV.within(f"{_IN_WORKFLOW} secrets"),
        "defaults": _DEFAULTS,
        "concurrency": _CONCURRENCY.within(_IN_WORKFLOW),
        "jobs": Shape(values=_JOB).within(_IN_JOB),
    },
    "on",
    "jobs",
    newer_keys={"description": _TEXT},
)
