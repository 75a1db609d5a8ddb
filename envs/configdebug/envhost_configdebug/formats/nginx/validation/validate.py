"""Applies every rule to a parsed nginx file, in the order in which nginx itself would."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.syntax.table import directives
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.validation.arguments import RULES, check_entry
from envhost_configdebug.formats.nginx.validation.blocks import check_blocks
from envhost_configdebug.formats.nginx.validation.buffers import check_buffers
from envhost_configdebug.formats.nginx.validation.errors import RuleError, require
from envhost_configdebug.formats.nginx.validation.references import References

_LONGEST_WORD = 4095


def findings(config: Config) -> list[Finding]:
    found = [*config.syntax_findings, *_each_directive(config), *check_blocks(config)]
    references = References(config)
    found += [*references.findings(), *check_buffers(config.root, references.is_open, {})]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.line)


def from_loaded_modules(config: Config) -> set[Directive]:
    """Returns the unknown directives that a loaded module may define. Typos of known directives are excluded."""
    if not config.root.named("load_module"):
        return set()
    unknown = (each for each in config.directives if not each.is_entry and each.name not in directives())
    return {each for each in unknown if each.name.isidentifier()}


def _each_directive(config: Config) -> Iterator[Finding]:
    unchecked = from_loaded_modules(config)
    for directive in config.directives:
        if directive.parent in unchecked:
            unchecked.add(directive)
        if directive in unchecked:
            continue
        try:
            _check(directive)
        except RuleError as refused:
            yield refused.finding(directive)
            if directive.inside and (not directive.spec or not directive.spec.block):
                unchecked.add(directive)


def _check(directive: Directive) -> None:
    head, name, spec = directive.head, directive.name, directive.spec
    for word in directive.args:
        if word.end - word.start > _LONGEST_WORD and not name.endswith("_by_lua_block"):
            raise RuleError(f'too long parameter "{word.value[:10]}..." started')
    if directive.is_entry:
        check_entry(directive)
        return
    if head.value not in directives():
        raise RuleError(f'unknown directive "{head.value}"', head, code="name")
    if not spec:
        raise RuleError(f'"{name}" directive is not allowed here', code="context")
    if directive.inside and not spec.block:
        raise RuleError(f'directive "{name}" is not terminated by ";"')
    if spec.block and not directive.inside:
        raise RuleError(f'directive "{name}" has no opening "{{"')
    if not spec.takes(len(directive.args)):
        raise RuleError(f'invalid number of arguments in "{name}" directive', code="count")
    if spec.kinds != ("text",):
        for index, word in enumerate(directive.args):
            require(directive, word, spec.kind(index))
    if rule := RULES.get(name):
        rule(directive)
