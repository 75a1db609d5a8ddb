"""Extracts a Dockerfile's facts, ignoring case, spacing, quoting and the grouping of pairs."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from envhost_configdebug.common.base import Fact, Facts, Path
from envhost_configdebug.formats.dockerfile.syntax.expansion import variables_in
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word, json_array, split_pair
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile, Stage
from envhost_configdebug.formats.dockerfile.validation.arguments import parts_of
from envhost_configdebug.formats.dockerfile.validation.flags import (
    DURATIONS,
    mount_key,
    mount_options,
    seconds,
    unquoted,
)
from envhost_configdebug.formats.dockerfile.validation.values import signal_name

_STEPS = ("RUN", "COPY", "ADD", "WORKDIR", "USER", "SHELL")
"""The instructions whose order matters. The position of a LABEL, EXPOSE or CMD has no effect."""
_STANDARD_SYNTAX = re.compile(r"(docker\.io/)?docker/dockerfile(:[0-9.]+|:latest)?")
_SHELL_WORD = re.compile(r"""&&|\|\||[;|]|(?>[^\s"'\\;|&]++|&(?!&)|\\.?|"(?>[^"\\]++|\\.?)*+"?|'[^']*+'?)++""")
_PLAINLY_QUOTED = re.compile(r"""(["'])([\w./:@%+, -]+)\1""")


def facts_of(file: Dockerfile) -> Facts:
    facts: Facts = {}
    for name, (value, line) in file.directives.items():
        if name != "escape" and not _STANDARD_SYNTAX.fullmatch(value):
            facts[(name,)] = Fact(value, line)
    reader = _Reader(facts, {str(index): stage.name for index, stage in enumerate(file.stages) if stage.name})
    for each in file.global_args:
        reader.add(("global",), each)
    for index, stage in enumerate(file.stages):
        reader.add_stage(("stage", index + 1), stage)
    return facts


class _Reader:
    def __init__(self, facts: Facts, stage_names: dict[str, str]) -> None:
        self.facts, self.stage_names = facts, stage_names
        self.seen: Counter[Path] = Counter()

    def add_stage(self, outer: Path, stage: Stage) -> None:
        first = stage.base or stage.body[0]
        if stage.base:
            self.add(outer, stage.base)
        if stage.name:
            self.facts[(*outer, "AS")] = Fact(stage.name, first.line)
        order: list[Hashable] = []
        settings: set[str] = set()
        for each in stage.body:
            self.add(outer, each)
            if each.name in _STEPS:
                order += [*sorted(settings), each.name]
                settings = set()
            elif each.name in ("ENV", "ARG"):
                pairs = [(key, value) for key, value in each.pairs() if value]
                if any(used.name in settings for _, value in pairs for used in variables_in(parts_of(each, value))):
                    order += [*sorted(settings), "then"]
                    settings = set()
                settings.update(key.text for key, _ in pairs)
        if len(order) > 1:
            self.facts[(*outer, "order of steps")] = Fact(tuple(order), first.line)

    def add(self, outer: Path, instruction: Instruction) -> None:
        misspelt = instruction.head.text.upper() != instruction.name
        for key, value in self._statements(instruction):
            path = (*outer, instruction.name or instruction.head.text, *key)
            self.seen[path] += 1
            path = (*path, self.seen[path]) if self.seen[path] > 1 or instruction.name in _STEPS else path
            self.facts[path] = Fact((instruction.head.text, value) if misspelt else value, instruction.line)

    def _statements(self, instruction: Instruction) -> Iterator[tuple[Path, Hashable]]:
        name = instruction.name
        if not instruction.rest.text or instruction.flags:
            yield (), self._whole(instruction)
        elif name in ("ENV", "LABEL", "ARG"):
            for key, value in instruction.pairs():
                yield (unquoted(key.text),), value and _word(instruction, value)
        elif name == "EXPOSE":
            ports, _, comment = instruction.rest.text.partition("#")
            for port in ports.split() or ["#"]:
                yield (_word(instruction, Word(re.sub("(?i)/tcp$", "", port), 0)),), comment[:80]
        elif name == "VOLUME":
            yield from (((_word(instruction, path),), "") for path in instruction.paths())
        else:
            yield (), self._whole(instruction)

    def _whole(self, instruction: Instruction) -> Hashable:
        flags = sorted((self._flag(instruction, flag) for flag in instruction.flags), key=str)
        bodies = [each.body for each in instruction.heredocs]
        return (*self._arguments(instruction), *flags, *bodies)

    def _arguments(self, instruction: Instruction) -> list[Hashable]:
        name, rest = instruction.name, instruction.rest
        if name == "FROM":
            words = instruction.words()
            named = len(words) == 3 and words[1].text.upper() == "AS"
            return [_word(instruction, word) for word in words[: 1 if named else None]]
        if name in ("COPY", "ADD"):
            return [_word(instruction, Word(_path(word.text), 0)) for word in instruction.paths()]
        if (
            name in ("HEALTHCHECK", "ONBUILD")
            and rest.text
            and (inner := instruction.inner()).name not in (name, "ONBUILD")
        ):
            return [inner.name, self._whole(inner)]
        if name in ("WORKDIR", "USER"):
            return [_word(instruction, Word(rest.text.rstrip("/") or rest.text, 0))]
        if name == "STOPSIGNAL":
            return [signal_name(rest.text)]
        items = json_array(rest.text)
        if items is not None:
            return ["exec", *(item if isinstance(item, str) else (type(item).__name__,) for item in items)]
        if rest.text.startswith("["):
            return [rest.text]
        return ["shell", *map(_shell_word, _SHELL_WORD.findall(rest.text))]

    def _flag(self, instruction: Instruction, flag: Word) -> Hashable:
        key, word = split_pair(flag)
        name, value = key.text[2:], unquoted(word.text) if word else "true"
        if name == "from":
            return name, self.stage_names.get(value, value.lower())
        if name in DURATIONS and seconds(value) is not None:
            return name, seconds(value)
        if name == "mount" and word:
            options = {mount_key(key): unquoted(each.text) if each else "true" for key, each in mount_options(word)}
            return name, *sorted(({"type": "bind"} | options).items())
        return name, value.lstrip("0") if name == "chmod" else _word(instruction, Word(value, 0))


def _word(instruction: Instruction, word: Word) -> Hashable:
    parts = parts_of(instruction, word)
    return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else parts or ""


def _path(path: str) -> str:
    return path.removeprefix("./") or "."


def _shell_word(word: str) -> str:
    found = _PLAINLY_QUOTED.fullmatch(word)
    return found[2] if found else word
