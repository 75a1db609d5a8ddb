"""The kinds of fault in nginx files."""

import random
import re
from collections.abc import Iterator

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.equivalence import MultiRepairFault
from envhost_configdebug.common.text import Edit, misspell
from envhost_configdebug.formats.nginx.syntax import edits
from envhost_configdebug.formats.nginx.syntax.table import BUILT_IN, directives
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.syntax.values import choices
from envhost_configdebug.formats.nginx.validation.addresses import split_address, takes_uri
from envhost_configdebug.formats.nginx.validation.references import ZONES, Mention, References
from envhost_configdebug.formats.nginx.validation.variables import FAMILIES

Faults = Iterator[Fault]

_MAX_HINTED = 12
_MAX_RENAMED = 20
_LONG_UNITS = {"k": ("kb", "KB"), "m": ("mb", "MB"), "g": ("gb", "GB")}
_LONG_TIMES = {"s": ("sec", "secs"), "m": ("min", "mins"), "h": ("hr", "hours"), "d": ("days",), "y": ("yr", "year")}
_DISPENSABLE = (
    "root",
    "index",
    "charset",
    "client_max_body_size",
    "access_log",
    "return",
    "try_files",
    "gzip_vary",
    "gzip_comp_level",
    "gzip_min_length",
    "error_page",
    "autoindex",
)
_KEYWORDS = {
    "add_header": ("always",),
    "error_log": ("notice", "warn", "error"),
    "limit_req": ("burst", "nodelay"),
    "listen": ("default_server", "proxy_protocol"),
    "proxy_cache_path": ("inactive", "max_size", "levels"),
    "rewrite": ("permanent", "redirect", "break", "last"),
    "server": ("weight", "max_fails", "fail_timeout", "backup"),
}


def _own(config: Config, *names: str) -> Iterator[Directive]:
    """Yields the built-in directives except `include`. If `names` are given, it yields only those."""
    for each in config.directives:
        if each.spec and each.spec.module == BUILT_IN and each.name != "include" and (not names or each.name in names):
            yield each


def _hintable(config: Config, rng: random.Random, *names: str) -> list[Directive]:
    """Samples the directives that are the first of their name in their block, so that a hint can identify them."""
    firsts = {(each.parent, each.name): each for each in reversed(list(_own(config, *names))) if not each.inside}
    return rng.sample(list(firsts.values()), min(len(firsts), _MAX_HINTED))


def _before_next(config: Config) -> Iterator[tuple[Directive, Directive | None]]:
    """Yields each simple directive, and what follows it in its block."""
    own = set(_own(config))
    for block in (config.root, *config.directives):
        for each, following in zip(block.children, [*block.children[1:], None], strict=False):
            if each in own and not each.inside and (following is None or following.head.leads):
                yield each, following


def _missing_semicolon(text: str, config: Config, rng: random.Random) -> Faults:
    for each, following in _before_next(config):
        assert each.spec
        if not following or following.inside or not each.spec.takes(len(each.args) + 1 + len(following.args)):
            yield Fault([Edit(each.end - 1, each.end, "")])


def _swallowed_directive(text: str, config: Config, rng: random.Random) -> Faults:
    for each, following in _before_next(config):
        if each.name in ("server_name", "index", "gzip_types") and following and following.name in _DISPENSABLE:
            yield Fault([Edit(each.end - 1, each.end, "")])


