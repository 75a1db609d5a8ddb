"""Checks references to variables, zones, log formats, upstreams and named locations.

A site file, or a file with an include or a module, may use a name that is declared elsewhere. In such a file, an
unknown name is a fault only if it is a typo of a known one, or if the user says that the file is broken.
"""

from collections.abc import Iterator
from typing import NamedTuple

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.spelling import DeletionIndex
from envhost_configdebug.formats.nginx.syntax.table import BUILT_IN
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.validation import variables
from envhost_configdebug.formats.nginx.validation.addresses import PASSES, split_address
from envhost_configdebug.formats.nginx.validation.arguments import CACHES
from envhost_configdebug.formats.nginx.validation.errors import Place, duplicate, parameter

_ZONE_KEYS = {"limit_req_zone": ("limit_req", "zone"), "limit_conn_zone": ("limit_conn", "zone")}
_ZONE_KEYS |= {f"{each}_cache_path": (f"{each}_cache", "keys_zone") for each in CACHES}
ZONES = tuple(kind for kind, _ in _ZONE_KEYS.values())
_OWN_VARIABLES = frozenset((*variables.BUILT_IN_VARIABLES, *variables.NEWER_VARIABLES))


class Mention(NamedTuple):
    """`kind` is `variable`, `upstream`, `log_format`, `location` or one of `ZONES`."""

    kind: str
    name: str
    directive: Directive
    word: Word

    @property
    def key(self) -> str:
        return _key(self.kind, self.name)


def _key(kind: str, name: str) -> str:
    return name.lower() if kind in ("variable", "upstream") else name


class References:
    def __init__(self, config: Config) -> None:
        self.declarations: list[Mention] = []
        self.uses: list[Mention] = []
        self.is_open = config.is_site
        for directive in config.directives:
            self.is_open = self.is_open or _opens_the_file(directive)
            self.declarations += _declarations(directive)
            self.uses += _uses(directive)
        self._declared: dict[str, dict[str, Mention]] = {}
        for each in self.declarations:
            self._declared.setdefault(each.kind, {}).setdefault(each.key, each)
        self._used = {(each.kind, each.key) for each in self.uses}
        self._typo_index: dict[str, DeletionIndex] = {}
        self._elsewhere = config.elsewhere
        self._given = {(kind, _key(kind, name)) for kind, names in config.elsewhere.items() for name in names}

    def declaration_of(self, use: Mention) -> Mention | None:
        return self._declared.get(use.kind, {}).get(use.key)

    def unknown(self) -> Iterator[Mention]:
        return (use for use in self.uses if not (self.declaration_of(use) or _is_built_in(use) or self.is_given(use)))

    def is_given(self, use: Mention) -> bool:
        """Returns whether the name is declared only by a context file."""
        return (use.kind, use.key) in self._given and not self.declaration_of(use) and not _is_built_in(use)

    def meant_by(self, use: Mention) -> list[str]:
        """Returns the known names that an unknown name may be a typo of."""
        declared = self._declared.get(use.kind, {})
        if use.kind not in self._typo_index:
            self._typo_index[use.kind] = DeletionIndex(
                [*(each.name for each in declared.values()), *self._elsewhere.get(use.kind, ())]
            )
        meant = self._typo_index[use.kind].meant_by(use.name)
        if use.kind == "upstream":
            return [name for name in meant if ("upstream", name.lower()) not in self._used]
        if use.kind == "variable" and len(use.name) > 3:
            meant += variables.built_in_typo_index().meant_by(use.name)
        return meant + (
            ["combined"] if use.kind == "log_format" and DeletionIndex(["combined"]).meant_by(use.name) else []
        )

    def findings(self) -> Iterator[Finding]:
        yield from self._bad_declarations()
        for use in self.unknown():
            if finding := self._unknown(use):
                yield finding
        for use in self.uses:
            declared = self.declaration_of(use)
            if use.kind == "log_format" and declared and declared.word.start > use.word.start:
                yield Finding(use.word.line, f'unknown log format "{use.name}": it is defined only further down')
            if use.kind == "upstream" and declared:
                port = split_address(use.directive.name, use.word.value).port
                if port is not None:
                    message = f'upstream "{use.name}" may not have port {port}'
                    yield Finding(use.word.line, message, "drop", Place(use.directive, use.word, f":{port}"))

    def suspicions(self) -> Iterator[Finding]:
        """Reports the unknown names that `findings` allows.

        A bare host name is reported only if an upstream is unused.
        """
        idle = [
            each.name
            for each in self._declared.get("upstream", {}).values()
            if ("upstream", each.key) not in self._used
        ]
        for use in self.unknown():
            if self._unknown(use):
                continue
            if use.kind != "upstream":
                yield self._undeclared(use, Place(use.directive, use.word, use.name))
            elif idle and split_address(use.directive.name, use.word.value).port is None and _is_bare(use.name):
                place = Place(use.directive, use.word, use.name, idle)
                yield Finding(use.word.line, f'host not found in upstream "{use.name}"', "word", place, silent=True)

    def _bad_declarations(self) -> Iterator[Finding]:
        zones: dict[str, Directive] = {}
        for each in self.declarations:
            place = Place(each.directive, each.word, each.name)
            if each.kind in ZONES:
                if each.name in zones:
                    yield duplicate(each.directive, f'duplicate zone "{each.name}"', zones[each.name])
                zones.setdefault(each.name, each.directive)
            elif each.kind == "variable" and each.word is not each.directive.head:
                if not each.word.value.startswith("$") or not each.name:
                    yield Finding(each.word.line, f'invalid variable name "{each.word.value}"', "dollar", place)
                elif each.key in variables.READ_ONLY and not _in_stream(each.directive):
                    yield Finding(each.word.line, f'the duplicate "{each.name}" variable')

    def _unknown(self, use: Mention) -> Finding | None:
        kind, name, line = use.kind, use.name, use.word.line
        meant = self.meant_by(use)
        place = Place(use.directive, use.word, name, meant or self._declared.get(kind, {}))
        if kind == "variable" and not name:
            return Finding(line, f'invalid variable name in "{use.word.value}"')
        if kind == "upstream":
            address = split_address(use.directive.name, use.word.value)
            needs_port = not address.scheme and address.port is None
            if meant and address.port is None:
                return Finding(line, f'host not found in upstream "{name}"', "word", place, silent=not needs_port)
            if needs_port and (not self.is_open or "." in name or name == "localhost"):
                return Finding(line, f'no port in upstream "{name}"', "word", place)
            return None
        return None if self.is_open and not meant else self._undeclared(use, place)

    def _undeclared(self, use: Mention, place: Place) -> Finding:
        kind, name, line = use.kind, use.name, use.word.line
        if kind == "location":
            return Finding(line, f'could not find named location "{name}"', "word", place, silent=True, may_add=2)
        messages = {"variable": f'unknown "{name}" variable', "log_format": f'unknown log format "{name}"'}
        message = messages.get(kind, f'"{kind}" zone "{name}" is unknown')
        return Finding(line, message, "word", place, may_add=3 if kind == "variable" else 1)


