"""Equivalent spellings and repairs that are used only for grading.

Fault injection depends on `meaning` and on each fault's `alternatives`, so changing either would change the released
scenarios. Injection never uses the definitions in this module, so new equivalences belong here.
"""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from envhost_configdebug.common.base import Facts, Fault, Path
from envhost_configdebug.common.text import Edit

Values = Mapping[Path, Hashable]
NormalForm = Callable[[Path, Hashable], tuple[Path, Hashable] | None]
"""Maps equivalent facts to the same path and value. It returns None for a fact that only states a default."""

_NEEDLESS_BRACES = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*)\}(?!\w)")


@dataclass(frozen=True)
class MultiRepairFault(Fault):
    """A fault with further correct repairs. Each of `others` is a list of edits to the text `valid`."""

    valid: str = ""
    others: Sequence[Sequence[Edit]] = ()


def values_of(facts: Facts) -> dict[Path, Hashable]:
    """Returns the facts without their line numbers."""
    return {path: fact.value for path, fact in facts.items()}


def with_strings(value: Hashable, change: Callable[[str], str]) -> Hashable:
    """Applies `change` to every string in the value, including those in nested plain tuples."""
    if type(value) is tuple:
        return tuple(with_strings(part, change) for part in value)
    return change(value) if isinstance(value, str) else value


def without_braces(text: str) -> str:
    """Replaces `${NAME}` with `$NAME` wherever a shell treats the two alike."""
    return _NEEDLESS_BRACES.sub(r"$\1", text)


def short_image(image: str) -> str:
    """Removes the default registry, namespace and tag from an image's name."""
    return re.sub(r"^(?:(?:index\.)?docker\.io/)?(?:library/(?=[^/]+$))?|:latest$", "", image)
