"""Checks that the proxy buffer sizes are consistent. Each block inherits them from its parent."""

from collections.abc import Iterator, Mapping

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.syntax.values import size
from envhost_configdebug.formats.nginx.validation.arguments import CACHES

_SETTINGS = ("buffer_size", "buffers", "busy_buffers_size")
_NAMES = frozenset(f"{prefix}_{setting}" for prefix in CACHES for setting in _SETTINGS)
_PAGE = 4096


def check_buffers(block: Directive, is_open: bool, inherited: Mapping[str, Directive]) -> Iterator[Finding]:
    """Checks a block and its descendants. If `is_open`, another file may set a size, so no default is assumed."""
    own = {child.name: child for child in block.children if child.name in _NAMES and _has_sizes(child)}
    settings = {**inherited, **own}
    if block.inside == "server" or (own and block.inside == "location"):
        for prefix in CACHES if settings else ():
            yield from _check(prefix, settings, is_open)
    for child in block.children:
        if child.inside in ("http", "server", "location"):
            yield from check_buffers(child, is_open, settings)


def _has_sizes(directive: Directive) -> bool:
    spec = directive.spec
    return bool(spec and spec.takes(len(directive.args)) and all(map(size, directive.values)))


def _sizes(directive: Directive | None, *default: int) -> list[int]:
    return [size(value) or 0 for value in directive.values] if directive else list(default)


def _check(prefix: str, settings: Mapping[str, Directive], is_open: bool) -> Iterator[Finding]:
    first, buffers, busy = (settings.get(f"{prefix}_{each}") for each in _SETTINGS)
    count, each = _sizes(buffers, 8, _PAGE)
    largest = max(each, *_sizes(first, _PAGE))
    (needed,) = _sizes(busy, 2 * largest)
    blamed = busy or first or buffers
    if buffers and count < 2:
        yield Finding(buffers.line, f'there must be at least 2 "{prefix}_buffers"')
    elif blamed and (not is_open or (first and buffers)) and not largest <= needed <= (count - 1) * each:
        message = (
            f'"{prefix}_busy_buffers_size" must be at least "{prefix}_buffer_size", '
            f'and less than the size of all "{prefix}_buffers" minus one buffer'
        )
        others = tuple(each.line for each in (first, buffers) if each and each is not blamed)
        yield Finding(blamed.line, message, may_add=1, other_lines=others)
