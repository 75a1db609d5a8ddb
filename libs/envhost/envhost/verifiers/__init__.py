"""Verifiers: whether a reply gives a reference answer.

Each takes the reply and then the references, of which any one is right. Either may be a whole worked solution. A reply
has one final answer, so one that lists several is wrong. So is one that cannot be compared. A verifier that cannot run
raises `VerifierError`, which fails the step and is never scored.
"""

from envhost.verifiers.expressions import same_math
from envhost.verifiers.extraction import VerifierError, final_answer
from envhost.verifiers.judging import judge
from envhost.verifiers.numbers import same_number
from envhost.verifiers.texts import same_text

__all__ = ["VerifierError", "final_answer", "judge", "same_math", "same_number", "same_text"]
