"""Finds the question and its answers in a row, under the names and in the shapes that data sets usually have."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from envhost.datasets.rows import DatasetError, Row

QUESTION_NAMES = ("question", "questions", "query", "prompt", "problem", "input", "instruction")
ANSWER_NAMES = (
    "answer", "answers", "response", "output", "completion", "reference", "target",
    "final_answer", "expected_answer", "ground_truth", "solution", "reward_model",
)  # fmt: skip
CHAT_NAMES = ("messages", "conversations", "conversation")
_INNER_NAMES = ("text", "ground_truth", "value")
"""Where an answer that is an object has its text, as SQuAD's `{"text": [...]}` does. TriviaQA's adds `aliases`."""
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}


class Columns(NamedTuple):
    """The question is the text of its columns, in order. With no `answer`, it is a chat whose last turn is that."""

    question: tuple[str, ...]
    answer: str | None

    def read(self, row: Row) -> tuple[str, list[str]]:
        """The question and its answers, either of which may be empty."""
        if self.answer is not None:
            parts = (_question(name, row.get(name), len(self.question) > 1) for name in self.question)
            return "\n\n".join(filter(None, parts)), _answers(self.answer, row.get(self.answer))
        turns, reply = _split_chat(self.question[0], row.get(self.question[0]) or [])
        return _transcript(turns), [reply] if reply else []

    def drops_a_reply(self, row: Row) -> bool:
        """Whether the question is a chat whose last reply is in neither the question nor the answer."""
        chats = (name for name in self.question if self.answer and _is_chat(row.get(name)))
        return any(_split_chat(name, row[name])[1] for name in chats)


def find_columns(present: Collection[str], question: Sequence[str], answer: str | None) -> Columns:
    """Choose among the `present` columns. `question` and `answer` are the user's choice, if any."""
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
    if not question and (instruction := first(["instruction"])):  # Alpaca's and Dolly's rows add their input to it.
        asked = list(dict.fromkeys(filter(None, [instruction, first(["context"]), *asked])))
    if not answer and not first(ANSWER_NAMES) and asked == [first(CHAT_NAMES)]:
        return Columns(tuple(asked), None)
    return Columns(tuple(asked), require("answer", [answer] if answer else ANSWER_NAMES))


def _question(column: str, cell: Any, is_part: bool) -> str:
    """A part of a question may be a list, such as its choices. A whole one that is a long list is many questions."""
    if _is_chat(cell):
        return _transcript(_split_chat(column, cell)[0])
    if isinstance(cell, list | tuple) and (is_part or len(cell) < 2):
        return "\n".join(_text(column, each) for each in cell)
    return _text(column, cell)


def _split_chat(column: str, chat: Any) -> tuple[list[tuple[str, str]], str]:
    """The turns that ask, and the reply that ends the chat, if one does. That gives the answer away."""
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
        raise DatasetError(f"{column!r} holds a {type(cell).__name__} where text, a number or a chat must be")
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None or cell != cell else str(cell).strip()  # Only NaN differs from itself.


def _is_chat(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list | tuple) and cell else cell
    return isinstance(first, Mapping) and ("role" in first or "from" in first)


def _turns(column: str, chat: Any) -> list[tuple[str, str]]:
    """The role and the text of each message, in OpenAI's form or ShareGPT's."""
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
    """Roles are named only if the chat has earlier replies."""
    if all(role in ("system", "developer", "user") for role, _ in turns):
        return "\n\n".join(text for _, text in turns if text)
    return "\n\n".join(f"{role.capitalize()}: {text}" for role, text in turns)
