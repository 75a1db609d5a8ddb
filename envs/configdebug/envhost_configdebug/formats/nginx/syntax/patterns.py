"""Checks the structure of a PCRE pattern and finds its named captures. Nothing is compiled or matched."""

import re

_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pPxogk]\{[^{}]*\} | \\.
    | \(\?\#[^)]*+\)? | \(\*[A-Z_0-9=:]+\)
    | (?P<set>\[\^?+\]?+(?>\[:\^?[a-z]+:\]|\\.|[^\]\\])*+(?P<set_end>\])?)
    | (?P<open>\((?:\?(?:P?<(?P<name>\w+)>|'(?P<quoted_name>\w+)'|<?[=!]|[:|>]|[a-zA-Z^-]*+:?|(?=.)))?)
    | (?P<repeat>(?:[*+?]|\{(?P<least>[0-9]{1,9})(?:,(?P<most>[0-9]{0,9}))?\})[?+]?)
    | [^\\\[()?*+{|^$]++ | .""",
    re.VERBOSE | re.DOTALL,
)
_SET_ITEM = re.compile(r"\\x[0-9a-fA-F{}]+(?:-\\?.)?|\\.(?:-\\?.)?|([^\\])-([^\\\]])|.", re.DOTALL)
_UNKNOWN_ESCAPES = {f"\\{letter}" for letter in "FIJLMOTUYijlmquy"}


def pattern_fault(pattern: str) -> str | None:
    """Returns PCRE's error message for the pattern, or None if the pattern is valid."""
    depth, repeatable = 0, False
    for piece in _PIECE.finditer(pattern):
        text = piece[0]
        if piece["set"]:
            if not piece["set_end"]:
                return "missing terminating ] for character class"
            if any(low > high for low, high in _SET_ITEM.findall(text[1:-1].removeprefix("^"))):
                return "range out of order in character class"
        elif piece["repeat"]:
            if not repeatable:
                return "quantifier does not follow a repeatable item"
            if piece["most"] and int(piece["least"]) > int(piece["most"]):
                return "numbers out of order in {} quantifier"
        elif text == "\\":
            return "\\ at end of pattern"
        elif text in _UNKNOWN_ESCAPES:
            return "unrecognized character follows \\"
        depth += bool(piece["open"]) - (text == ")")
        if depth < 0:
            return "unmatched closing parenthesis"
        repeatable = not (piece["open"] or piece["repeat"] or text in ("|", "^", "$"))
    return "missing closing parenthesis" if depth else None


def named_captures(pattern: str) -> list[str]:
    if "(?" not in pattern:
        return []
    return [name for piece in _PIECE.finditer(pattern) if (name := piece["name"] or piece["quoted_name"])]
