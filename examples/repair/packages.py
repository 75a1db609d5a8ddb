"""Generates a package that has bugs, and the test cases for it."""

import itertools
import random
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from catalogue import FUNCTIONS, SIZES, Function

NAMES = ["amber", "birch", "cedar", "delta", "ember", "flint", "grove", "heron", "ivory", "larch", "maple", "otter"]
MAX_DRAWS = 5000


class Case(NamedTuple):
    module: str
    function: str
    argument: Any
    expected: Any


@dataclass(frozen=True)
class Package:
    """One episode's scenario. `broken` and `correct` map the paths of the package's files to their contents."""

    name: str
    broken: dict[str, str]
    correct: dict[str, str]
    visible: list[Case]
    hidden: list[Case]


def draw_package(rng: random.Random) -> Package:
    """Pick five functions and put a bug in one to three. Only one bug is guaranteed to fail a visible test."""
    name = rng.choice(NAMES) + rng.choice(["kit", "lib", "tools"])
    sizes = [(function, rng.choice(SIZES)) for function in rng.sample(FUNCTIONS, 5)]
    bugs = {function.name: rng.choice(function.bugs) for function, _ in rng.sample(sizes, rng.randint(1, 3))}
    visible, hidden = [], []
    for function, size in sizes:
        visible += cases(rng, function, size, 2)
        if function.name == next(iter(bugs)):
            visible += cases(rng, function, size, 1, bugs[function.name])
        hidden += cases(rng, function, size, 8)
        hidden += [case for bug in function.bugs for case in cases(rng, function, size, 2, bug)]
    return Package(name, files(name, sizes, bugs), files(name, sizes, {}), visible, hidden)


def files(name: str, sizes: Sequence[tuple[Function, int]], bugs: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    sources: dict[str, list[str]] = {f"{name}/__init__.py": []}
    for function, size in sizes:
        sources.setdefault(f"{name}/{function.module}.py", []).append(function.source(size, bugs.get(function.name)))
    return {path: "\n\n".join(functions) for path, functions in sources.items()}


def as_tests(name: str, tested: Sequence[Case]) -> str:
    """Return the source of a pytest file that imports the package and tests these cases."""
    tests = [
        f"def test_{function}_{number}():\n    assert {module}.{function}({argument!r}) == {expected!r}\n"
        for number, (module, function, argument, expected) in enumerate(tested, 1)
    ]
    return "\n\n".join([f"from {name} import {', '.join(sorted({case.module for case in tested}))}\n", *tests])


def cases(
    rng: random.Random, function: Function, size: int, count: int, bug: tuple[str, str] | None = None
) -> list[Case]:
    """Return random test cases. If `bug` is given, return only cases that fail because of that bug."""
    correct, broken = _compiled(function, size, None), _compiled(function, size, bug)
    drawn = (Case(function.module, function.name, each, correct(each)) for each in _arguments(rng, function.module))
    return list(itertools.islice((case for case in drawn if not bug or _fails(broken, case)), count))


def _compiled(function: Function, size: int, bug: tuple[str, str] | None) -> Callable[[Any], Any]:
    """Compile a function of the catalogue. The `exec` here never runs an agent's code."""
    names: dict[str, Callable[[Any], Any]] = {}
    exec(function.source(size, bug), names)
    return names[function.name]


def _fails(broken: Callable[[Any], Any], case: Case) -> bool:
    try:
        return bool(broken(case.argument) != case.expected)
    except ZeroDivisionError:
        return True


def _arguments(rng: random.Random, module: str) -> Iterator[Any]:
    for _ in range(MAX_DRAWS):
        if module == "words":
            words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 11))) for _ in range(4)]
            yield " ".join(rng.choice([word, word, word.title()]) for word in words[: rng.randint(1, 4)])
        elif module == "series":
            yield [rng.randint(-9, 20) for _ in range(rng.randint(0, 14))]
        else:
            yield rng.randrange(rng.choice([20, 2000]))
    raise ValueError(f"none of {MAX_DRAWS} arguments shows a bug of {module}")
