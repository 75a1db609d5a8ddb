"""The directives that nginx and its common modules know, read from directives.txt."""

import functools
from importlib import resources
from typing import NamedTuple

from envhost_configdebug.formats.nginx.syntax.spelling import DeletionIndex

BUILT_IN = "nginx"
DATA_BLOCKS = ("map", "geo", "types", "split_clients", "charset_map", "geoip2", "match", "mgmt")
"""Blocks that hold entries of their own kind in place of directives."""


class Spec(NamedTuple):
    module: str
    contexts: tuple[str, ...]
    counts: tuple[int, ...]
    open_ended: bool
    block: bool
    once: bool
    kinds: tuple[str, ...]

    def takes(self, count: int) -> bool:
        return count in self.counts or (self.open_ended and count > self.counts[0])

    def kind(self, index: int) -> str:
        return self.kinds[min(index, len(self.kinds) - 1)]


@functools.cache
def directives() -> dict[str, dict[str, Spec]]:
    """Returns each directive's rules, keyed by name and then by context."""
    table: dict[str, dict[str, Spec]] = {}
    module = ""
    for line in resources.files(__package__).joinpath("directives.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            module = line.strip("[]")
        elif line and not line.startswith("#"):
            name, contexts, count, repeat, kinds = line.split("; ")
            lua = name.endswith("_by_lua_block")  # The lexer gives the block as one more argument.
            counts = tuple(int(each) + lua for each in count.strip("+{}").split(","))
            block = "{}" in count and not lua
            spec = Spec(
                module, tuple(contexts.split()), counts, "+" in count, block, repeat == "once", tuple(kinds.split(","))
            )
            for context in spec.contexts:
                table.setdefault(name, {}).setdefault(context, spec)
    return table


@functools.cache
def _typo_index() -> DeletionIndex:
    return DeletionIndex(directives())


def meant_directive(written: str, context: str, block: bool) -> str | None:
    """Returns the directive that an unknown name misspells, if it is allowed in this context and form."""
    for name in _typo_index().meant_by(written):
        spec = directives()[name].get(context)
        if spec and spec.block == block:
            return name
    return None


def inner_context(name: str, context: str) -> str:
    """Returns the context inside the block `name`, which is itself in `context`."""
    if name == "if":
        return "server-if" if context in ("server", "server-if") else "location-if"
    if name in ("server", "upstream") and context in ("stream", "mail", "rtmp"):
        return f"{context}-{name}"
    return name
