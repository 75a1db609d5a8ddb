"""Encodes a sequence as ranges copied from an earlier sequence, and runs of new items.

It is used for messages, tokens and text. difflib takes quadratic time on a long context, so this module indexes the
earlier sequence in blocks, as rsync does.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from typing import NamedTuple

Items = str | bytes | tuple[Hashable, ...]
_CANDIDATES = 8


class Run(NamedTuple):
    """A range of items. It refers to the earlier sequence if `is_copied`, and otherwise to the new sequence."""

    is_copied: bool
    start: int
    stop: int


def runs(old: Items, new: Items, block: int) -> Iterator[Run]:
    """Yield the runs that make up `new`. A match that is shorter than two blocks may be missed."""
    done = position = resume = shared(old, 0, new, 0)
    if done:
        yield Run(True, 0, done)
    places: dict[Items, list[int]] = {}
    if done < len(old):  # If `new` only appends to `old`, there is nothing to search for.
        for start in range(0, len(old) - block + 1, block):
            places.setdefault(old[start : start + block], []).append(start)
    while places and position + block <= len(new):
        if not (found := places.get(new[position : position + block])):
            position += 1
            continue
        near = bisect_left(found, resume)
        candidates = (*found[near : near + _CANDIDATES], found[0])
        length, start = max(((shared(old, each, new, position), each) for each in candidates), key=lambda it: it[0])
        resume = start + length
        while position > done and start and old[start - 1] == new[position - 1]:
            position, start = position - 1, start - 1
        if position > done:
            yield Run(False, done, position)
        yield Run(True, start, resume)
        done = position = position + resume - start
    if done < len(new):
        yield Run(False, done, len(new))


def shared(old: Items, start: int, new: Items, position: int) -> int:
    """Return the length of the common prefix from these positions. Comparing slices is much faster than a loop."""
    most, length, stride = min(len(old) - start, len(new) - position), 0, 1
    while stride := min(stride, most - length):
        if old[start + length : start + length + stride] == new[position + length : position + length + stride]:
            length, stride = length + stride, stride * 2
        else:
            most, stride = length + stride - 1, stride // 2
    return length
