"""Converts a submission's facts to the spelling used by the file that they are compared with."""

from collections.abc import Callable, Hashable, Iterable

from envhost_configdebug.common.base import AnyFormat, Fact, Facts, Path
from envhost_configdebug.common.equivalence import NormalForm, Values
from envhost_configdebug.formats.actions import equivalents as actions
from envhost_configdebug.formats.compose import equivalents as compose
from envhost_configdebug.formats.dockerfile import equivalents as dockerfile
from envhost_configdebug.formats.kubernetes import equivalents as kubernetes
from envhost_configdebug.formats.nginx import equivalents as nginx

_NORMAL_FORMS: dict[str, Callable[[Values], NormalForm]] = {
    "compose": compose.normal_form,
    "dockerfile": dockerfile.normal_form,
    "github-actions": actions.normal_form,
    "kubernetes": kubernetes.normal_form,
    "nginx": nginx.normal_form,
}


def with_known_spellings(format: AnyFormat, facts: Facts, original: Values, others: Iterable[Values] = ()) -> Facts:
    """Replaces each fact with its equivalent in `original` or `others`, and drops newly stated defaults."""
    if format.file_type not in _NORMAL_FORMS:
        return facts
    normal = _NORMAL_FORMS[format.file_type](original)
    known = dict.fromkeys(pair for values in (original, *others) for pair in values.items())
    absent = [pair for pair in known if pair[0] not in facts or facts[pair[0]].value != pair[1]]
    spellings = {normal(*pair): pair for pair in reversed(absent)}
    paths = {form[0]: pair[0] for form, pair in spellings.items() if form}
    # Keep a default that the original also states, even if its enclosing block was renamed.
    written = {(path[-1:], value) for path, value in absent}
    result: Facts = {}
    for path, fact in facts.items():
        pair: tuple[Path, Hashable] = (path, fact.value)
        if pair not in known:
            form = normal(*pair) or (pair if (path[-1:], fact.value) in written else None)
            if form is None:
                continue
            same = spellings.get(form) or (paths.get(form[0], path), fact.value)
            if same[0] == path or not (same[0] in facts or same[0] in result):
                pair = same
        result[pair[0]] = Fact(pair[1], fact.line)
    return result
