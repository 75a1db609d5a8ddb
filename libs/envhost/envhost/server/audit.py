"""Builds an environment's `Description`, and the diagnostic reports on its tasks' graders."""

import math
import platform
from collections.abc import Callable
from typing import Any

from envhost.actions import Actions
from envhost.attributes import declared, overrides
from envhost.description import Description, GraderInfo, TaskInfo
from envhost.discovery import MANIFEST, LoadError, folder_app, manifest_of, module_folder, resolve
from envhost.environment import AnyEnvironment, AsyncEnvironment, Task
from envhost.source_files import code_digest


def describe(env: AnyEnvironment) -> Description:
    actions = Actions(env)
    # Data files are excluded from the code digest, because each episode stores its own row.
    rows = [file for task in env.tasks if task.dataset for file in task.dataset.files]
    return Description(
        name=env.name,
        version=env.version,
        earlier_versions=declared(env, "earlier_versions"),
        code_digest=code_digest(type(env), without=rows),
        description=env.description,
        instructions=env.instructions,
        tasks=[_task_info(task) for task in env.tasks],
        left_out_tasks=declared(env, "left_out_tasks"),
        schemas={
            "action": actions.schema,
            "observation": env.observation_type.model_json_schema(mode="serialization"),
            "options": env.options_type.model_json_schema(),
            "state": env.progress_type.model_json_schema(mode="serialization"),
        },
        reward_range=env.reward_range,
        score_range=env.score_range,
        max_steps=env.max_steps,
        counts=list(env.counts),
        safety_count=env.safety_count,
        choices={name: dict(action) for name, action in env.choices.items()},
        feature_size=env.feature_size,
        rubric=env.rubric,
        graders=[
            GraderInfo(name=name, version=grader.version, deadline_s=grader.deadline_s, description=grader.description)
            for name, grader in env.long_graders.items()
        ],
        step_deadline_s=declared(env, "step_deadline_s"),
        makes_calls=isinstance(env, AsyncEnvironment),
        has_abandonment_reward=overrides(env, "abandonment_reward"),
        has_text_since=overrides(env, "text_since"),
        **actions.tools(),
    )


def _task_info(task: Task) -> TaskInfo:
    fields = {name: getattr(task, name) for name in ("id", "name", "difficulty", "description", "one_decision")}
    if task.dataset:
        fields |= {"sizes": dict(task.dataset.sizes), "data_digest": task.dataset.digest}
    return TaskInfo.model_validate({**task.details, **fields, "has_grader": task.grader is not None})


def _readme(env: AnyEnvironment) -> str | None:
    """Return the README in the environment's folder or in the folder above its package, or None."""
    for folder in (module_folder(env), module_folder(env).parent):
        if (folder / "README.md").is_file() and ((folder / MANIFEST).is_file() or folder_app(folder)):
            return (folder / "README.md").read_text(encoding="utf-8", errors="replace")
    return None


def _debug(env: AnyEnvironment) -> dict[str, Any]:
    build = {"name": env.name, "version": env.version, "python": platform.python_version()}
    return {"build": build, "graders": _validate_graders(env)["audit_results"]}


def _diagnostics(env: AnyEnvironment) -> dict[str, Any]:
    declared = {str(each["id"]): each.get("grader") for each in manifest_of(env).get("tasks") or ()}
    registered = {task.id: task.grader for task in env.tasks}
    tasks = [_diagnose(task, declared.get(task), registered.get(task)) for task in {**registered, **declared}]
    loaded = sum(task["status"] == "loaded" for task in tasks)
    return {
        "total_tasks_expected": len(tasks),
        "total_tasks_loaded": loaded,
        "all_valid": loaded == len(tasks),
        "tasks": tasks,
    }


def _diagnose(task: str, path: str | None, registered: object) -> dict[str, Any]:
    problems = [] if callable(registered) else ["the environment registers no grader for this task"]
    try:
        if path is None:
            problems.append("openenv.yaml names no grader for this task")
        elif not callable(resolve(str(path))):
            problems.append(f"{path} cannot be called")
    except LoadError as error:
        problems.append(str(error))
    status = ("loaded", "partial", "error")[len(problems)]
    return {"id": task, "grader_path": path, "status": status, "error": "; ".join(problems) or None}


def _validate_graders(env: AnyEnvironment) -> dict[str, Any]:
    results = [_run_grader(env, task.id, task.grader) for task in env.tasks if task.grader]
    passed = sum(result["validation_status"] == "valid" for result in results)
    return {
        "all_graders_valid": 0 < passed == len(results),
        "total_graders_tested": len(results),
        "graders_passed": passed,
        "audit_results": results,
    }


def _run_grader(env: AnyEnvironment, task: str, grader: Callable[[], object]) -> dict[str, Any]:
    name = f"{grader.__module__}:{getattr(grader, '__name__', type(grader).__name__)}"
    result: dict[str, Any] = {"task_id": task, "grader": name, "call_status": "success"}
    try:
        value = grader()
    except (Exception, SystemExit) as error:
        value = None
        result |= {"call_status": "error", "error": f"{type(error).__name__}: {error}"}
    number = float(value) if isinstance(value, float | int) and math.isfinite(value) else None
    low, high = env.score_range
    is_float, in_bounds = isinstance(value, float), number is not None and low <= number <= high
    output = {"type": type(value).__name__, "value": number, "is_float": is_float, "in_bounds": in_bounds}
    return result | {"output": output, "validation_status": "valid" if is_float and in_bounds else "invalid"}


REPORTS: dict[str, Callable[[AnyEnvironment], Any]] = {
    "ping": lambda env: None,
    "readme": _readme,
    "debug": _debug,
    "diagnostics": _diagnostics,
    "validate-graders": _validate_graders,
}
