"""Rewrites a submission's facts in the spelling of the file that they are compared with."""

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
    """Each fact that is equivalent to one of `original` or `others` becomes that one. A new default is dropped."""
    if format.file_type not in _NORMAL_FORMS:
        return facts
    normal = _NORMAL_FORMS[format.file_type](original)
    known = dict.fromkeys(pair for values in (original, *others) for pair in values.items())
    absent = [pair for pair in known if pair[0] not in facts or facts[pair[0]].value != pair[1]]
    spellings = {normal(*pair): pair for pair in reversed(absent)}
    paths = {form[0]: pair[0] for form, pair in spellings.items() if form}
    # A default that the original writes out is not new under a renamed block.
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
