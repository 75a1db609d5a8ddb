"""The correct value of one setting, and the symptom of a wrong value."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from envhost_configdebug.documents.syntax.nodes import Node, Route, leaf

UNSET: Any = object()
"""The value of a setting that is left out."""

Symptom = str | tuple[str, str]
"""A symptom. A pair gives the symptoms of a number or a set that is too small and too large, in that order."""


@dataclass
class Rule:
    """The correct value at `route`. While the setting at `covered_by` is also wrong, this rule's symptom is hidden."""

    route: Route
    right: Any
    symptom: Symptom
    is_set: bool = False
    covered_by: Route | None = None

    def holds(self, node: Node) -> bool:
        if self.right is UNSET or not node:
            return self.right is UNSET and not node
        if self.is_set:
            return sorted(repr(item.value) for item in node.items) == sorted(map(repr, self.right))
        if isinstance(self.right, str):
            return node.value in (self.right, self.right.removesuffix("\n"))
        return leaf(node.value) == leaf(self.right)

    def seen(self, node: Node) -> str:
        if isinstance(self.symptom, str):
            return self.symptom
        if self.is_set:
            return self.symptom[all(each in [item.value for item in node.items] for each in self.right)]
        return self.symptom[isinstance(node.value, int | float) and node.value > self.right]


class Mistake(NamedTuple):
    """A kind of fault, and the wrong values that it sets."""

    kind: str
    changes: dict[Route, Any]
