"""Draws a question from a generator, and scores answers with the generator's own scorer."""

import contextlib
import functools
import hashlib
import io
import traceback
from dataclasses import dataclass
from typing import Any

import reasoning_gym

from envhost import InvalidOptions, Setup
from envhost.resource_limits import CpuLimitExceeded, resource_limit
from envhost_reasoning_gym.generators.audit import ANSWER_FORMS, EAGER_GENERATORS
from envhost_reasoning_gym.generators.settings import Settings, settings_from

DRAWING_LIMIT_S = 20.0
SCORING_LIMIT_S = 5.0
MEMORY_LIMIT = 1 << 30
MAX_DRAWS = 200
_SPLITS = ("train", "train", "train", "validation", "test")
"""A question's hash picks its split from these. Neither they nor that hash may change within a version."""


@dataclass(frozen=True)
class Puzzle:
    task: str
    generator: Any
    item: dict[str, Any]

    @property
    def reference(self) -> str:
        return str(self.item["answer"] or self.item["metadata"].get("example_correct_answer") or "")

    def score(self, answer: str) -> float:
        """Return the library's score, or 0 if the scorer raises or exceeds a limit."""
        with contextlib.suppress(Exception, CpuLimitExceeded), resource_limit(SCORING_LIMIT_S, MEMORY_LIMIT):
            return _library_score(self, answer)
        return 0.0


def draw(setup: Setup[Any]) -> Puzzle:
    """Generate items from the seed until one belongs to the split and has a reference answer that scores 1."""
    task, rng = str(setup.task), setup.rng()
    settings = settings_from(task, setup.options.model_extra)
    cause = f"has no question with a reference answer for the split {setup.split}"
    try:
        # The bf generator prints to standard output.
        with resource_limit(DRAWING_LIMIT_S, MEMORY_LIMIT), contextlib.redirect_stdout(io.StringIO()):
            for _ in range(MAX_DRAWS):
                try:
                    puzzle = generate(task, rng.getrandbits(62), settings)
                    if (
                        split_of(puzzle.item["question"]) == setup.split
                        and _library_score(puzzle, puzzle.reference) == 1
                    ):
                        return puzzle
                except MemoryError:
                    raise
                except Exception as error:  # Some generators give up on a seed, and some assertions have no message.
                    cause = f"fails: {str(error) or traceback.extract_tb(error.__traceback__)[-1].line}"
    except (CpuLimitExceeded, MemoryError):
        cause = f"needs over {DRAWING_LIMIT_S:g} s or {MEMORY_LIMIT >> 20:,} MiB for a question"
    raise InvalidOptions(", ".join(dict(settings)) or "(none)", f"with these options, {task} {cause}")


def generate(task: str, seed: int, settings: Settings = ()) -> Puzzle:
    """Return the library's item for a seed."""
    generator = _generator(task, settings)
    return Puzzle(task, generator, _make(task, settings, seed)[0] if task in EAGER_GENERATORS else generator[seed])


def split_of(question: str) -> str:
    return _SPLITS[int.from_bytes(hashlib.sha256(question.encode()).digest()) % len(_SPLITS)]


def _library_score(puzzle: Puzzle, answer: str) -> float:
    form = ANSWER_FORMS.get(puzzle.task)
    if not answer or (form and not form.fullmatch(answer)):
        return 0.0
    score = float(puzzle.generator.score_answer(answer, puzzle.item))
    return score if 0 <= score <= 1 else 0.0


def _make(task: str, settings: Settings, seed: int = 0) -> Any:
    changed = {name: list(value) if isinstance(value, tuple) else value for name, value in settings}
    return reasoning_gym.create_dataset(task, seed=seed, size=1, **changed)


_generator = functools.lru_cache(128)(_make)
"""Generators are cached, because some take half a second to load their words or grids."""
