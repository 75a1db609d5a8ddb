"""Compares answers as mathematical expressions, with math-verify."""

import re
import threading
from typing import Any

from envhost.verifiers.extraction import LIST_WORDS, FinalAnswer, VerifierError, extract, require
from envhost.verifiers.numbers import is_number, same_number
from envhost.verifiers.texts import same_text

TIME_LIMIT_S = 10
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
    (re.compile(r"(?<=\d)\s+(?=\d+(?![\d/]))"), ", "),  # math-verify would add up numbers that stand side by side.
)


def same_math(reply: str, *references: str) -> bool:
    r"""Whether the final answers are equal as mathematics, in LaTeX or plain text. This needs `math-verify`.

    A reply that is not an expression is wrong. Raises `VerifierError` if a reference is not one, or if reading or
    comparing fails or takes over 10 s. That limit needs the main thread; on another, the step's deadline applies.

        same_math(r"So the area is \boxed{\frac{\sqrt{2}}{2}}.", "1/sqrt(2)")  # True
    """
    try:
        from math_verify.errors import TimeoutException
    except ImportError:
        raise VerifierError("comparing expressions needs a library: pip install math-verify") from None
    if extract(reply).text in [each.text for each in require(references)]:
        return True
    limit = TIME_LIMIT_S if threading.current_thread() is threading.main_thread() else None
    try:
        return any(_is_equal(reply, each, limit) for each in references)
    except TimeoutException:
        raise VerifierError(f"math-verify took over {limit} s") from None
    except VerifierError:
        raise
    except Exception as error:
        raise VerifierError(f"math-verify raised {type(error).__name__}") from error


def _is_equal(reply: str, reference: str, limit: int | None) -> bool:
    from math_verify import verify

    given, expected = extract(reply), extract(str(reference))
    if _ONLY_WORDS.fullmatch(expected.text):  # As a product of letters, "Paris" would equal "pairs".
        return same_text(reply, reference)
    if is_number(expected.text) and not given.is_marked and _PROSE.search(given.text) and "\\" not in given.text:
        return same_number(reply, reference)
    if not (wanted := _parse(expected, limit)):
        raise VerifierError("the reference answer cannot be read as an expression")
    return bool(verify(wanted, _parse(given, limit), timeout_seconds=limit, raise_on_error=True))


def _parse(answer: FinalAnswer, limit: int | None) -> list[Any]:
    """Only the LaTeX parser is used. math-verify's other one passes text to `eval`, by way of SymPy."""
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
    # Given the first match alone, math-verify does not go on to look for some part of the text that it can read.
    options = {"fallback_mode": "no_fallback", "extraction_mode": "first_match", "raise_on_error": True}
    return list(
        parse(f"\\boxed{{{text}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=limit, **options)
    )
