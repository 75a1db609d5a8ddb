"""Formats findings as Docker's classic builder does. It gives a line number only for a parse error."""

import re

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.dockerfile.expert.plan import BUILD_FAILS
from envhost_configdebug.formats.dockerfile.validation.errors import Place

_ADVICE = re.compile(r" \((?:did you mean|# starts) .*|: there is a space before the =$")
_BUILT = "The build succeeds. In production: "
_WHILE_BUILDING = {
    r"failed to parse stage name .*: (invalid reference format)": r"\1",
    r"(invalid reference format): repository name .* (must be lowercase)": r"\1: repository name \2",
    r"invalid (signal: .*)": r"Invalid \1",
    r"invalid (containerPort|hostPort|proto)(.*)": r"Invalid \1\2",
    r"(base name .*|failed to process .*|When using .*|source can't be .*|cannot copy from .*)": r"\1",
}


def when_seen(finding: Finding) -> tuple[int, int]:
    """Returns a sort key for when a finding appears: while parsing, then while building, then at run time."""
    if finding.silent:
        return 1 if finding.message.startswith(BUILD_FAILS) else 2, finding.line
    return 1 if any(re.fullmatch(form, finding.message) for form in _WHILE_BUILDING) else 0, finding.line


def report(finding: Finding) -> str:
    message = _ADVICE.sub("", finding.message)
    if finding.code == "scope":
        return f"{_BUILT}what was made from ${finding.data.word.text} is empty."
    if finding.silent:
        return message if finding.code not in ("slot", "order") or message.startswith(BUILD_FAILS) else _BUILT + message
    for form, wording in _WHILE_BUILDING.items():
        if (found := re.fullmatch(form, message)) and isinstance(finding.data, Place):
            return f"Step: {' '.join(finding.data.instruction.joined.split())[:200]}\n{found.expand(wording)}"
    message = message.replace("unknown flag: --", "Unknown flag: ")
    return f"Error response from daemon: dockerfile parse error line {finding.line}: {message}"
