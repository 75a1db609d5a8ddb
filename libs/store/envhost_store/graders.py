"""The long-running graders that are available for an environment: its own, and the worker's built-in ones."""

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
"""The judge with a caller's own question or rubric. It requires that text, so no environment lists it as a grader."""


def graders_of(description: Description, judge_model: str = "") -> list[GraderInfo]:
    """Return the graders that are available for an environment.

    The judge's version depends on the rubric and the model. An environment's own grader overrides a built-in grader of
    the same name.
    """
    graders = [REPLAY]
    if description.rubric:
        digest = hashlib.sha256(repr((description.rubric, judge_model)).encode()).hexdigest()[:8]
        graders.append(JUDGE.model_copy(update={"version": f"{JUDGE.version}+{digest}"}))
    return list({grader.name: grader for grader in (*graders, *description.graders)}.values())


def scan_version(rubric: str, judge_model: str) -> str:
    """Return the grader version for a scan. It also serves as the scan's id in routes and links."""
    return hashlib.sha256(repr((SCAN.version, rubric, judge_model)).encode()).hexdigest()[:16]


def find_grader(description: Description, name: str, judge_model: str = "") -> GraderInfo:
    graders = {grader.name: grader for grader in graders_of(description, judge_model)}
    if name not in graders:
        choices = ", ".join(graders)
        raise EnvhostError("invalid", f"graders: {description.name} has no grader {name!r}; choose from {choices}")
    return graders[name]
