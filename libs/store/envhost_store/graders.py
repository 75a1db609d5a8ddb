"""The long graders that can be asked of an environment: its own, and those that the worker has for every one."""

import hashlib

from envhost.description import Description, GraderInfo
from envhost.errors import EnvhostError

REPLAY = GraderInfo(
    name="replay", version="1", deadline_s=300, description="Runs the actions again, and compares every outcome."
)
JUDGE = GraderInfo(
    name="judge", version="1", deadline_s=600, description="A model grades the transcript against the rubric."
)
SCAN = GraderInfo(name="scan", version="1", deadline_s=600)
"""The judge with a caller's own question or rubric. It is asked for with that, so no environment lists it."""


def graders_of(description: Description, judge_model: str = "") -> list[GraderInfo]:
    """The judge's version depends on the rubric and the model. An environment's grader overrides one of that name."""
    graders = [REPLAY]
    if description.rubric:
        digest = hashlib.sha256(repr((description.rubric, judge_model)).encode()).hexdigest()[:8]
        graders.append(JUDGE.model_copy(update={"version": f"{JUDGE.version}+{digest}"}))
    return list({grader.name: grader for grader in (*graders, *description.graders)}.values())


def scan_version(rubric: str, judge_model: str) -> str:
    """It also names the scan in routes and links."""
    return hashlib.sha256(repr((SCAN.version, rubric, judge_model)).encode()).hexdigest()[:16]


def find_grader(description: Description, name: str, judge_model: str = "") -> GraderInfo:
    graders = {grader.name: grader for grader in graders_of(description, judge_model)}
    if name not in graders:
        choices = ", ".join(graders)
        raise EnvhostError("invalid", f"graders: {description.name} has no grader {name!r}; choose from {choices}")
    return graders[name]
