"""Verifiers, which decide whether a reply matches a reference answer.

Each verifier takes the reply, and then one or more references, of which any one is correct. The reply and the
references can be complete worked solutions. A reply that lists several answers is wrong, and so is a reply that cannot
be compared. A verifier that cannot run raises `VerifierError`, so the step fails and is not scored.
"""

from envhost.verifiers.expressions import same_math
from envhost.verifiers.extraction import VerifierError, final_answer
from envhost.verifiers.judging import judge
from envhost.verifiers.numbers import same_number
from envhost.verifiers.texts import same_text

__all__ = ["VerifierError", "final_answer", "judge", "same_math", "same_number", "same_text"]
