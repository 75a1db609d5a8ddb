"""Compares two versions of a file's facts term by term, allowing terms to move within the file."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator

from envhost_configdebug.common.base import Facts, Path
from envhost_configdebug.scoring.broken_files.terms import terms


class TermLosses:
    """The terms that changed facts have lost.

    `gone` maps each changed fact of `base` to its terms that `facts` lacks. `rarer` counts the terms that now occur
    less often in the text. A term that still appears in a new fact counts as lost only if it is in `rarer`. The same
    holds for a term of a key, because `meaning` omits a key whose value is the default. Losing a fact on a `deletable`
    line does not count against a fact that moved.
    """

    def __init__(self, base: Facts, facts: Facts, rarer: Counter[str], deletable: Container[int] = ()) -> None:
        self._base, self._facts = base, facts
        lost, gained = _changed(base, facts), _changed(facts, base)
        needed = {path: fact for path, fact in base.items() if path in facts or fact.line not in deletable}
        old_blocks, new_blocks = _blocks(needed), _blocks(facts)
        self._all_gained = {term for path in gained for term in _terms_in(*_names(path), facts[path].value)}
        arrived = [path for path in gained if path not in base]
        self.new_keys = _terms_in(*(name for path in arrived for name in _names(path)[-1:]))
        elsewhere = {term for path in arrived for term in _terms_in(*_names(path), facts[path].value)}
        before = _count(base, [path for path in lost if path in needed], old_blocks - new_blocks)
        fewer = (before - _count(facts, gained, new_blocks - old_blocks)) & rarer
        self.gone: dict[Path, set[str]] = {}
        for path in lost:
            vanished = _names(step for depth, step in enumerate(path, 1) if path[:depth] not in new_blocks)
            had = _terms_in(base[path].value) + (_terms_in(*vanished) & rarer)
            has = _terms_in(facts[path].value) if path in facts else Counter()
            stays_put = path in facts and not any(isinstance(step, int) for step in path[-1:])
            found, scarce = (elsewhere, rarer) if stays_put else (self._all_gained, fewer)
            self.gone[path] = {term for term in had - has if term in scarce or not (term in found or term in has)}

    def successors(self, path: Path) -> set[str]:
        """Returns the terms that may have replaced the ones that the fact lost."""
        if path not in self._facts:
            return self._all_gained
        return set(_terms_in(self._facts[path].value) - _terms_in(self._base[path].value))


def _changed(one: Facts, other: Facts) -> list[Path]:
    return [path for path, fact in one.items() if path not in other or other[path].value != fact.value]


def _blocks(facts: Facts) -> set[Path]:
    return {path[:depth] for path in facts for depth in range(1, len(path) + 1)}


def _count(facts: Facts, paths: list[Path], blocks: set[Path]) -> Counter[str]:
    return _terms_in(*_names(block[-1] for block in blocks), *(facts[path].value for path in paths))


def _names(steps: Iterable[Hashable]) -> list[Hashable]:
    return [step for step in steps if not isinstance(step, int)]


def _terms_in(*values: Hashable) -> Counter[str]:
    return Counter(term for part in _parts(values) for term in terms(part))


def _parts(value: Hashable) -> Iterator[Hashable]:
    if isinstance(value, tuple):
        yield from (each for part in value for each in _parts(part))
    elif value is not None and value is not True:
        yield value
