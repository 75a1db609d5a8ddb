"""Applies every rule to a parsed Dockerfile, following its variables from stage to stage."""

import re
from collections.abc import Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.dockerfile.syntax.expansion import expand, variables_in
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.syntax.spelling import AnagramIndex
from envhost_configdebug.formats.dockerfile.validation.arguments import check_instruction, expanded_words, parts_of
from envhost_configdebug.formats.dockerfile.validation.errors import Place, RuleError
from envhost_configdebug.formats.dockerfile.validation.stages import check_stages
from envhost_configdebug.formats.dockerfile.validation.values import check_image, check_port, check_signal

Scope = dict[str, str | None]

_AUTOMATIC = [f"{side}{part}" for side in ("BUILD", "TARGET") for part in ("PLATFORM", "OS", "ARCH", "VARIANT")]
_FROM_OUTSIDE = re.compile(r"(?i)(https?|ftp|no|all)_proxy|PATH|HOME|USER")
_MAX_INHERITED = 500


def findings(file: Dockerfile) -> list[Finding]:
    found = [*file.syntax_findings, *_missing_base(file), *_Walk(file).findings(), *check_stages(file)]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.line)


def global_scope(file: Dockerfile) -> Scope:
    """Returns the variables that FROM may use."""
    scope: Scope = dict.fromkeys(_AUTOMATIC)
    for each in file.global_args:
        for key, value in each.pairs():
            scope[key.text] = expand(parts_of(each, value), scope, unset="") or None if value else scope.get(key.text)
    return scope


def _missing_base(file: Dockerfile) -> Iterator[Finding]:
    if not file.instructions:
        yield Finding(1, "file with no instructions: a Dockerfile needs a FROM", may_add=2)
    elif not file.stages:
        yield Finding(file.instructions[-1].line, "dockerfile contains no stages to build: no FROM", may_add=2)
    else:
        base, body = file.stages[0].base, [each for each in file.stages[0].body if each.name]
        if body and (not base or body[0].line < base.line):
            message = f"no build stage in current context: {body[0].name} needs a FROM before it"
            yield Finding(body[0].line, message, "base", Place(body[0], body[0].head), may_add=0 if base else 2)


class _Walk:
    def __init__(self, file: Dockerfile) -> None:
        self.file = file
        self.globals = global_scope(file)
        self.scope: Scope = {}
        self.declared = AnagramIndex()
        self.mentioned: set[str] = set()
        bases = [(stage.base, word) for stage in file.stages if stage.base for word in stage.base.words()[:1]]
        self.in_bases = {each.name for base, word in bases for each in variables_in(parts_of(base, word))}

    def findings(self) -> Iterator[Finding]:
        for each in self.file.global_args:
            yield from self._checked(each, is_global=True)
        scopes: dict[str, Scope] = {}
        for stage in self.file.stages:
            self.scope = {}
            if stage.base:
                yield from self._checked(stage.base)
                image = expand(parts_of(stage.base, [*stage.base.words(), stage.base.rest][0]), self.globals)
                inherited = scopes.get((image or "").lower(), {})
                self.scope = dict(inherited) if len(inherited) <= _MAX_INHERITED else {}
            scopes[stage.name or ":"] = self.scope
            for each in stage.body:
                yield from self._checked(each)
                self._declare(each)

    def _checked(self, instruction: Instruction, is_global: bool = False) -> Iterator[Finding]:
        try:
            check_instruction(instruction)
            if not is_global:
                self._check_values(instruction)
        except RuleError as refused:
            yield refused.finding(instruction)

    def _declare(self, instruction: Instruction) -> None:
        if instruction.name in ("RUN", "WORKDIR", "COPY", "ADD", "VOLUME"):
            self.mentioned.update(word.text.rstrip("/") for word in instruction.words())
        for key, value in instruction.pairs() if instruction.name in ("ENV", "ARG") else ():
            self.scope[key.text] = (
                expand(parts_of(instruction, value), self.scope) if value else self.globals.get(key.text)
            )
            self.declared.add(key.text)

    def _check_values(self, instruction: Instruction) -> None:
        name = instruction.name
        for word in expanded_words(instruction):
            parts = parts_of(instruction, word)
            if name == "FROM":
                if (image := expand(parts, self.globals, unset="")) is not None:
                    check_image(word, image)
                continue
            for variable in variables_in(parts):
                if variable.name not in self.scope and not variable.modifier:
                    self._check_unset(instruction, word, variable.name)
            if name == "EXPOSE":
                for port in (expand(parts, self.scope) or "").split():
                    check_port(word, port)
            elif name == "STOPSIGNAL" and (signal := expand(parts, self.scope)):
                check_signal(word, signal)
        if name in ("COPY", "ADD"):
            self._check_destination(instruction)

    def _check_unset(self, instruction: Instruction, word: Word, name: str) -> None:
        """Reports only an out-of-scope global ARG or a typo, since the base image may set any other variable."""
        if _FROM_OUTSIDE.fullmatch(name) or name in self.in_bases:
            return
        place = Word(name, word.start + max(word.text.find(name), 0))
        if name in self.globals and name not in _AUTOMATIC:
            message = f"Usage of undefined variable '${name}': an ARG before FROM needs another ARG inside the stage"
            raise RuleError(message, place, "scope", silent=True)
        meant = self.declared.meant_by(name)
        if meant and meant in self.scope and f"{name}=" not in instruction.joined[max(word.start - 80, 0) : word.start]:
            message = f"Usage of undefined variable '${name}' (did you mean ${meant}?)"
            raise RuleError(message, place, "replace", [meant], silent=True)

    def _check_destination(self, instruction: Instruction) -> None:
        """Requires a trailing slash when there are several sources.

        BuildKit does not require one if the directory exists. A directory that the file has mentioned is assumed to
        exist.
        """
        *sources, destination = instruction.paths()
        path = destination.text
        may_exist = (
            path in self.mentioned or "$" in path or re.fullmatch(r"/(tmp|opt|srv|etc|(usr/)?(local/)?s?bin)", path)
        )
        if len(sources) > 1 and not path.endswith(("/", ".", "\\")) and not may_exist:
            message = (
                f"When using {instruction.name} with more than one source file, "
                "the destination must be a directory and end with a /"
            )
            raise RuleError(message, destination, "replace", [f"{path}/"])
