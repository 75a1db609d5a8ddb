"""The filter patterns of `branches`, `tags` and `paths`."""

import re

_PIECE = re.compile(r"\\.?|\[[^\]]*\]?|.", re.DOTALL)


def problem(pattern: str, is_ref: bool) -> str | None:
    """Returns the error in a pattern for Git refs or file paths, or None."""
    body = pattern.removeprefix("!")
    if not body:
        return "at least one character must follow !"
    if "\n" in body or "\r" in body:
        return "newline cannot be contained"
    if is_ref and (pattern.startswith("/") or pattern.endswith(("/", "."))):
        return "ref name must not start with /, or end with / and ."
    if not is_ref and pattern != pattern.strip(" "):
        return "leading and trailing spaces are not allowed in glob path"
    if not is_ref and re.match(r"\.\.?(/|$)", body):
        return "'.' and '..' are not allowed in glob path"
    previous = "*"
    for piece in _PIECE.findall(body):
        if piece in ("?", "+") and previous in ("*", "?", "+"):
            return f"unexpected character '{piece}'. the preceding character must not be special character"
        if piece[0] == "[" and (wrong := _class_problem(piece)):
            return wrong
        if is_ref and (piece in " \t~^:" or (piece[0] == "\\" and piece[1:] not in ("+", "\\", "!"))):
            return f"character '{piece[-1]}' is invalid for branch and tag names"
        previous = piece
    return None


def _class_problem(piece: str) -> str | None:
    if not piece.endswith("]"):
        return "missing ] at the end of character match []"
    if len(piece) <= 3:
        return "character match [] must hold more than one character"
    for start, end in re.findall(r"(.)-(.?)", piece[1:-1]):
        if start > end:
            return f"range {start}-{end} in character match [] has no end, or ends before it starts"
    return None
