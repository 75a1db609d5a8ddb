"""Checks what an environment declares and displays for models, learners, the dashboard and OpenEnv's tools."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from envhost.attributes import declared, overrides
from envhost.checker.difference import brief
from envhost.checker.errors import CheckFailed, NotApplicable
from envhost.checker.outcomes import is_number
from envhost.checker.subject import Subject
from envhost.checker.toolbox import UNKNOWN_FIELD
from envhost.checker.watchdog import begin
from envhost.discovery import MANIFEST, LoadError, manifest_of, module_folder, resolve
from envhost.tools.listing import NO_DESCRIPTION, tools_of_union
from envhost.views import Widget

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


def ready_for_a_model(subject: Subject) -> str:
    """Check that the environment has instructions, text observations, and a description of each field or tool."""
    env = subject.env
    ids = [task.id for task in env.tasks]
    if not NAME.fullmatch(env.name):
        raise CheckFailed(f"the name {env.name!r} is part of URLs; use letters, digits, - and _")
    if len(set(ids)) < len(ids):
        raise CheckFailed(f"two tasks share an id: {', '.join(ids)}")
    for attribute in ("description", "instructions"):
        if not getattr(env, attribute).strip():
            raise CheckFailed(f"`{attribute}` is empty")
    remark = _check_descriptions(subject)
    longest, dropped = 0, None
    for trial, step in subject.shown("text()"):
        text = env.text(trial.observations[step])
        if not isinstance(text, str):
            raise CheckFailed(f"{trial.where(step)}: text() returned {brief(text)}")
        if step and overrides(env, "text_since"):
            begin(where := f"{trial.where(step)}: text_since()")
            news = env.text_since(trial.observations[step - 1], trial.observations[step])
            if not isinstance(news, str) or (text.strip() and not news.strip()):
                raise CheckFailed(
                    f"{where} returned {brief(news)}; every step needs a reply, even if nothing has changed"
                )
        longest = max(longest, len(text.strip()))
        if not dropped and any(trial.observations[step].model_dump().values()):
            dropped = f"{trial.where(step)}: text() returned {text!r} for {brief(trial.observations[step])}"
    if dropped and not longest:
        raise CheckFailed(f"{dropped}, and it returned empty text for every other observation too")
    return f"the longest observation is {longest:,} characters{remark}"


def _check_descriptions(subject: Subject) -> str:
    """Require a description of each action field or tool.

    A tool's description may explain its parameters, so parameters without one are only listed in the returned remark.
    """
    try:
        toolbox = subject.toolbox
    except TypeError as error:
        raise CheckFailed(str(error)) from error
    if not toolbox:
        schema = subject.actions.schema
        if names := [name for model in (schema, *schema.get("$defs", {}).values()) for name in _undescribed(model)]:
            raise CheckFailed(f"the action field {names[0]} has no description; add Field(description=...)")
        return ""
    for tool in tools_of_union(subject.actions.schema) if len(subject.actions.models) > 1 else ():
        is_described = tool.description != NO_DESCRIPTION.format(tool.name)
        if not is_described and tool.name not in declared(subject.env, "tool_help"):
            raise CheckFailed(f"the tool {tool.name} has no description; give the class of that action a docstring")
    names = [f"{tool}.{name}" for tool, schema in toolbox.parameters.items() for name in _undescribed(schema)]
    return f"; these parameters have no description: {', '.join(names)}" if names else ""


def _undescribed(model: dict[str, Any]) -> list[str]:
    return [name for name, field in model.get("properties", {}).items() if not field.get("description")]


def malformed_refused(subject: Subject) -> str:
    """Check that an action or an option with an unknown field is rejected instead of ignored."""
    env = subject.env
    taken = {type(action): action for trial in subject.sample() for action in trial.actions}
    valid_data = {kind: subject.actions.dump(taken[kind]) if kind in taken else {} for kind in subject.actions.models}
    for kind, valid in [*valid_data.items(), (env.options_type, subject.options)]:
        if _refusal(kind.model_validate, {**valid, UNKNOWN_FIELD: 1}) is None:
            raise CheckFailed(f"{kind.__name__} accepts a field called {UNKNOWN_FIELD}; derive it from envhost.Model")
    return ""


def learner_forms(subject: Subject) -> str:
    """Check the `choices`, `features` and `view` of the environment.

    Each choice must be a valid action, `features` must return `feature_size` numbers from -1 to 1, and `view` must
    return widgets.
    """
    env = subject.env
    for name, choice in env.choices.items():
        if refusal := _refusal(subject.actions.validate, choice):
            raise CheckFailed(f"the choice {name} is not an action: {refusal}")
    widgets = TypeAdapter(list[Widget])
    for trial, step in subject.shown("features() or view()"):
        features = list(env.features(trial.observations[step]))
        if len(features) != env.feature_size:
            raise CheckFailed(f"{trial.where(step)}: {len(features)} features, and feature_size is {env.feature_size}")
        for index, value in enumerate(features):
            if not -1 <= value <= 1:
                raise CheckFailed(f"{trial.where(step)}: feature {index} is {value!r}, not from -1 to 1")
        try:
            widgets.validate_python(list(env.view(trial.observations[step])))
        except ValidationError as error:
            raise CheckFailed(f"{trial.where(step)}: view() must return widgets from envhost.views: {error}") from error
    return f"{len(env.choices)} choices, {env.feature_size} features"


def task_graders(subject: Subject) -> str:
    """Check that each task's grader takes no arguments and returns a float within `score_range`."""
    graders = {task.id: task.grader for task in subject.env.tasks if task.grader and task.id in subject.tasks}
    if not graders:
        raise NotApplicable("no task has a grader")
    low, high = subject.env.score_range
    for task, grader in graders.items():
        begin(f"{task}: its grader")
        grade = grader()
        if not (isinstance(grade, float) and low <= grade <= high):
            raise CheckFailed(f"{task}: its grader returned {grade!r}, not a float from {low:g} to {high:g}")
    return f"{len(graders)} graders"


