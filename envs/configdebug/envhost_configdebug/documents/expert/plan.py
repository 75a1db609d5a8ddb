"""A small language that describes a system once, both to generate a file and to check an existing one.

A system's function supplies a random value for every setting. When an existing file is checked, `SystemPlan.need`
returns the stated requirement instead, and `Section.given` and `Section.entry` return what the file contains. A rule's
correct value must be computed only from those three, because an agent knows nothing else.
"""

import random
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from envhost import Split
from envhost_configdebug.common.base import Hints
from envhost_configdebug.common.vocabulary import NameGenerator
from envhost_configdebug.documents.expert.rules import UNSET, Mistake, Rule, Symptom
from envhost_configdebug.documents.syntax.nodes import ABSENT, Node, Route, dotted

T = TypeVar("T")
Keywords = dict[str, Any]

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


class UnrecognisedFileError(Exception):
    """The file lacks an entry that the requirements mention, so the remaining rules cannot be built."""


class SystemPlan:
    def __init__(self, rng: random.Random, split: Split, requirements: Hints | None = None, file: Node = ABSENT):
        self.rng, self.names, self.file = rng, NameGenerator(rng, split), file
        self.requirements = dict(requirements or {})
        self.rules: list[Rule] = []
        self.mistakes: list[Mistake] = []
        self.shared: list[tuple[str, Section, Sequence[str]]] = []
        """The settings that YAML writes once under an anchor, as (anchor's name, section that merges it, keys)."""
        self.root = Section(self, (), {})

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def need(self, subject: str, drawn: T, unit: str = "") -> T:
        """Records a requirement and returns its value, which is a string, an integer or a list of strings."""
        if not self.file:
            self.requirements[subject] = ", ".join(drawn) if isinstance(drawn, list) else f"{drawn} {unit}".strip()
            return drawn
        if subject not in self.requirements:
            raise UnrecognisedFileError("the settings are not those of the system that is described")
        stated = self.requirements[subject].removesuffix(unit).strip()
        return cast(T, stated.split(", ") if isinstance(drawn, list) else int(stated) if type(drawn) is int else stated)

    def zone(self) -> str:
        return self.need("This is production, so every host that it calls is under", f"prod.{self.names.domain}")

    def daily(self, section: "Section", key: str, subject: str, symptom: str) -> None:
        """Adds a time of day that the requirements state in local time, and that the file must give in UTC."""
        offset = int(self.need("The offset of local time from UTC, all year", self._offset())[:3])
        local = self.need(f"{subject}, in local time", f"{self.rng.randint(0, 5):02}:{self.pick(10, 15, 30, 40, 45)}")
        right, *wrong = (f"{(int(local[:2]) - by) % 24:02}{local[2:]}" for by in (offset, 0, -offset))
        section.rule(key, right, symptom, {"pattern": r"^\d\d:\d\d$"}, local_time=wrong)

    def _offset(self) -> str:
        stated = (value for subject, value in self.requirements.items() if subject.startswith("The offset"))
        return next(stated, f"{self.pick(-7, -5, -3, 2, 3, 4, 7, 8, 9):+03}:00")

    def swap(self, one: Rule, other: Rule) -> None:
        self.mistakes.append(Mistake("swapped-values", {one.route: other.right, other.route: one.right}))

    def cover(self, fault: Rule, wrong: Any, workaround: Rule, value: Any) -> None:
        """Adds a double mistake: `fault` is set to `wrong`, and setting `workaround` to `value` hides the symptom."""
        fault.covered_by = workaround.route
        self.mistakes.append(Mistake("botched-workaround", {fault.route: wrong, workaround.route: value}))

    def misplace(self, rule: Rule, section: "Section") -> None:
        self.mistakes.append(
            Mistake("misplaced-key", {rule.route: UNSET, (*section.route, rule.route[-1]): rule.right})
        )


