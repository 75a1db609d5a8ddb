"""Findings that are often intentional in a Dockerfile. They count only if the user says that the file is broken."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.dockerfile.syntax.expansion import variables_in
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.validation.arguments import expanded_words, parts_of


def findings(file: Dockerfile) -> Iterator[Finding]:
    """Reports a variable that is set only in another stage or further down. The base image may also set it."""
    settings = (each for stage in file.stages for each in stage.body if each.name in ("ARG", "ENV"))
    first_set: dict[str, int] = {}
    for each in settings:
        for key, _ in each.pairs():
            first_set.setdefault(key.text, each.line)
    scopes: dict[str, set[str]] = {}
    for stage in file.stages:
        base = [word.text.lower() for word in stage.base.words()] if stage.base else []
        scope = scopes[stage.name] = {*scopes.get(base[0], ())} if base else set()
        for each in stage.body:
            scope.update(key.text for key, _ in (each.pairs() if each.name in ("ARG", "ENV") else ()))
            used = (variable for word in expanded_words(each) for variable in variables_in(parts_of(each, word)))
            for name in dict.fromkeys(variable.name for variable in used if not variable.modifier):
                if name in first_set and name not in scope and name not in ("PATH", "HOME", "USER"):
                    message = f"Usage of undefined variable '${name}': no ARG or ENV above it in this stage sets it"
                    yield Finding(each.line, message, silent=True, may_add=1, other_lines=(first_set[name],))