def manifest(subject: Subject) -> str:
    """Check that the name, version, reward range, tasks and graders in `openenv.yaml` match the class."""
    env = subject.env
    found = manifest_of(env)
    if not found:
        raise NotApplicable(f"there is no {module_folder(env) / MANIFEST}")
    for key, true in [("name", env.name), ("version", env.version)]:
        if str(found.get(key, true if key == "version" else None)) != true:
            raise CheckFailed(f"{MANIFEST} has the {key} {found.get(key)!r}, and the class has {true!r}")
    reward = (found.get("validation") or {}).get("reward")
    if not isinstance(reward, dict):
        raise CheckFailed(f"{MANIFEST} has no validation.reward, which `openenv validate` needs")
    declared = reward.get("range", [0, 1])
    if not (isinstance(declared, list) and all(map(is_number, declared)) and declared == list(env.reward_range)):
        raise CheckFailed(f"{MANIFEST} has the reward range {declared}, and reward_range is {list(env.reward_range)}")
    listed = {entry.get("id"): entry.get("grader") for entry in found.get("tasks") or () if isinstance(entry, dict)}
    if listed and set(listed) != {task.id for task in env.tasks}:
        raise CheckFailed(f"{MANIFEST} lists the tasks {list(listed)}, and the class has {[t.id for t in env.tasks]}")
    for task in env.tasks:
        path = listed.get(task.id)
        try:
            if (resolve(path) if path else None) != task.grader:
                raise CheckFailed(f"{MANIFEST} names the grader {path} for {task.id}, which is not that task's grader")
        except LoadError as error:
            raise CheckFailed(f"{MANIFEST}, task {task.id}: {error}") from error
    return ""


def _refusal(validate: Callable[[Any], object], data: Any) -> ValidationError | None:
    try:
        validate(dict(data))
    except ValidationError as error:
        return error
    return None
