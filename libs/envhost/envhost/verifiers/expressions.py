"""Compares answers as mathematical expressions, with math-verify."""

import contextlib
import functools
import re
from typing import Any

from envhost.resource_limits import CpuLimitExceeded, resource_limit
from envhost.verifiers.extraction import LIST_WORDS, FinalAnswer, VerifierError, extract, require
from envhost.verifiers.numbers import is_number, same_number
from envhost.verifiers.texts import same_text

COMPUTING_LIMIT_S = 5.0
LONGEST_EXPRESSION = 1000

_SPAN = r"(?<!\\)\$\$?[^$]+\$\$?|\\\((?:(?!\\[()]).)+\\\)|\\\[(?:(?!\\[\[\]]).)+\\\]"
_SPANS = re.compile(rf"(?:{_SPAN})(?:(?:[\s,;]|\b(?:{LIST_WORDS})\b)+(?:{_SPAN}))*", re.DOTALL)
_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])")
_FUNCTIONS = "sqrt|sin|cos|tan|log|ln|exp|pi"
_PROSE = re.compile(rf"\n|(?<![\\A-Za-z])(?!(?:{_FUNCTIONS})\b)[A-Za-z]{{3}}")
_ONLY_WORDS = re.compile(rf"(?=.*[^\W\d]{{3}})(?!(?:{_FUNCTIONS})\b)(?:[^\W\d]|[ '.])+")
_AS_LATEX = (
    (re.compile(r"\*\*"), "^"),
    (re.compile(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b"), r"\\\1 "),
    (re.compile(r"√(\w+)"), r"\\sqrt{\1}"),
    (re.compile("√"), "sqrt"),
    (re.compile(r"(?<=\d)e([-+]?\d+)"), r"\\times 10^{\1}"),
    # math-verify would add adjacent numbers together, so make them a list.
    (re.compile(r"(?<=\d)\s+(?=\d+(?![\d/]))"), ", "),
)


def same_math(reply: str, *references: str) -> bool:
    r"""Compare final answers as mathematical expressions, in LaTeX or plain text. This requires `math-verify`.

    A reply is wrong if it is not an expression, or if the comparison needs more than 5 s of processor time. That limit
    works only on the main thread. On other threads, the step's deadline applies. A reference that is not an expression
    is compared as text.

    Args:
        reply: The agent's reply, which can be a worked solution.
        *references: The correct answers, which can also be worked solutions.

    Returns:
        True if the reply matches any of the references.

    Raises:
        VerifierError: If a reference is empty, or if math-verify is missing or does not work.

    Example:
        ```python
        assert same_math(r"So the area is \boxed{\frac{\sqrt{2}}{2}}.", "1/sqrt(2)")
        ```
    """
    _require_math_verify()
    if extract(reply).text in [each.text for each in require(references)]:
        return True
    with contextlib.suppress(CpuLimitExceeded), resource_limit(COMPUTING_LIMIT_S):
        return any(_is_equal(reply, each) for each in references)
    return False


@functools.cache
def _require_math_verify() -> None:
    """Check that math-verify works, so that later errors can be attributed to the input."""
    try:
        from math_verify import grader, parser

        # Silence the warnings about disabled timeouts. Those timeouts use wall-clock time, so on a busy machine they
        # would fail correct answers.
        grader.TIMEOUT_WARNING_SHOWN = parser.TIMEOUT_WARNING_SHOWN = True
        works = _verify(*(_parse(extract(each)) for each in ("(x + 1)^2", r"x^2 + \frac{4}{2} x + 1")))
    except ImportError as error:
        raise VerifierError(f"comparing expressions needs a library: pip install math-verify ({error})") from None
    except Exception as error:
        raise VerifierError(f"math-verify does not work: it raised {error!r}") from error
    if not works:
        raise VerifierError("math-verify does not work: it cannot expand (x + 1)^2")


def _is_equal(reply: str, reference: str) -> bool:
    given, expected = extract(reply), extract(str(reference))
    if is_number(expected.text) and not given.is_marked and _PROSE.search(given.text) and "\\" not in given.text:
        return same_number(reply, reference)
    with contextlib.suppress(Exception):
        # Compare words as text, because as products of variables "Paris" would equal "pairs".
        if not _ONLY_WORDS.fullmatch(expected.text) and (wanted := _parse(expected)):
            return _verify(wanted, _parse(given))
    return same_text(reply, reference)


def _verify(wanted: list[Any], given: list[Any]) -> bool:
    from math_verify import verify

    return bool(verify(wanted, given, timeout_seconds=None, raise_on_error=True))


def _parse(answer: FinalAnswer) -> list[Any]:
    """Parse an answer as LaTeX. math-verify's other parser is not used, because SymPy passes its text to `eval`."""
    from math_verify import LatexExtractionConfig, parse

    text = answer.text
    if runs := _SPANS.findall(text):
        text = _DELIMITER.sub("", runs[0 if answer.is_marked else -1])
    elif not answer.is_marked:
        text = text.rpartition(" is ")[2]
    if len(text) > LONGEST_EXPRESSION:
        return []
    for pattern, latex in () if "\\" in text else _AS_LATEX:
        text = pattern.sub(latex, text)
    # With `first_match`, math-verify does not fall back to parsing only a part of the text.
    options = {"fallback_mode": "no_fallback", "extraction_mode": "first_match", "raise_on_error": True}
    return list(
        parse(f"\\boxed{{{text}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=None, **options)
    )
