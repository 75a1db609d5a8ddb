"""Questions with reference answers, from a file or the hub, and the reward for agreeing with an answer."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from envhost import DatasetError, Questions
from envhost.datasets.sources import Source, hub_splits, is_hub_name
from envhost.runs.training import TrainingError

INSTRUCTIONS = "Answer the question briefly and exactly."
_WORD = re.compile(r"\w+(?:[.,]\d+)*")
_ARTICLES = {"a", "an", "the"}


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    other_answers: tuple[str, ...] = ()


def agreement(reply: str, answer: str) -> float:
    """Return the F1 score of the two texts' words, from 0 to 1, ignoring case, punctuation and articles."""
    given, wanted = _words(reply), _words(answer)
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0


def _words(text: str) -> Counter[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return Counter(word.replace(",", "") for word in words if word not in _ARTICLES)


def load_questions(source: str, question_column: str | None = None, answer_column: str | None = None) -> list[Question]:
    """Load the rows that have a question and an answer. Of several splits, use `train`, or else the first."""
    try:
        rows: Source = source
        if is_hub_name(source):
            splits = hub_splits(source)
            rows = splits["train" if "train" in splits else next(iter(splits))]
        dataset = Questions(rows, question=question_column, answer=answer_column, holdout=0)
    except DatasetError as error:
        raise TrainingError(str(error)) from error
    return [Question(row["question"], row["answers"][0], tuple(row["answers"][1:])) for row in dataset.rows()]