def _misspelt_directive(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        if len(each.name) > 3 and not each.head.quoted:
            yield Fault([Edit(each.head.start, each.head.end, misspell(each.name, rng))])


def _unclosed_block(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        if each.inside:
            start = text.rfind("\n", 0, each.end) + 1
            alone = text[start : each.end + 1].lstrip(" \t") == "}\n"
            yield Fault([Edit(start, each.end + 1, "") if alone else Edit(each.end - 1, each.end, "")])


def _stray_brace(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        if each.inside and edits.has_own_lines(text, each):
            margin = text[edits.line_start(text, each) : each.head.start]
            yield Fault([Edit(each.end, each.end, f"\n{margin}}}")])


def _boolean_for_flag(text: str, config: Config, rng: random.Random) -> Faults:
    words = {"on": ("true", "yes", "enabled"), "off": ("false", "no", "disabled")}
    for each in _own(config):
        if each.spec and "on" in choices(each.spec.kind(0)) and each.args and each.args[0].value in words:
            word = each.args[0]
            yield Fault([Edit(word.start, word.end, rng.choice(words[word.value]))])


def _long_unit(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        assert each.spec
        for index, word in enumerate(each.args):
            kind = "time" if each.name == "expires" else each.spec.kind(index)
            units = _LONG_UNITS if kind in ("size", "offset") else _LONG_TIMES if kind in ("time", "msec") else {}
            if (found := re.fullmatch(r"([0-9]+)(\w)", word.value)) and found[2] in units:
                yield Fault([Edit(word.start, word.end, found[1] + rng.choice(units[found[2]]))])


def _missing_scheme(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "proxy_pass"):
        word = each.args[0]
        if word.value.startswith("http://") and "$" not in word.value:
            yield Fault([edits.replace_part(text, word, "http://", "")])


def _equals_sign(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        if each.spec and each.spec.counts == (1,) and not each.spec.open_ended and not each.inside:
            yield Fault([Edit(each.head.end, each.head.end, rng.choice((" =", ":")))])


def _duplicate_directive(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        simple = each.spec and each.spec.once and not each.inside and not each.name.endswith("_path")
        if simple and each.parent and edits.has_own_lines(text, each):
            place = rng.choice(each.parent.children)
            if place.head.leads:
                yield Fault([edits.insert_before(text, place, edits.source(text, each))])


def _wrong_context(text: str, config: Config, rng: random.Random) -> Faults:
    """Moves a directive into its first sibling block, where it is not allowed."""
    first_blocks = {each.parent: each for each in reversed(list(_own(config))) if each.inside and each.children}
    for each in _own(config):
        block = first_blocks.get(each.parent)
        movable = not each.inside and edits.has_own_lines(text, each)
        if block and movable and block.name in ("http", "server", "location", "events"):
            inner = block.children[0]
            if block.inside not in directives()[each.name] and inner.head.leads:
                yield Fault([edits.delete(text, each), edits.insert_before(text, inner, edits.source(text, each))])


def _unquoted_value(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "add_header", "auth_basic", "proxy_set_header", "return", "set"):
        for word in each.args:
            if word.quoted and re.fullmatch(r"[^\s\"';{}#\\]+( [^\s\";{}#\\]+)+", word.value):
                yield Fault([Edit(word.start, word.end, word.value)])


def _unclosed_quote(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config):
        if each.args and (word := each.args[-1]).quoted and not each.inside:
            yield Fault([Edit(word.end - 1, word.end, "")])


def _missing_argument(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _hintable(config, rng):
        if each.spec and each.args and len(each.args) == each.spec.counts[0]:
            value = edits.written(text, each.args[-1])
            if "\n" not in value and each.name != "log_format" and not each.name.endswith(("_zone", "_path")):
                yield Fault(
                    [edits.delete_word(text, each.args[-1])], {edits.hint_key("the last argument", each): value}
                )


def _port_out_of_range(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _hintable(config, rng, "listen", "proxy_pass", "fastcgi_pass", "server"):
        word = each.args[0]
        port = split_address(each.name, word.value).port
        if port and "$" not in word.value:
            wrong = port + port
            if int(wrong) > 65535:
                yield Fault([edits.replace_part(text, word, port, wrong)], {edits.hint_key("the port", each): port})


def _misspelt_parameter(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, *_KEYWORDS):
        for word in each.args[2 if each.name in ("add_header", "rewrite") else 1 :]:
            key = word.value.partition("=")[0]
            if key in _KEYWORDS[each.name] and not word.quoted:
                yield Fault([Edit(word.start, word.start + len(key), misspell(key, rng))])


def _no_space_after_if(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "if"):
        yield Fault([Edit(each.head.end, each.args[0].start, "")])


def _colon_after_header(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "add_header", "proxy_set_header"):
        if not each.args[0].quoted:
            yield Fault([Edit(each.args[0].end, each.args[0].end, ":")])


def _misspell_uses(text: str, config: Config, rng: random.Random, *kinds: str) -> Faults:
    """Misspells one use of a name. Renaming the declaration and the other uses to match is also a correct repair."""
    references, own = References(config), set(_own(config))
    uses: dict[tuple[str, str], list[Mention]] = {}
    for use in references.uses:
        uses.setdefault((use.kind, use.key), []).append(use)
    for use in references.uses:
        declared = references.declaration_of(use)
        is_fixed = use.kind == "variable" and not use.key.startswith(FAMILIES)
        if use.kind in kinds and use.directive in own and len(use.name) > 3 and (declared or is_fixed):
            wrong = misspell(use.name, rng)
            typo = edits.replace_part(text, use.word, use.name, wrong)
            same = uses[use.kind, use.key]
            if not declared or declared.word is declared.directive.head or len(same) > _MAX_RENAMED:
                yield Fault([typo])
                continue
            renamed = [edits.replace_part(text, each.word, each.name, wrong) for each in same]
            renamed.append(edits.replace_part(text, declared.word, use.name, wrong))
            yield MultiRepairFault([typo], alternatives=[renamed] * (len(same) == 1), valid=text, others=[renamed])


def _uri_in_proxy_pass(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "proxy_pass"):
        word = each.args[0]
        if not takes_uri(each) and not word.quoted and "$" not in word.value and "unix:" not in word.value:
            yield Fault([Edit(word.end, word.end, "/")])


def _unbalanced_pattern(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _own(config, "location", "rewrite"):
        word = each.args[-1 if each.name == "location" else 0]
        is_pattern = each.name == "rewrite" or each.args[0].value.startswith("~")
        if is_pattern and (found := re.fullmatch(r"[^()]*\([^()]*(?<!\\)(\))\$?", edits.written(text, word))):
            yield Fault([Edit(word.start + found.start(1), word.start + found.end(1), "")])


def _missing_key(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _hintable(config, rng, "ssl_certificate_key"):
        hint = edits.hint_key("the argument", each, each.name)
        yield Fault([edits.delete(text, each)], {hint: edits.written(text, each.args[0])})


def _any_semicolon(text: str, config: Config, rng: random.Random) -> Faults:
    """Removes any `;`. This applies even to a file that contains only includes or directives of other modules."""
    for each in config.directives:
        if text[each.end - 1] == ";":
            yield Fault([Edit(each.end - 1, each.end, "")])


FALLBACK_KINDS: list[FaultKind[Config]] = [FaultKind("missing-semicolon", "easy", _any_semicolon)]
KINDS: list[FaultKind[Config]] = [
    FaultKind("missing-semicolon", "easy", _missing_semicolon),
    FaultKind("misspelt-directive", "easy", _misspelt_directive),
    FaultKind("unclosed-block", "easy", _unclosed_block),
    FaultKind("stray-brace", "easy", _stray_brace),
    FaultKind("boolean-for-flag", "easy", _boolean_for_flag),
    FaultKind("long-unit", "easy", _long_unit),
    FaultKind("missing-scheme", "easy", _missing_scheme),
    FaultKind("equals-or-colon", "easy", _equals_sign),
    FaultKind("duplicate-directive", "medium", _duplicate_directive),
    FaultKind("wrong-context", "medium", _wrong_context),
    FaultKind("unquoted-value", "medium", _unquoted_value),
    FaultKind("unclosed-quote", "medium", _unclosed_quote),
    FaultKind("missing-argument", "medium", _missing_argument),
    FaultKind("port-out-of-range", "medium", _port_out_of_range),
    FaultKind("misspelt-parameter", "medium", _misspelt_parameter),
    FaultKind("no-space-after-if", "medium", _no_space_after_if),
    FaultKind("misspelt-variable", "medium", lambda *given: _misspell_uses(*given, "variable")),
    FaultKind("unknown-zone-or-format", "hard", lambda *given: _misspell_uses(*given, "log_format", *ZONES)),
    FaultKind("uri-in-proxy-pass", "hard", _uri_in_proxy_pass),
    FaultKind("unbalanced-pattern", "hard", _unbalanced_pattern),
    FaultKind("missing-certificate-key", "hard", _missing_key),
    FaultKind(
        "swallowed-directive",
        "hard",
        _swallowed_directive,
        harm="After a list with no `;`, the next directive is read as more of the list and never takes effect.",
    ),
    FaultKind(
        "colon-after-header-name",
        "hard",
        _colon_after_header,
        harm="The header goes out as `Name:: value`, so its receiver refuses or misreads it.",
    ),
    FaultKind(
        "misspelt-upstream",
        "hard",
        lambda *given: _misspell_uses(*given, "upstream"),
        harm="The name is looked up in DNS: nginx does not start, or sends the traffic to whatever answers.",
    ),
    FaultKind(
        "unknown-named-location",
        "hard",
        lambda *given: _misspell_uses(*given, "location"),
        harm="Every request that falls back to the named location gets a 500.",
    ),
]
