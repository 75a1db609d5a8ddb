"""The fields that every exported line has, and the format `trajectories`.

Every line has the same fields and types, whatever its environment, because data set loaders infer a schema from the
first lines. Values whose structure depends on the environment are therefore written as JSON text, and a missing text is
written as an empty string.
"""

from typing import Any

from envhost.wire import encode

Data = dict[str, Any]


def text(value: Any) -> str:
    return encode(value).decode()


def facts(episode: Data) -> Data:
    same = ("episode_id", "env", "env_version", "split", "seed", "status", "score", "success")
    parent = episode["parent"] or {"episode_id": "", "step": 0}
    grades = [
        {name: grade[name] for name in ("grader", "version", "status", "value", "reason", "details")}
        | ({"rubric": grade["rubric"]} if grade.get("rubric") else {})
        for grade in episode["grades"]
    ]
    return {
        **{name: episode[name] for name in same},
        "code_digest": ",".join(dict.fromkeys(filter(None, (step.get("code_digest") for step in episode["steps"])))),
        "task": episode["task"] or "",
        "reward": float(sum(step["reward"] for step in episode["steps"] if step["reward"] is not None)),
        "parent_id": parent["episode_id"],
        "parent_step": parent["step"],
        "labels": text(episode["labels"]),
        "grades": text(grades),
    }


def trajectory(episode: Data) -> Data:
    steps = [
        {"step": step["step"], "reward": step["reward"], "env_version": version_of(episode, step)[1]}
        | {name: text(step[name]) for name in ("action", "observation", "metadata")}
        | {"calls": text(step.get("calls", [])), "trace": text(step.get("trace"))}
        for step in episode["steps"]
    ]
    return facts(episode) | {"options": text(episode["options"]), "steps": steps}


def version_of(episode: Data, step: Data) -> tuple[str, str]:
    """Return the environment and the version that ran a step. An older gateway reports only the episode's version."""
    return episode["env"], step.get("env_version") or episode["env_version"]