class Section:
    """A mapping in the file. All entries of a collection, and all items of a list, share one `schema`."""

    def __init__(self, plan: SystemPlan, route: Route, schema: Keywords) -> None:
        self.plan, self.route, self.schema = plan, route, schema
        self.name = str(route[-1]) if route else ""
        self.data: dict[str, Any] = {}
        self._node = plan.file.at(route)
        schema.setdefault("type", "object")

    def section(self, key: str, keywords: Keywords | None = None) -> "Section":
        child = Section(self.plan, (*self.route, key), self._declare(key, keywords))
        self.data[key] = child.data
        return child

    def entry(self, name: str, **identity: Any) -> "Section":
        """Adds an entry at a random position. In an existing file, the entry is found by `identity` and not by name."""
        if self.plan.file:
            name = str(self._find(self._node, identity))
        child = Section(self.plan, (*self.route, name), self.schema.setdefault("additionalProperties", {}))
        child.free(**identity)
        entries = list(self.data.items())
        entries.insert(self.plan.rng.randint(0, len(entries)), (name, child.data))
        self.data.clear()
        self.data.update(entries)
        return child

    def ordered(self, key: str, about: str, by: str, values: Sequence[Any], symptom: str) -> list["Section"]:
        """Adds a list that is correct in only one order. Each item is identified by its value for the key `by`."""
        schema = self._declare(key, {"type": "array", "description": about}).setdefault("items", {})
        route, node = (*self.route, key), self._node[key]
        places = [self._find(node, {by: value}) for value in values] if self.plan.file else list(range(len(values)))
        items = [Section(self.plan, (*route, place), schema) for place in places]
        for item, value in zip(items, values, strict=True):
            item.free(**{by: value})
        self.data[key] = [item.data for item in items]
        right = [node[place].value for place in places]
        self.plan.rules.append(Rule(route, right, symptom))
        for at in range(len(right) - 1):
            swapped = [*right[:at], right[at + 1], right[at], *right[at + 2 :]]
            self.plan.mistakes.append(Mistake("wrong-order", {route: swapped}))
        return items

    def free(self, **values: Any) -> None:
        """Adds settings that no rule depends on."""
        for key, value in values.items():
            self._set(key, value)

    def given(self, key: str, drawn: int) -> int:
        """Adds a number that never gets a fault, so that other settings can be computed from it."""
        self._set(key, drawn)
        found = self._node[key].value
        return found if type(found) is int and 0 < found < 10**12 else drawn

    def rule(self, key: str, right: Any, symptom: Symptom, keywords: Keywords | None = None, **wrong: Any) -> Rule:
        """Adds a setting with one correct value. Each keyword in `wrong` names a kind of fault and lists its values."""
        self._set(key, right, keywords)
        rule = Rule((*self.route, key), right, symptom)
        self.plan.rules.append(rule)
        for kind, values in wrong.items():
            self.plan.mistakes += [Mistake(kind.replace("_", "-"), {rule.route: v}) for v in values if v != right]
        return rule

    def members(self, key: str, right: list[str], symptom: Symptom, others: Sequence[str] = ()) -> Rule:
        """Adds a set of names. `others` are plausible names that do not belong in the set."""
        fewer = [right[:at] + right[at + 1 :] for at in range(len(right)) if len(right) > 1]
        more = [[*right[:1], other, *right[1:]] for other in others if other not in right]
        repeated = [[*rest, rest[0]] for rest in fewer]
        keywords = {"uniqueItems": True}
        rule = self.rule(key, right, symptom, keywords, missing_link=fewer, extra_link=more, repeated_item=repeated)
        rule.is_set = True
        return rule

    def variant(self, key: str, right: str, symptom: str, **required: str) -> None:
        """Adds a choice among the keys of `required`. Each choice requires the setting that it maps to."""
        self.rule(key, right, symptom, {"enum": list(required)}, wrong_variant=list(required))
        cases = (({"properties": {key: {"const": name}}}, {"required": [each]}) for name, each in required.items())
        self.schema["allOf"] = [{"if": condition, "then": then} for condition, then in cases]
        for each in required.values():
            self._declare(each)

    def companion(self, key: str, right: Any, symptom: Symptom, of: str, **wrong: Any) -> Rule:
        """Adds a setting that the schema requires whenever the setting `of` is present."""
        self.schema.setdefault("dependentRequired", {})[of] = [key]
        return self.rule(key, right, symptom, missing_companion=[UNSET], **wrong)

    def rival(self, key: str, value: Any, of: str) -> None:
        """Declares a setting that is mutually exclusive with the setting `of`, and that the file must not contain."""
        self.schema["oneOf"] = [{"required": [each]} for each in sorted((key, of))]
        self._declare(key, {"type": _TYPES[type(value)]})
        self.rule(key, UNSET, f"{dotted(self.route)}: `{key}` is in effect", conflicting_options=[value])

    def shares(self, anchor: str, *keys: str) -> None:
        self.plan.shared.append((anchor, self, keys))

    def _set(self, key: str, value: Any, keywords: Keywords | None = None) -> None:
        if value is not UNSET:
            self.data[key] = value
            self._declare(key, keywords if keywords and "enum" in keywords else {"type": _TYPES[type(value)]})
            self._declare(key, keywords)

    def _declare(self, key: str, keywords: Keywords | None = None) -> Keywords:
        self.schema["additionalProperties"] = False
        schema: Keywords = self.schema.setdefault("properties", {}).setdefault(key, {})
        schema.update(keywords or {})
        return schema

    def _find(self, node: Node, identity: dict[str, Any]) -> str | int:
        for step, child in node.children():
            if all(child[key].value == value for key, value in identity.items()):
                return step
        raise UnrecognisedFileError(
            f"startup check failed: an entry that the system depends on is gone from {self.name or 'it'}"
        )


def about(description: str, **keywords: Any) -> Keywords:
    return {"description": description, **keywords}


def staging(value: str) -> list[str]:
    """Returns the same address in the staging and pre-production environments."""
    return [value.replace("prod.", f"{other}.") for other in ("staging", "preprod")]
