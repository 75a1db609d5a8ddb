"""The rules for one instruction's arguments that do not depend on the rest of the file."""

import re
from collections.abc import Callable

from envhost_configdebug.formats.dockerfile.syntax.expansion import ExpansionError, Parts, read_word
from envhost_configdebug.formats.dockerfile.syntax.instruction import KEYWORDS, Instruction, Word, json_array
from envhost_configdebug.formats.dockerfile.validation.errors import RuleError
from envhost_configdebug.formats.dockerfile.validation.flags import check_flags

_STAGE_NAME = re.compile(r"[a-z][a-z0-9_.-]*", re.IGNORECASE | re.ASCII)
# A shell test such as `[ "$A" = b ] && c`, a glob and PowerShell's `[Type]::Call()` start with a bracket too.
_MEANT_AS_JSON = re.compile(
    r"""\[["'“‘] | \[\s*+(["'])[^"']*+\1\s*+, | \[\s*+[“‘]
    | \[(?>\s*+(?:"[^"$=]*+"|'[^'$=]*+'))++\s*+\]$ | \[\s*+[\w./-]++\s*+(?:,.*)?\]$""",
    re.VERBOSE,
)
_WHOLE_LINE = ("WORKDIR", "USER", "STOPSIGNAL")


def expanded_words(instruction: Instruction) -> list[Word]:
    """Returns the words whose quotes and variables Docker itself resolves."""
    name = instruction.name
    if name in ("ENV", "LABEL", "ARG"):
        return [word for pair in instruction.pairs() for word in pair if word]
    if name in ("COPY", "ADD", "VOLUME"):
        values = [instruction.flag(each) for each in ("chown", "chmod")]
        return [*filter(None, values), *instruction.paths()]
    if name in ("FROM", "EXPOSE"):
        return instruction.words()[: 1 if name == "FROM" else None]
    return [instruction.rest] if name in _WHOLE_LINE else []


def parts_of(instruction: Instruction, word: Word) -> Parts:
    """Splits the word into literal text and variables. A word that Docker rejects is returned as one literal."""
    try:
        return read_word(word.text, instruction.escape)
    except ExpansionError:
        return (word.text,)


def check_instruction(instruction: Instruction) -> None:
    head, name = instruction.head, instruction.name
    if head.text.upper() != name or name not in KEYWORDS or not head.text.isascii():
        hint = f" (did you mean {name}?)" if name in KEYWORDS else ""
        raise RuleError(f"unknown instruction: {head.text}{hint}", head, "keyword")
    check_flags(instruction)
    if not instruction.rest.text and name not in ("RUN", "CMD", "ENTRYPOINT", "COPY", "ADD", "FROM"):
        count = "exactly" if name in (*_WHOLE_LINE, "MAINTAINER") else "at least"
        raise RuleError(f"{name} requires {count} one argument", head, "append")
    if rule := _RULES.get(name):
        rule(instruction)
    for word in expanded_words(instruction):
        try:
            read_word(word.text, instruction.escape)
        except ExpansionError as error:
            raise RuleError(f"failed to process {word.text!r}: {error}", word, "close", [error.closer]) from None


def _array(instruction: Instruction) -> None:
    rest = instruction.rest
    items = json_array(rest.text)
    if items and not all(isinstance(item, str) for item in items):
        raise RuleError("when using JSON array syntax, arrays must be comprised of strings only", rest, "json")
    if items is None and instruction.name == "SHELL":
        raise RuleError("SHELL requires the arguments to be in JSON form", rest, "json")
    if items == [] and instruction.name in ("SHELL", "VOLUME"):
        raise RuleError(f"{instruction.name} requires at least one argument", rest)
    if items is None and _MEANT_AS_JSON.match(rest.text):
        outcome = "paths" if instruction.name in ("COPY", "ADD", "VOLUME") else "a shell command"
        message = f"{instruction.name} {rest.text[:80]} is not valid JSON, so it is taken for {outcome}"
        raise RuleError(message, rest, "json", silent=True)


def _command(instruction: Instruction) -> None:
    _array(instruction)
    rest = instruction.rest
    if rest.text.endswith((" &&", " ||")) and "#" not in rest.text and not instruction.heredocs:
        message = f"/bin/sh: syntax error: end of file unexpected after {rest.text[-2:]}"
        raise RuleError(message, Word(rest.text[-2:], rest.end - 2), "drop", silent=True)


