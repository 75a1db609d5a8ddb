"""Assembles the chunks of a streamed completion into the equivalent non-streamed response."""

from collections import defaultdict
from typing import Any

_LABELS = {"role", "id", "type", "format", "name"}
"""Some servers repeat these fields in every delta, so their repeated values must not be concatenated."""


class Chunks:
    def __init__(self) -> None:
        self._whole: dict[str, Any] = {}
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    @property
    def finished(self) -> int:
        """The number of choices that have a `finish_reason`."""
        return sum(bool(choice.latest.get("finish_reason")) for choice in self._choices.values())

    def add(self, chunk: dict[str, Any]) -> None:
        self._whole |= {name: value for name, value in chunk.items() if value}
        for choice in chunk.get("choices") or ():
            self._choices[choice.get("index") or 0].add(choice)

    def completion(self) -> dict[str, Any]:
        return self._whole | {"choices": [self._choices[index].whole() for index in sorted(self._choices)]}


class _Choice:
    def __init__(self) -> None:
        self.latest: dict[str, Any] = {}
        self._deltas: list[dict[str, Any]] = []
        self._token_ids: list[int] = []
        self._logprobs: list[dict[str, Any]] = []

    def add(self, choice: dict[str, Any]) -> None:
        self.latest |= {name: value for name, value in choice.items() if value}
        self._deltas.append(choice.get("delta") or {})
        self._token_ids += choice.get("token_ids") or ()
        tokens = (choice.get("logprobs") or {}).get("content") or ()
        self._logprobs += ({"id": token.get("id"), "logprob": token.get("logprob")} for token in tokens)

    def whole(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": None} | _merged(self._deltas)
        message["role"] = message["role"] or "assistant"
        for call in message.get("tool_calls") or ():
            call.pop("index", None)
            call["type"] = call.get("type") or "function"
        return self.latest | {"message": message, "token_ids": self._token_ids, "logprobs": {"content": self._logprobs}}


def _merged(deltas: list[dict[str, Any]]) -> dict[str, Any]:
    pieces = defaultdict[str, list[Any]](list)
    for delta in deltas:
        for name, value in delta.items():
            pieces[name].append(value)
    return {name: _joined(name, [each for each in values if each is not None]) for name, values in pieces.items()}


def _joined(name: str, pieces: list[Any]) -> Any:
    """Combine a field's values from all deltas. Strings are concatenated, and lists and objects are merged."""
    kinds = set(map(type, pieces))
    if kinds == {str} and name in _LABELS:
        different = list(dict.fromkeys(filter(None, pieces)))
        return "".join(different if name == "name" else different[:1])
    if kinds == {str}:
        return "".join(pieces)
    if kinds == {dict}:
        return _merged(pieces)
    if list in kinds and kinds <= {list, str}:  # Mistral streams its reasoning as parts, and then plain text.
        lists = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in pieces if each)
        items = [item for each in lists for item in each]
        return list(map(_merged, _grouped(items))) if all(isinstance(item, dict) for item in items) else items
    return pieces[-1] if pieces else None


def _grouped(items: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Group list items by the element that they are fragments of, such as one tool call."""
    groups, open_at = list[list[dict[str, Any]]](), dict[Any, list[dict[str, Any]]]()
    for item in items:
        group = open_at.get(item.get("index"))
        if group is None or _begins_another(item, group[0]):
            groups.append(group := [])
        group.append(item)
        open_at[item.get("index")] = group
    return groups


def _begins_another(item: dict[str, Any], first: dict[str, Any]) -> bool:
    """Return whether `item` starts a new element instead of continuing the one that began with `first`.

    The index alone is not enough, because Gemini's tool calls have no index or all have the same one.
    """
    if "function" in item:
        is_named = bool((item["function"] or {}).get("name"))
        has_own_id = bool(item.get("id")) and item["id"] != first.get("id")
        return is_named and (has_own_id or (item.get("index") is None and not item.get("id")))
    if "function" in first or (item.get("index") is not None and not item.get("type")):
        return False
    is_whole = item.get("index") is None and item.get("type") not in ("text", "thinking")
    return is_whole or item.get("type") != first.get("type")