def _is_bare(host: str) -> bool:
    return host != "localhost" and not set(host) & set(".:[")


def _opens_the_file(directive: Directive) -> bool:
    from_module = directive.spec is not None and directive.spec.module not in (BUILT_IN, "newer")
    return from_module or directive.name == "load_module" or directive.includes_unknown


def _in_stream(directive: Directive) -> bool:
    return any(block.name == "stream" for block in directive.ancestors())


def _is_built_in(use: Mention) -> bool:
    if use.kind == "variable":
        return use.key in _OWN_VARIABLES or use.key.startswith(variables.FAMILIES) or _in_stream(use.directive)
    return use.kind == "log_format" and use.name == "combined"


def _declarations(directive: Directive) -> Iterator[Mention]:
    for captured in variables.captured(directive):
        yield Mention("variable", captured, directive, directive.head)
    if directive.is_entry or not directive.args:
        return
    name, first = directive.name, directive.args[0]
    if word := variables.declaring_word(directive):
        yield Mention("variable", word.value.removeprefix("$"), directive, word)
    elif name in ("upstream", "log_format") or (name == "location" and first.value.startswith("@")):
        yield Mention(name, first.value, directive, first)
    elif name in _ZONE_KEYS and (word := parameter(directive, _ZONE_KEYS[name][1])):
        yield Mention(_ZONE_KEYS[name][0], word.value.partition("=")[2].partition(":")[0], directive, word)


def _uses(directive: Directive) -> Iterator[Mention]:
    for word in variables.using_words(directive):
        if "$" in word.value:
            for braced, capture, bare in dict.fromkeys(variables.VARIABLE.findall(word.value)):
                if not capture and not braced.isdigit():
                    yield Mention("variable", braced or bare, directive, word)
    if not directive.spec or not directive.spec.takes(len(directive.args)) or not directive.args:
        return
    name, first, last = directive.name, directive.args[0], directive.args[-1]
    if name in PASSES and "$" not in first.value:
        address = split_address(name, first.value)
        has_prefix = address.scheme or name != "proxy_pass" or directive.context == "stream-server"
        if has_prefix and not address.host.startswith("unix:"):
            yield Mention("upstream", address.host, directive, first)
    elif name == "limit_req":
        if zone := parameter(directive, "zone"):
            yield Mention(name, zone.value.partition("=")[2], directive, zone)
    elif name in ZONES and first.value != "off" and "$" not in first.value:
        yield Mention(name, first.value, directive, first)
    elif name == "access_log" and len(directive.args) > 1 and first.value != "off":
        yield Mention("log_format", directive.args[1].value, directive, directive.args[1])
    elif name in ("try_files", "error_page") and last.value.startswith("@") and "$" not in last.value:
        yield Mention("location", last.value, directive, last)
