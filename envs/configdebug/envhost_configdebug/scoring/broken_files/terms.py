"""Splits a text into terms (words and numbers), and recognises different spellings of one term."""

import re
from collections.abc import Container, Iterator

from envhost_configdebug.common.text import closest

_TERM = re.compile(r"[^\W_]+(?:\.[0-9][^\W_]*)*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_ODD_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{1,16}|0[0-9]{1,20}|[0-9]{1,3}(?:_[0-9]{3}){1,6}|\.[0-9]+)(?![\w.])")
_UNIT_RATIOS = (24, 60, 1000, 1024, 3600)
_AMOUNT = re.compile(r"0*([0-9]+(?:\.[0-9]+)?)([a-z]?)[a-z]*")
_SHORTEST_ABBREVIATION = 3
_SYNONYMS = {
    **dict.fromkeys(("on", "yes", "enable", "enabled"), "true"),
    **dict.fromkeys(("off", "no", "disable", "disabled"), "false"),
    **dict.fromkeys(("none", "nil", "nan", "undefined"), "null"),
}
LITERALS = frozenset(_SYNONYMS.values())


def terms(text: object) -> list[str]:
    """Returns the words and numbers in lower case.

    `podName` and `pod_name` are two terms, `22.04` is one, and `yes` is `true`.
    """
    plain = _ODD_NUMBER.sub(_in_decimal, _HUMP.sub(" ", str(text)).lower())
    return [_SYNONYMS.get(term, term) for term in _TERM.findall(plain)]


def _in_decimal(number: re.Match[str]) -> str:
    digits = number[0]
    return f"0{digits}" if digits[0] == "." else str(int(digits, 16 if "x" in digits else 10))


def is_number(term: str) -> bool:
    return term[0].isdigit()


def with_term_put_back(text: str, old_line: str, old: str, known: Container[str]) -> Iterator[str]:
    """Yields the text with `old` restored in place of each unknown term, on lines that match `old_line`."""
    written, rest = _as_written(old).search(old_line), set(terms(old_line)) - {old}
    lines = text.split("\n")
    for index, line in enumerate(lines):
        said = terms(line)
        if written and (rest <= set(said) if rest else len(said) == 1):
            for new in (term for term in said if term not in known and is_number(term) == is_number(old)):
                restored = _as_written(new).sub(_with_unit_of(new, written[0]), line)
                if restored != line:
                    yield "\n".join([*lines[:index], restored, *lines[index + 1 :]])


def _as_written(term: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(term)}(?![^\W_])", re.IGNORECASE)


def _with_unit_of(model: str, term: str) -> str:
    """Gives the term the unit of `model`, unless its unit differs.

    With the model `47s`, `10sec` and `10` become `10s`.
    """
    first, second = _AMOUNT.fullmatch(model), _AMOUNT.fullmatch(term.lower())
    return second[1] + model[first.end(1) :] if first and second and second[2] in (first[2], "") else term


def are_alike(one: str, other: str) -> bool:
    """Returns whether one word is a typo or an abbreviation of the other, or two numbers are the same amount."""
    if is_number(one) or is_number(other):
        first, second = _AMOUNT.fullmatch(one), _AMOUNT.fullmatch(other)
        if not (first and second):
            return False
        small, large = sorted((float(first[1]), float(second[1])))
        is_converted = first[2] != second[2] and any(small * ratio == large for ratio in _UNIT_RATIOS)
        return is_converted or (first[1] == second[1] and len({first[2], second[2]} - {""}) < 2)
    short, long = sorted((one, other), key=len)
    is_short_form = len(short) >= _SHORTEST_ABBREVIATION and long.startswith(short)
    return is_short_form or sorted(one) == sorted(other) or bool(closest(one, [other], cutoff=0.75))