def _no_comment(instruction: Instruction, message: str, silent: bool = False) -> None:
    if mark := next((word for word in instruction.words() if word.text == "#"), None):
        comment = Word(instruction.joined[mark.start : instruction.rest.end], mark.start)
        raise RuleError(f"{message} (# starts a comment only at the start of a line)", comment, "drop", silent=silent)


def _copy(instruction: Instruction) -> None:
    _array(instruction)
    paths, name = instruction.paths(), instruction.name
    if len(paths) < 2:
        message = f"{name} requires at least two arguments. Destination could not be determined"
        raise RuleError(message, instruction.rest, "append")
    if paths[-1].text.startswith("<<"):
        raise RuleError(f"{name} cannot accept a heredoc as a destination", paths[-1])
    if name == "COPY" and (url := next((each for each in paths if re.match("https?://", each.text)), None)):
        raise RuleError(f"source can't be a URL for COPY: {url.text}", instruction.head, "replace", ["ADD"])
    _no_comment(instruction, f'{name} failed: "#" not found', silent=True)
    if late := next((each for each in paths if re.match("--(from|chown|chmod)=", each.text)), None):
        raise RuleError(f"{late.text} comes after a path, so it is taken for one", late, silent=True)


def _from(instruction: Instruction) -> None:
    words, message = instruction.words(), "FROM requires either one or three arguments"
    _no_comment(instruction, message)
    if len(words) != 1 and (len(words) != 3 or words[1].text.upper() != "AS"):
        raise RuleError(message, instruction.rest, "from")
    if len(words) == 3 and not _STAGE_NAME.fullmatch(words[2].text):
        message = f'invalid name for build stage: "{words[2].text}", name can\'t start with a number or contain symbols'
        raise RuleError(message, words[2])


def _pairs(instruction: Instruction) -> None:
    name, pairs = instruction.name, instruction.pairs()
    for key, value in pairs:
        if not key.text:
            raise RuleError(f"{name} names can not be blank", instruction.rest, "spaces")
        if value is None and name != "ARG":
            if len(pairs) == 1:
                raise RuleError(f"{name} must have two arguments: {key.text} has no value", key, "value")
            message = f'Syntax error - can\'t find = in "{key.text}". Must be of the form: name=value'
            _no_comment(instruction, message)
            raise RuleError(message, key, "quote")
        if value and value.text.startswith("=") and value.start > key.end and instruction.joined[key.end] != "=":
            message = f'{name} {key.text} gets the value "{value.text[:80]}": there is a space before the ='
            raise RuleError(message, instruction.rest, "spaces", silent=True)


def _healthcheck(instruction: Instruction) -> None:
    test = instruction.inner()
    if test.name == "NONE":
        if test.rest.text or test.flags:
            raise RuleError("HEALTHCHECK NONE takes no arguments", test.rest)
    elif test.name != "CMD":
        raise RuleError(f'Unknown type "{test.head.text[:40]}" in HEALTHCHECK (try CMD)', test.head, "cmd")
    elif not test.rest.text or json_array(test.rest.text) == []:
        raise RuleError("Missing command after HEALTHCHECK CMD", test.head)
    else:
        _array(test)


def _onbuild(instruction: Instruction) -> None:
    trigger = instruction.inner()
    if trigger.name == "ONBUILD":
        raise RuleError("Chaining ONBUILD via `ONBUILD ONBUILD` isn't allowed", trigger.head, "drop")
    if trigger.name in ("FROM", "MAINTAINER"):
        raise RuleError(f"{trigger.name} isn't allowed as an ONBUILD trigger", trigger.head)
    check_instruction(trigger)


def _volume(instruction: Instruction) -> None:
    _array(instruction)
    if any(not path.text.strip() for path in instruction.paths()):
        raise RuleError("VOLUME specified can not be an empty string", instruction.rest)


_RULES: dict[str, Callable[[Instruction], None]] = {
    **dict.fromkeys(("RUN", "CMD", "ENTRYPOINT"), _command),
    **dict.fromkeys(("COPY", "ADD"), _copy),
    **dict.fromkeys(("ENV", "LABEL", "ARG"), _pairs),
    "EXPOSE": lambda instruction: _no_comment(instruction, "invalid containerPort: #"),
    "FROM": _from,
    "HEALTHCHECK": _healthcheck,
    "ONBUILD": _onbuild,
    "SHELL": _array,
    "USER": lambda instruction: _no_comment(instruction, "unable to find user", silent=True),
    "VOLUME": _volume,
    "WORKDIR": lambda instruction: _no_comment(instruction, "the comment becomes part of the path", silent=True),
}
