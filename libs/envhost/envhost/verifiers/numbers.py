"""Compares answers as numbers."""

import re
import unicodedata
from fractions import Fraction

from envhost.verifiers.extraction import LIST_WORDS, FinalAnswer, VerifierError, extract, require

_LONGEST_NUMBER = 1000
_LATEX_FRACTION = re.compile(r"(-?)\\[dt]?frac\s*(?:\{\s*(-?\d+)\s*\}|(\d))\s*(?:\{\s*(\d+)\s*\}|(\d))")
_FRACTION_SIGN = re.compile("[¼-¾⅐-⅞]")
_DECORATION = re.compile(r"(?<=\d)(?:\\[!,]|[\xa0\u202f\u2009])(?=\d{3})|(?<=,)\\!|(?<=[A-Za-z])\^\{?\d")
_CURRENCY = re.compile(r"(-?)\\?[$€£¥₹]")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)])-)?(?<![A-Za-z\d])
    (?: (?:(?P<whole>\d+)\ +)?(?P<above>\d+)\ ?/\ ?(?P<below>\d+)(?!\.?\d)
      | (?P<decimal>(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+|(?<!\.)(?=\.\d))(?:\.\d+)?(?:[eE](?P<power>[-+]?\d+))?) )""",
    re.VERBOSE,
)
_BETWEEN_RIVALS = re.compile(
    rf"(?:[\s,;|/+*×^{{}}%-]|\\times|\\cdot|\b(?:{LIST_WORDS})\b)*|[:.]|\. |.{{0,16}}\b(?:or|maybe|perhaps)\b.{{0,16}}",
    re.IGNORECASE,
)
_FUNCTION = re.compile(r"(?:sqrt|√|log|ln|sin|cos|tan)[\s({]*\Z")
_FACTOR = re.compile(r"\s*(?:\\?(?:pi|sqrt)\b|[π√])|[⁰¹²³⁴-⁹⁻]")


def same_number(reply: str, *references: str) -> bool:
    """Compare final answers as exact numbers, ignoring currency signs, `%` and units.

    A number is a decimal, which may have commas between thousands, or a fraction. In a marked answer, the first number
    after any `=` is used. In a text that marks no answer, the last number is used.

    Args:
        reply: The agent's reply, which can be a worked solution.
        *references: The correct answers, which can also be worked solutions.

    Returns:
        True if the reply matches any of the references.

    Raises:
        VerifierError: If a reference is empty, or if its final answer is not one number.

    Example:
        ```python
        assert same_number("So she earns $1,250.00 a week.", "#### 1250")
        ```
    """
    wanted = [_final_number(each) for each in require(references)]
    if None in wanted:
        raise VerifierError("the reference answer is not one number; compare it with another verifier")
    return _final_number(extract(reply)) in wanted


def is_number(text: str) -> bool:
    """Return whether the text is a single number.

    Text with a leading zero, such as 007, is treated as an identifier.
    """
    plain = _plain(text).strip().removesuffix("%")
    found = _NUMBER.fullmatch(plain)
    return bool(found and _value(found) is not None and not re.match(r"0\d", plain))


def _plain(text: str) -> str:
    text = _LATEX_FRACTION.sub(lambda part: f" {part[1]}{part[2] or part[3]}/{part[4] or part[5]}", text)
    text = _FRACTION_SIGN.sub(lambda found: " " + unicodedata.normalize("NFKC", found[0]).replace("⁄", "/"), text)
    return _CURRENCY.sub(r" \1", _DECORATION.sub("", text.replace("{,}", ",").replace("−", "-").replace("–", "-")))


def _final_number(answer: FinalAnswer) -> Fraction | None:
    """Return the answer's number, or None if there is none or it is only part of a list or an expression."""
    text = _plain(answer.text)
    if not (found := list(_NUMBER.finditer(text))):
        return None
    index = len(found) - 1
    if answer.is_marked:
        index = next((index for index, each in enumerate(found) if each.start() > text.rfind("=")), index)
    chosen, value = found[index], _value(found[index])
    if _FUNCTION.search(text, max(chosen.start() - 16, 0), chosen.start()) or _FACTOR.match(text, chosen.end()):
        return None
    for other in (*found[max(index - 1, 0) : index], *found[index + 1 : index + 2]):
        between = text[min(chosen.end(), other.end()) : max(chosen.start(), other.start())]
        if _value(other) != value and _BETWEEN_RIVALS.fullmatch(between):
            return None
    return value


def _value(found: re.Match[str]) -> Fraction | None:
    if len(found[0]) > _LONGEST_NUMBER or abs(int(found["power"] or 0)) > _LONGEST_NUMBER:
        return None
    if found["decimal"]:
        value = Fraction(found["decimal"].replace(",", ""))
    elif int(found["below"]):
        value = int(found["whole"] or 0) + Fraction(int(found["above"]), int(found["below"]))
    else:
        return None
    return -value if found["sign"] else value
