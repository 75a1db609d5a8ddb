"""Writes a Dockerfile in other ways that mean the same."""

import json
from collections.abc import Iterator

from envhost_configdebug.common.text import Edit, apply
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, json_array
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile


def rewrites(file: Dockerfile) -> Iterator[str]:
    if file.syntax_findings:
        return
    simple = [each for each in file.instructions if not each.heredocs]
    yield apply(file.text, [each.replace(each.head, each.head.text.lower()) for each in file.instructions])
    yield apply(file.text, [Edit(each.start, each.end, each.joined) for each in simple])
    yield apply(file.text, [Edit(each.start, each.end, _long_form(each)) for each in simple])


def _long_form(instruction: Instruction) -> str:
    name, rest = instruction.name, instruction.rest.text
    opening = " ".join([instruction.head.text, *(flag.text for flag in reversed(instruction.flags))])
    words = [word.text for word in instruction.words()]
    if name in ("ENV", "LABEL") and "$" not in rest and "=" in words[0]:
        return "\n".join(f"{opening} {word.text}" for word in reversed(instruction.quoted_words()))
    if name == "EXPOSE":
        return "\n".join(f"{opening} {word}/tcp" if word.isdigit() else f"{opening} {word}" for word in words)
    if (items := json_array(rest)) is not None:
        return f"{opening} {json.dumps(items, separators=(' ,', ':'))}"
    return f"{opening} {json.dumps(words) if name in ('COPY', 'VOLUME') else rest}"
