"""Finds the question and the answers in a row, by the column names and formats that are common in data sets."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from envhost.datasets.rows import DatasetError, Row

QUESTION_NAMES = ("question", "questions", "query", "prompt", "problem", "input", "instruction")
ANSWER_NAMES = (
    "answer", "answers", "response", "output", "completion", "reference", "target",
    "final_answer", "expected_answer", "ground_truth", "solution", "reward_model",
)  # fmt: skip
CHAT_NAMES = ("messages", "conversations", "conversation")
PROMPT_NAMES = {*QUESTION_NAMES, *CHAT_NAMES}
"""The columns that may hold a row's question, as text or as a chat."""
_INNER_NAMES = ("text", "ground_truth", "value")
"""The keys that may hold the text when an answer is an object, as in SQuAD. TriviaQA also has `aliases`."""
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}


class Columns(NamedTuple):
    """The columns that hold the question, in order, and the column that holds the answer.

    If `answer` is None, the question column is a chat, and its last message is the answer.
    """

    question: tuple[str, ...]
    answer: str | None

    def read(self, row: Row) -> tuple[str, list[str]]:
        """Return a row's question and its answers. Either may be empty."""
        if self.answer is not None:
            parts = (_question(name, row.get(name), len(self.question) > 1) for name in self.question)
            return "\n\n".join(filter(None, parts)), _answers(self.answer, row.get(self.answer))
        turns, reply = _split_chat(self.question[0], row.get(self.question[0]) or [])
        return _transcript(turns), [reply] if reply else []

    def drops_a_reply(self, row: Row) -> bool:
        """Return whether the question is a chat whose final reply is used as neither the question nor the answer."""
        chats = (name for name in self.question if self.answer and _is_chat(row.get(name)))
        return any(_split_chat(name, row[name])[1] for name in chats)


def find_columns(present: Collection[str], question: Sequence[str], answer: str | None) -> Columns:
    """Choose the question and answer columns among `present`. `question` and `answer` override the detection."""
    by_name = {str(name).strip().casefold(): name for name in reversed(list(present))}

    def first(names: Sequence[str]) -> str | None:
        wanted = (name if name in present else by_name.get(name.strip().casefold()) for name in names)
        return next(filter(None, wanted), None)

    def require(role: str, names: Sequence[str]) -> str:
        if column := first(names):
            return column
        shown = ", ".join(str(name)[:40] for name in list(present)[:30])
        raise DatasetError(
            f"it has no {role} column ({', '.join(names)}); its columns are {shown}. "
            f"Put a header above the rows, or name the column, as --{role}-column does"
        )

    asked = [require("question", [name]) for name in question] or [
        require("question", [*QUESTION_NAMES, *CHAT_NAMES] if first(ANSWER_NAMES) else [*CHAT_NAMES, *QUESTION_NAMES])
    ]
    if not question and (instruction := first(["instruction"])):
        # In Alpaca and Dolly, the question is the instruction followed by a context or an input.
        asked = list(dict.fromkeys(filter(None, [instruction, first(["context"]), *asked])))
    if not answer and not first(ANSWER_NAMES) and asked == [first(CHAT_NAMES)]:
        return Columns(tuple(asked), None)
    return Columns(tuple(asked), require("answer", [answer] if answer else ANSWER_NAMES))


def _question(column: str, cell: Any, is_part: bool) -> str:
    """Return the text of a question's cell.

    If the question has several columns, a cell may be a list, for example of choices. In a single column, a list of
    several items would be several questions, so it is rejected.
    """
    if _is_chat(cell):
        return _transcript(_split_chat(column, cell)[0])
    if isinstance(cell, list | tuple) and (is_part or len(cell) < 2):
        return "\n".join(_text(column, each) for each in cell)
    return _text(column, cell)


def _split_chat(column: str, chat: Any) -> tuple[list[tuple[str, str]], str]:
    """Split a chat into its prompt messages and its final reply, if it has one. The reply would reveal the answer."""
    turns, replies = _turns(column, chat), []
    while turns and turns[-1][0] == "assistant":
        replies.append(turns.pop()[1])
    return turns, next(iter(replies), "")


def _answers(column: str, cell: Any) -> list[str]:
    if _is_chat(cell):
        return _answers(column, "\n\n".join(text for _, text in _turns(column, cell)))
    if isinstance(cell, list | tuple):
        return list(dict.fromkeys(answer for each in cell for answer in _answers(column, each)))
    if isinstance(cell, Mapping) and (inner := next((name for name in _INNER_NAMES if name in cell), None)):
        return _answers(column, [cell[inner], cell.get("aliases")])
    return [text] if (text := _text(column, cell)) else []


def _text(column: str, cell: Any) -> str:
    if isinstance(cell, Mapping) and "text" in cell:
        return _text(column, cell["text"])
    if isinstance(cell, Mapping | list | tuple | bytes):
        raise DatasetError(f"{column!r} contains a {type(cell).__name__}, but must contain text, a number or a chat")
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None or cell != cell else str(cell).strip()  # Only NaN is unequal to itself.


def _is_chat(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list | tuple) and cell else cell
    return isinstance(first, Mapping) and ("role" in first or "from" in first)


def _turns(column: str, chat: Any) -> list[tuple[str, str]]:
    """Return the role and the text of each message in a chat, in OpenAI's or ShareGPT's format."""
    turns = []
    for message in chat if isinstance(chat, list | tuple) else [chat]:
        if not (isinstance(message, Mapping) and _is_chat(message)):
            raise DatasetError(f"{column!r} must be a list of messages, each with a role and content")
        role = str(message.get("role") or message.get("from")).lower()
        content = message.get("content", message.get("value"))
        parts = content if isinstance(content, list | tuple) else [content]
        turns.append((_ROLES.get(role, role), "\n".join(_text(column, part) for part in parts)))
    return turns


def _transcript(turns: list[tuple[str, str]]) -> str:
    """Join messages into one text. Role labels are added only if the chat includes earlier replies."""
    if all(role in ("system", "developer", "user") for role, _ in turns):
        return "\n\n".join(text for _, text in turns if text)
    return "\n\n".join(f"{role.capitalize()}: {text}" for role, text in turns)
