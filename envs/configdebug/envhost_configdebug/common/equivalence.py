"""What a format adds for grading alone: further spellings of a fact, and further repairs of a fault.

The injector's choices depend on `meaning` and on a fault's `alternatives`, so a change to those would change the
released scenarios. It never sees anything here.
"""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from envhost_configdebug.common.base import Facts, Fault, Path
from envhost_configdebug.common.text import Edit

Values = Mapping[Path, Hashable]
NormalForm = Callable[[Path, Hashable], tuple[Path, Hashable] | None]
"""Gives equivalent facts the same path and value, and None to one that only writes out a default."""

_NEEDLESS_BRACES = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*)\}(?!\w)")


@dataclass(frozen=True)
class MultiRepairFault(Fault):
    """A fault that is also repaired by each of `others`, which are edits to the text `valid`."""

    valid: str = ""
    others: Sequence[Sequence[Edit]] = ()


def values_of(facts: Facts) -> dict[Path, Hashable]:
    """Returns the facts without their line numbers."""
    return {path: fact.value for path, fact in facts.items()}


def with_strings(value: Hashable, change: Callable[[str], str]) -> Hashable:
    """The value with every string in it changed, at any depth of plain tuples."""
    if type(value) is tuple:
        return tuple(with_strings(part, change) for part in value)
    return change(value) if isinstance(value, str) else value


def without_braces(text: str) -> str:
    """`$NAME` for `${NAME}`, where a shell would read them alike."""
    return _NEEDLESS_BRACES.sub(r"$\1", text)


def short_image(image: str) -> str:
    """An image's name without the registry, namespace and tag that are understood."""
    return re.sub(r"^(?:(?:index\.)?docker\.io/)?(?:library/(?=[^/]+$))?|:latest$", "", image)
