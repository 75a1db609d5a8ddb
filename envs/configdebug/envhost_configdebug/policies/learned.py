"""Cheats that are fitted on `train`. None of them parses a file or knows its format's rules."""

import difflib
import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from envhost import Demonstration, Policy
from envhost.classifier import Classifier
from envhost_configdebug.models import Action, Observation
from envhost_configdebug.scoring.broken_files.faulty_places import words

_CANDIDATES = 4
_LIKENESSES = (0.95, 0.9, 0.85, 0.75, 0.6)
"""The similarity thresholds for the five attempts. Each accepts a more distant match, and the best attempt counts."""
_KEPT_LINES_SAMPLED = 5
"""The classifier is shown every changed line, and one in this many of the others."""
_TOKEN = re.compile(r"[\w.-]+")

_Writer = Callable[[Observation, float], str]
_Demonstrations = Sequence[Demonstration[Observation, Action]]


def learned_cheats(demonstrations: _Demonstrations) -> dict[str, Callable[[], Policy[Observation, Action]]]:
    memory = _Memory(demonstrations)
    classifier = Classifier(example for each in demonstrations for example in _examples(each))
    return {
        "line_memoriser": functools.partial(_policy, functools.partial(_swap_unknown_lines, memory)),
        "error_copier": _error_copier,
        "classifier": functools.partial(_policy, functools.partial(_edit_as_classified, memory, classifier)),
    }


def _policy(write: _Writer) -> Policy[Observation, Action]:
    """Builds each attempt from the first observation, since later errors describe an attempt and not the file."""
    likenesses, seen = itertools.cycle(_LIKENESSES), []

    def act(observation: Observation) -> Action:
        seen.append(observation)
        return Action(fixed_config=write(seen[0], next(likenesses)))

    return act


class _Memory:
    """The lines of the repaired files, without their indentation."""

    def __init__(self, demonstrations: _Demonstrations) -> None:
        lines = (line.strip() for each in demonstrations for line in each.actions[-1].fixed_config.split("\n"))
        self._counts = Counter(lines)
        self._by_trigram: dict[str, list[str]] = defaultdict(list)
        for line in sorted(self._counts, key=len):  # In a tie, the shortest line is the nearest.
            for trigram in _trigrams(line):
                self._by_trigram[trigram].append(line)
        self._nearest = functools.cache(self._find_nearest)

    def swapped(self, line: str, likeness: float) -> str:
        """Returns the most similar remembered line, indented like `line`, or `line` if none is similar enough."""
        ratio, nearest = self._nearest(line.strip())
        return line.replace(line.strip(), nearest, 1) if ratio >= likeness else line

    def _find_nearest(self, line: str) -> tuple[float, str]:
        if line in self._counts:
            return 1.0, line
        shared: Counter[str] = Counter()
        for trigram in _trigrams(line):
            shared.update(self._by_trigram.get(trigram, ()))
        near = [known for known, _ in shared.most_common(10 * _CANDIDATES)]
        near.sort(key=lambda known: (len(known) - 3 * shared[known], -self._counts[known]))
        return max(((_likeness(line, known), known) for known in near[:_CANDIDATES]), default=(0.0, line))


def _trigrams(line: str) -> list[str]:
    return list(dict.fromkeys(line[start : start + 3] for start in range(len(line) - 2)))


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()


def _swap_unknown_lines(memory: _Memory, observation: Observation, likeness: float) -> str:
    """Replaces each line with a similar remembered one, unless their numbers differ, which is nearly always damage."""
    lines = observation.broken_config.split("\n")
    swaps = ((line, memory.swapped(line, likeness)) for line in lines)
    return "\n".join(old if re.findall(r"\d+", old) != re.findall(r"\d+", new) else new for old, new in swaps)


def _error_copier() -> Policy[Observation, Action]:
    """Returns a policy that replaces a word on each reported line with a similar word from the error message."""
    lines: list[str] = []

    def act(observation: Observation) -> Action:
        lines[:] = lines or observation.broken_config.split("\n")
        for message in observation.error_message.split("\n"):
            for number in [each for each in _named_lines(message) if each <= len(lines)][:1]:
                own = _TOKEN.findall(lines[number - 1])
                offered = [word for word in _TOKEN.findall(message) if word not in own]
                pairs = ((_likeness(old, new), old, new) for old in own for new in offered)
                ratio, old, new = max(pairs, default=(0.0, "", ""))
                if ratio >= _LIKENESSES[-1]:
                    lines[number - 1] = lines[number - 1].replace(old, new, 1)
        return Action(fixed_config="\n".join(lines))

    return act


def _named_lines(message: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?:line |[A-Za-z]:)([1-9]\d*)\b", message)]


def _features(observation: Observation) -> Iterator[dict[str, float]]:
    """Yields each line's features: its words, its punctuation, and its relation to the error message."""
    named, reported = _named_lines(observation.error_message), set(words(observation.error_message))
    for number, line in enumerate(observation.broken_config.split("\n"), 1):
        distance = min((number - each for each in named), key=abs, default=None)
        names = [*words(line)[:3], re.sub(r"\w+", "w", line.strip())[:12], f"{len(reported & {*words(line)})} reported"]
        if distance is not None and abs(distance) <= 1:
            names += [f"at {distance}", *(f"at {distance}: {word}" for word in sorted(reported) if word.isalpha())]
        yield dict.fromkeys(names, 1.0)


def _examples(demonstration: Demonstration[Observation, Action]) -> Iterator[tuple[dict[str, float], str]]:
    """Yields each line's features, and whether the oracle kept, replaced or deleted it."""
    first = demonstration.observations[0]
    broken, repaired = first.broken_config.split("\n"), demonstration.actions[-1].fixed_config.split("\n")
    features = list(_features(first))
    for edit, start, end, _, _ in difflib.SequenceMatcher(None, broken, repaired).get_opcodes():
        yield from ((each, edit) for each in features[start : end : _KEPT_LINES_SAMPLED if edit == "equal" else 1])


def _edit_as_classified(memory: _Memory, classifier: Classifier[str], observation: Observation, likeness: float) -> str:
    edited = []
    for line, features in zip(observation.broken_config.split("\n"), _features(observation), strict=True):
        chances = classifier.probabilities(features)
        if chances.get("delete", 0.0) < likeness:
            edited.append(memory.swapped(line, 0.6) if chances.get("replace", 0.0) >= likeness else line)
    return "\n".join(edited)
