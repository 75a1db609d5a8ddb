"""Checks the repair of an event that has both a filter and the matching `-ignore` filter, which GitHub rejects.

A correct repair merges the two lists, with each ignored pattern negated by `!` and placed after the included ones.
"""

import re
from collections.abc import Iterator

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.syntax.workflow import Workflow, listed

_MAX_PATTERNS = 100


def lost_patterns(broken: Workflow, repaired: Workflow) -> Iterator[str]:
    """Yields the patterns that no longer have an effect.

    An ignored pattern that overlaps no included one never had any.
    """
    for name, event in broken.root["on"].fields.items():
        after = repaired.root["on"][name]
        for key in ("branches", "tags", "paths"):
            wanted, ignored = _patterns(event[key]), _patterns(event[f"{key}-ignore"])
            if not (wanted and ignored and after):
                continue
            if wanted == ["**"] and not after[key]:
                yield from (each for each in ignored if each not in _patterns(after[f"{key}-ignore"]))
                continue
            places = {each.raw: index for index, each in enumerate(listed(after[key]))}
            yield from (each for each in wanted if each not in places)
            for each in ignored:
                overlapping = (places.get(other, -1) for other in wanted if _may_overlap(each, other))
                if places.get(f"!{each}", -1) < max(overlapping, default=-1):
                    yield each


def _patterns(node: Node) -> list[str]:
    return [each.raw for each in listed(node)[:_MAX_PATTERNS]]


def _may_overlap(one: str, other: str) -> bool:
    """Compares the prefixes before the first wildcard.

    A newline is appended, so a pattern without one must match whole.
    """
    first, second = sorted(re.split(r".?[?+]|[*\[]", f"{each}\n", maxsplit=1)[0] for each in (one, other))
    return second.startswith(first)
