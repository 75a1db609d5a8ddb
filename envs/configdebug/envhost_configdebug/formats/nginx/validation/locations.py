"""The rules for `location`, and for routing directives such as `if`, `rewrite` and `return`."""

import re

from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.syntax.values import number
from envhost_configdebug.formats.nginx.validation.errors import RuleError, require, require_pattern

_MODIFIERS = ("=", "^~", "~*", "~")
_REWRITE_FLAGS = ("last", "break", "redirect", "permanent")
_METHODS = "GET|HEAD|POST|PUT|DELETE|MKCOL|COPY|MOVE|OPTIONS|PROPFIND|PROPPATCH|LOCK|UNLOCK|PATCH"


def match_of(location: Directive) -> tuple[str, str]:
    """Returns a location's modifier and what it matches. The two may be written with no space between."""
    values = location.values
    if len(values) != 1:
        return (values[0], " ".join(values[1:])) if values else ("", "")
    modifier = next((each for each in ("=", "~*", "~") if values[0].startswith(each)), "")
    return modifier, values[0][len(modifier) :]


def check_location(directive: Directive) -> None:
    modifier, path = match_of(directive)
    word = directive.args[-1]
    if len(directive.args) == 2 and modifier not in _MODIFIERS:
        raise RuleError(f'invalid location modifier "{modifier}"', directive.args[0])
    if modifier.startswith("~"):
        require_pattern(word, path)
    outer = directive.parent
    if not outer or outer.name != "location":
        return
    outer_modifier, outer_path = match_of(outer)
    if outer_modifier == "=" or _is_named(outer):
        kind = "exact" if outer_modifier == "=" else "named"
        raise RuleError(f'location "{path}" cannot be inside the {kind} location "{outer_path}"', code="context")
    if _is_named(directive):
        raise RuleError(f'named location "{path}" can be on the server level only', code="context")
    if not modifier.startswith("~") and not path.startswith(outer_path):
        raise RuleError(f'location "{path}" is outside location "{outer_path}"', code="context")


def _is_named(location: Directive) -> bool:
    return len(location.args) == 1 and location.args[0].value.startswith("@")


def condition_of(directive: Directive) -> list[Word] | None:
    """Returns the words between the parentheses of an `if`; None if it has no parentheses."""
    words = list(directive.args)
    if not words or not words[0].value.startswith("(") or not words[-1].value.endswith(")"):
        return None
    words[0] = words[0]._replace(value=words[0].value[1:])
    words[-1] = words[-1]._replace(value=words[-1].value[:-1])
    return [word for index, word in enumerate(words) if word.value or 0 < index < len(words) - 1]


def check_if(directive: Directive) -> None:
    words = condition_of(directive)
    if not words:
        raise RuleError(f'invalid condition "{" ".join(directive.values)}"')
    first = words[0]
    if re.fullmatch("!?-[fdex]", first.value) and len(words) == 2:
        return
    if not first.value.startswith("$") or len(first.value) < 2 or len(words) not in (1, 3):
        raise RuleError(f'invalid condition "{first.value}"', first)
    if not re.fullmatch(r"\$\w+", first.value):
        raise RuleError(f'unknown "{first.value[1:]}" variable', first)
    if len(words) == 1:
        return
    if words[1].value in ("~", "~*", "!~", "!~*"):
        require_pattern(words[2], words[2].value)
    elif words[1].value not in ("=", "!="):
        raise RuleError(f'unexpected "{words[1].value}" in condition', words[1], known=["=", "!="])


def check_rewrite(directive: Directive) -> None:
    pattern, replacement, *flags = directive.args
    require_pattern(pattern, pattern.value)
    if not replacement.value:
        raise RuleError("empty replacement", replacement)
    if flags and flags[0].value not in _REWRITE_FLAGS:
        raise RuleError(f'invalid parameter "{flags[0].value}" in "rewrite" directive', flags[0], known=_REWRITE_FLAGS)


def check_return(directive: Directive) -> None:
    word = directive.args[0]
    is_url = len(directive.args) == 1 and word.value.startswith(("http://", "https://", "$scheme"))
    code = number(word.value)
    if directive.context != "stream-server" and not is_url and (code is None or code > 999):
        raise RuleError(f'invalid return code "{word.value}"', word)


def check_try_files(directive: Directive) -> None:
    last = directive.args[-1]
    code = number(last.value[1:])
    if last.value.startswith("=") and (code is None or code > 999):
        raise RuleError(f'invalid code "{last.value}" in "try_files" directive', last)


def check_error_page(directive: Directive) -> None:
    codes = directive.args[:-1]
    if codes[-1].value.startswith("="):
        answer = codes.pop()
        if not codes or (answer.value != "=" and number(answer.value[1:]) is None):
            raise RuleError(f'invalid value "{answer.value}" in "error_page" directive', answer)
    for word in codes:
        require(directive, word, "300..498|500..599")


def check_limit_except(directive: Directive) -> None:
    for word in directive.args:
        if word.value.upper() not in _METHODS.split("|"):
            raise RuleError(f'invalid method "{word.value}"', word, known=_METHODS.split("|"))


def check_root(directive: Directive) -> None:
    word = directive.args[0]
    if found := re.search(r"\$\{?(document_root|realpath_root)", word.value):
        raise RuleError(f'the ${found[1]} variable cannot be used in the "{directive.name}" directive', word)
    if directive.name == "alias" and directive.parent and _is_named(directive.parent):
        raise RuleError('the "alias" directive cannot be used inside the named location')


def check_server_name(directive: Directive) -> None:
    for word in directive.args:
        name = word.value
        if name.startswith("~"):
            require_pattern(word, name[1:])
        elif name == "." or (name.startswith("*") and (len(name) < 3 or name[1] != ".")):
            raise RuleError(f'server name "{name}" is invalid', word)
