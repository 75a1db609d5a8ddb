"""Validates a rubric that a caller wants the judge to apply."""

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_store.archive.entries import Question
from envhost_store.graders import scan_version


def question_of(caller: Caller, rubric: str, judge_model: str) -> Question:
    """Return the question for a rubric, or raise `EnvhostError` if it is not allowed or not valid.

    Invisible whitespace is normalised, so that rubrics which look the same are the same question.
    """
    caller.check_may_scan()
    rubric = "\n".join(line.rstrip() for line in rubric.replace("\xa0", " ").splitlines()).strip()
    if not rubric or "\x00" in rubric:
        raise EnvhostError("invalid", "rubric: it must not be blank or contain a NUL character")
    if len(rubric) > limits.RUBRIC_CHARS:
        raise EnvhostError("too_large", f"the rubric is over the limit of {limits.RUBRIC_CHARS:,} characters")
    if not judge_model:
        settings = "ENVHOST_JUDGE_URL and ENVHOST_JUDGE_MODEL"
        raise EnvhostError("conflict", f"no judge is set up; set {settings}, and start the service again")
    return Question(rubric, scan_version(rubric, judge_model), caller.owner)
