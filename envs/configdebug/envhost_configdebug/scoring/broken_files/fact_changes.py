"""Separates the changes to a broken file's facts that belong to a repair from those that are damage."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import Any

from envhost_configdebug.common.base import Facts, Path
from envhost_configdebug.common.text import closest
from envhost_configdebug.documents.syntax.nodes import leaf
from envhost_configdebug.scoring.broken_files.faulty_places import FaultyPlaces, words
from envhost_configdebug.scoring.injected_faults import value_at

_MAX_SUCCESSORS = 20
_REWRITES_PER_FAULT = 4
_LONG_VALUE = 5
_EMPTY = (None, "", leaf([]), leaf({}))


class FactChanges:
    """The facts that a submission lost and gained. `explain` removes those that belong to a repair."""

    def __init__(self, base: Facts, facts: Facts, places: FaultyPlaces) -> None:
        self._base, self._places = base, places
        self.lost = {path: fact for path, fact in base.items() if path not in facts or facts[path].value != fact.value}
        self.gained = {path: fact for path, fact in facts.items() if path not in base or path in self.lost}

    def explain(self, faults: int, oracle_changes: Sequence["FactChanges"]) -> None:
        """Removes the changes that a repair explains.

        `oracle_changes` has the changes of each of the oracle's repairs.
        """
        for repair in oracle_changes:
            self._repeated(repair)
        self._moved(lambda path, value: (_last_name(path), value))
        self._moved(lambda path, value: value if isinstance(value, str) and value else path)
        self._rewritten(faults)
        self._deleted()
        self._renamed(faults)
        self._respelled()
        self._added({path for repair in oracle_changes for path in self._shared_with(repair)})

    def _repeated(self, repair: "FactChanges") -> None:
        """Explains a replacement that the oracle also made."""
        if repair.lost and 0 < len(self._shared_with(repair)) == len(repair.gained):
            for path in repair.gained:
                del self.gained[path]
            for path in repair.lost.keys() - self.gained.keys():
                self.lost.pop(path, None)

    def _shared_with(self, repair: "FactChanges") -> list[Path]:
        return [path for path, fact in repair.gained.items() if value_at(self.gained, path) == fact.value]

    def _moved(self, identity: Callable[[Path, Hashable], Hashable]) -> None:
        """Explains a value that moved to another path, because a header or the nesting changed."""
        arrivals: dict[Hashable, list[Path]] = defaultdict(list)
        for path, fact in reversed(self.gained.items()):
            arrivals[identity(path, fact.value), fact.value].append(path)
        for path, fact in list(self.lost.items()):
            found = arrivals[identity(path, fact.value), fact.value] if fact.line in self._places.movable else None
            if found and not self._only_changes_key(path, found[-1]):
                del self.lost[path], self.gained[found.pop()]

    def _only_changes_key(self, old: Path, new: Path) -> bool:
        """Returns whether a wrong value was only moved under an unrelated key that happens to accept it."""
        fact, names = self.lost[old], (str(_last_name(old)), str(_last_name(new)))
        if fact.line not in self._places.wrong_values or fact.value != self.gained[new].value:
            return False
        return fact.value not in (*_EMPTY, True, ()) and names[0] != names[1] and not closest(names[0], names[1:])

    def _rewritten(self, faults: int) -> None:
        """Explains a new value in a statement that may change.

        The number of values is limited, for files with long lines.
        """
        unsettled = (path for path in self.lost if path not in self._places.settled)
        changeable = [path for path in unsettled if self.lost[path].line in self._places.changeable]
        left = _REWRITES_PER_FAULT * faults
        said = {word for path, fact in self.gained.items() for word in words((path[-1:], fact.value))}
        for path in sorted(changeable, key=lambda path: path not in self.gained):
            successor = path if path in self.gained else self._successor(path)
            if successor is None or self._only_changes_key(path, successor):
                continue
            if self._is_gone(path, self.gained[successor].value, said):
                del self.gained[successor]
            elif successor != path or left:
                left -= successor == path
                del self.lost[path], self.gained[successor]

    def _is_gone(self, path: Path, new: Hashable, said: set[str]) -> bool:
        """Returns whether a fact was replaced by an empty value, by the next item of its list, or by a stub for a long
        value.

        `said` contains the words of all new facts, because a repair may split a long value among several facts.
        """
        old = self.lost[path].value
        if new in _EMPTY:
            return old not in _EMPTY
        if path and isinstance(index := path[-1], int):
            following = self.lost.get((*path[:-1], index + 1))
            if following and following.value == new and following.line not in self._places.blamed:
                return True
        known = set(words(old))
        return len(known) >= _LONG_VALUE and 2 * len(words(new)) < len(known) and 3 * len(known & said) <= len(known)

    def _deleted(self) -> None:
        """Explains permitted deletions.

        If a line has several facts, only the innermost that a finding names may be deleted.
        """
        places = self._places
        named = {path: self._named_part(path) for path, fact in self._base.items() if fact.line in places.deletable}
        outer = {(self._base[path].line, part[:depth]) for path, part in named.items() for depth in range(len(part))}
        for path, part in named.items():
            if (self._base[path].line, part) not in outer:
                self.lost.pop(path, None)

    def _named_part(self, path: Path) -> Path:
        """Returns the path up to the last of its steps that a finding names."""
        names = (set() if isinstance(step, int) else set(words(step)) for step in path)
        depths = (depth for depth, name in enumerate(names, 1) if name and name <= self._places.reported)
        return path[: max(depths, default=0)]

    def _successor(self, path: Path) -> Path | None:
        """Returns the nearest new fact that replaces the fact at `path`.

        A block that was only emptied does not count.
        """
        new = [each for each in self.gained if each not in self._base and each != path[: len(each)]]
        for depth in range(len(path), max(len(path) - 3, -1), -1):
            block, inner = path[:depth], path[: depth + 1]
            beside = (each for each in new if each[:depth] == block and each[: depth + 1] != inner)
            near = (each for each in beside if depth or len(each) <= 2)
            for each in islice(near, _MAX_SUCCESSORS):
                if depth == len(path) or self._are_related(path, each, depth):
                    return each
        return None

    def _are_related(self, old: Path, new: Path, depth: int) -> bool:
        """Returns whether the facts are items of one list or are similar, or whether a finding names the new one."""
        before, after = (*old[depth:], self.lost[old].value), (*new[depth:], self.gained[new].value)
        if before[1:] == after[1:] or isinstance(before[0], int):
            return True
        known, said = ([word for part in parts if part for word in words(part)][:20] for parts in (before, after))
        if self._places.reported.intersection(words(after[0])):
            # The key that a finding asks for may take the place of a faulty statement, but not of its neighbour.
            is_alike = closest(str(before[0]), [str(after[0])]) or (before[-1] == after[-1] and before[-1] is not True)
            return bool(is_alike) or self.lost[old].line in self._places.blamed
        return any(word in known or closest(word, known) for word in said)

    def _renamed(self, faults: int) -> None:
        """Explains a declaration that was renamed to match the faulty reference."""
        arrivals = {
            rest: (path, part)
            for path, fact in self.gained.items()
            for rest, part in _each_part(path, fact.value)
            if isinstance(part, str) and words(part) and self._places.stated.issuperset(words(part))
        }
        renames: set[tuple[Hashable, Hashable]] = set()
        for path, fact in list(self.lost.items()):
            for rest, old in _each_part(path, fact.value):
                successor, new = arrivals.get(rest, ((), ""))
                if successor in self.gained and new and len(renames | {(old, new)}) <= faults:
                    renames.add((old, new))
                    del self.lost[path], self.gained[successor]
                    break

    def _respelled(self) -> None:
        """Explains a name inside a longer value, such as a script, that was changed to the spelling in the finding."""
        for path in [path for path in self.lost if path in self.gained]:
            before, after = (set(words(facts[path].value)) for facts in (self.lost, self.gained))
            old, new = list(before - after), list(after - before)
            if len(old) == len(new) == 1 and new[0] in self._places.reported and closest(new[0], old):
                del self.lost[path], self.gained[path]

    def _added(self, by_oracle: set[Path]) -> None:
        """Explains new facts that a finding requests, that the oracle also added, or that split a faulty one."""
        places = self._places
        blocks = {path[:depth] for path in self._base for depth in range(len(path))}
        unnamed = []
        for path in [path for path in self.gained if path not in self._base]:
            new = [step for depth, step in enumerate(path, 1) if path[:depth] not in blocks]
            names = [found for step in new if not isinstance(step, int) and (found := set(words(step)))]
            said = {word for name in names for word in name} | set(words(self.gained[path].value))
            asked = names and (names[0] <= places.reported or any(n <= places.reported & places.stated for n in names))
            if asked or path in by_oracle or (names[0] if names else said) <= places.stated:
                del self.gained[path]
            else:
                unnamed.append(path)
        for path in unnamed[: places.may_add]:
            del self.gained[path]


def _last_name(path: Path) -> Hashable:
    return next((step for step in reversed(path) if not isinstance(step, int)), None)


def _each_part(path: Path, value: Hashable) -> Iterator[tuple[Any, Hashable]]:
    """Yields each step of the path, and the value, together with the rest of the fact."""
    whole = (*path, value)
    return (((whole[:index], whole[index + 1 :]), part) for index, part in enumerate(whole))
