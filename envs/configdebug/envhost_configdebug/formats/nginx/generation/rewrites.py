"""Writes an nginx file in other ways that mean the same."""

import random
from collections.abc import Iterator

from envhost_configdebug.common.text import Edit, apply
from envhost_configdebug.formats.nginx.syntax.lexer import quote
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.syntax.values import amount


def rewrites(config: Config, rng: random.Random) -> Iterator[str]:
    if config.syntax_findings:
        return
    text = config.text
    plain = [each for each in config.directives if each.spec and each.name != "if" and "lua" not in each.name]
    yield apply(text, [Edit(word.start, word.end, quote(word.value)) for each in plain for word in each.args])
    yield apply(text, [edit for each in plain for edit in _long_forms(each)])
    yield " ".join(_flat(text, each) for each in config.root.children) + "\n"
    yield "\n".join(_flat(text, each, rng) for each in config.root.children) + "\n"


def _long_forms(directive: Directive) -> Iterator[Edit]:
    assert directive.spec
    for index, word in enumerate(directive.args):
        kind = directive.spec.kind(index)
        known = amount(kind, word.value)
        if kind in ("size", "offset", "msec") and known is not None:
            yield Edit(word.start, word.end, f"{known}ms" if kind == "msec" else str(known))
        elif directive.name == "listen" and not index and word.value.isdigit():
            yield Edit(word.start, word.end, f"*:{word.value}")


def _flat(text: str, directive: Directive, rng: random.Random | None = None) -> str:
    """Formats the directive on one line.

    With `rng`, directives that may appear only once move to the start of their block.
    """
    if not directive.inside:
        words = " ".join(text[word.start : word.end] for word in (directive.head, *directive.args))
        return words if "_by_lua_block" in directive.name else f"{words};"
    children = directive.children
    if rng:
        moved = [each for each in children if each.spec and each.spec.once and each.context != "upstream"]
        children = rng.sample(moved, len(moved)) + [each for each in children if each not in moved]
    header = text[directive.head.start : (directive.args or [directive.head])[-1].end]
    return f"{header} {{ {' '.join(_flat(text, each, rng) for each in children)} }}"
