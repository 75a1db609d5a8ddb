"""A data set of questions with reference answers."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice

from envhost.datasets.columns import ANSWER_NAMES, QUESTION_NAMES, find_columns
from envhost.datasets.dataset import Dataset
from envhost.datasets.rows import DatasetError, LocatedRows, Notes
from envhost.datasets.sources import Source, read_rows

_ROWS_LOOKED_AT = 1000


class Questions(Dataset):
    """A `Dataset` of questions and their correct answers.

    Every row has `question`, which is a string, and `answers`, which is a list of strings of which any one is correct.
    A row also keeps its other columns. Rows in Alpaca's format and chats are converted. A row without a question or
    without an answer is skipped, with a message in `notes`.

    Args:
        source: A file, a name on the Hugging Face hub, an iterable of dicts, or a dict of those by split, as for
            `Dataset`.
        question: The column that contains the question, or several columns to join. By default, the column is found
            by a common name, such as `question` or `prompt`.
        answer: The column that contains the answer or answers. By default, the column is found by a common name, such
            as `answer` or `solution`.
        holdout: The fraction of the rows to hold out, as for `Dataset`. A row's question determines its split.

    Raises:
        DatasetError: If the source cannot be read, or if the columns cannot be found.

    Example:
        ```python
        Task("sums", "Sums", "easy", dataset=Questions(Path(__file__).with_name("sums.csv")))
        ```
    """

    def __init__(
        self,
        source: Source | Mapping[str, Source],
        *,
        question: str | Sequence[str] | None = None,
        answer: str | None = None,
        holdout: float | None = None,
    ) -> None:
        self._question = [question] if isinstance(question, str) else list(question or ())
        self._answer = answer
        super().__init__(source, holdout=holdout, key="question")

    def _read(self, source: Source, notes: Notes) -> LocatedRows:
        named = [name.strip().casefold() for name in (*self._question, self._answer) if name]
        rows = read_rows(source, notes, {*named, *QUESTION_NAMES, *ANSWER_NAMES})
        if not (start := list(islice(rows, _ROWS_LOOKED_AT))):
            return
        columns = find_columns(dict.fromkeys(name for _, row in start for name in row), self._question, self._answer)
        used, unused, kept = {*columns.question, columns.answer}, dict[str, None](), 0
        for place, row in chain(start, rows):
            try:
                question, answers = columns.read(row)
            except DatasetError as error:
                raise DatasetError(f"{place}: {error}") from None
            if not (question and answers):
                notes.add(f"left out each row that has no {'answer' if question else 'question'}", place)
                continue
            if columns.drops_a_reply(row):
                notes.add("left out the reply that ends a question's chat, since it may give the answer away", place)
            if len(answers) > 1:
                notes.add("where a row lists several answers, any one of them is right", place)
            others = {name: value for name, value in row.items() if name not in used}
            unused |= dict.fromkeys(others)
            kept += 1
            yield place, {**others, "question": question, "answers": answers}
        asked, answered = " and ".join(map(repr, columns.question)), columns.answer or columns.question[0]
        if not kept:
            raise DatasetError(f"it has no row with text in both {asked} and {answered!r}")
        if unused:
            names = ", ".join(repr(name) for name in list(unused)[:10]) + (" and others" if len(unused) > 10 else "")
            notes.add(
                f"the question is {asked} and the answer is {answered!r}, so neither includes the text of {names}"
            )
