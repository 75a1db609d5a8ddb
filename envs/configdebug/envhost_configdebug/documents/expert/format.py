"""The base class of the `expert` JSON and YAML formats."""

import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from envhost import Split
from envhost_configdebug.common.base import Fact, Facts, Finding, Hints
from envhost_configdebug.common.expert import ExpertFormat, ExpertSample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.expert.faults import Settings, change
from envhost_configdebug.documents.expert.messages import as_check_jsonschema
from envhost_configdebug.documents.expert.plan import SystemPlan, UnrecognisedFileError
from envhost_configdebug.documents.expert.rules import UNSET, Rule
from envhost_configdebug.documents.expert.systems import SYSTEMS, systems_of
from envhost_configdebug.documents.schemas.schema_format import Documents, SchemaFormat
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Route, everything

ANCHORS = "x-defaults"
"""The key under which a YAML file defines its anchors. Its values produce facts only where they are merged."""

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


class ExpertDocuments(ExpertFormat[Documents], SchemaFormat):
    """The `title` of a generated file's schema identifies the system that the file configures."""

    held_out_pairs: ClassVar[Sequence[tuple[str, str]]] = (
        ("wrong-variant", "stale-total"),
        ("botched-workaround", "wrong-order"),
        ("out-of-range", "swapped-values"),
    )

    @abstractmethod
    def write_file(self, plan: SystemPlan) -> str: ...

    @staticmethod
    @abstractmethod
    def write_value(value: Any) -> str: ...

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        title = rng.choice(systems_of(split))
        plan = SystemPlan(rng, split)
        SYSTEMS[title](plan)
        text = self.write_file(plan)
        description = (
            f"It holds the settings of {plan.names.project}'s {title}. No setting has a default. "
            "The schema's descriptions are requirements too. Where a setting disagrees with its formula, "
            "or names the wrong entry, correct that setting and not what it refers to."
        )
        schema = {"$schema": _DIALECT, "title": title, **plan.root.schema}
        requirements = dict(rng.sample(list(plan.requirements.items()), len(plan.requirements)))
        return ExpertSample(text, description, schema, title, requirements)

    def parse(self, text: str) -> Settings:
        tree = Settings(*super().parse(text))  # type: ignore[safe-super]
        tree.rules, tree.mistakes = [], []
        if self.requirements:
            plan = SystemPlan(random.Random(0), "train", self.requirements, tree.roots[0])
            try:
                SYSTEMS[self.schema.schema["title"]](plan)
            except UnrecognisedFileError as error:
                tree.unrecognised = str(error)
            tree.rules, tree.mistakes = plan.rules, plan.mistakes
        return tree

    def validate(self, tree: Any) -> Iterator[Finding]:
        yield from super().validate(tree)
        if tree.unrecognised:
            yield Finding(1, tree.unrecognised, "unrecognised", silent=True)
        for rule in tree.rules:
            node, parent = tree.roots[0].at(rule.route), tree.roots[0].at(rule.route[:-1])
            if not rule.holds(node):
                line = (node or parent).head.line
                yield Finding(line, rule.seen(node), "rule", rule, silent=True, may_delete=rule.right is UNSET)

    def meaning(self, tree: Documents) -> Facts:
        facts = super().meaning(tree)
        if not self.requirements:
            return facts
        sets: dict[Route, Fact] = {
            route: Fact(tuple(sorted(repr(item.value) for item in node.items)), node.head.line)
            for route, node, _ in everything(tree.roots[0])
            if node.items and node[0].is_scalar and any("uniqueItems" in part for part in tree.schema.at(route))
        }
        kept = {path: fact for path, fact in facts.items() if path[:-1] not in sets and path[:1] != (ANCHORS,)}
        return kept | {(*route,): fact for route, fact in sets.items()}

    def repairs(self, text: str, tree: Documents | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        if tree is None or not self.requirements:
            yield from super().repairs(text, tree, finding, hints)  # type: ignore[safe-super]
        elif finding.code == "rule":
            yield from self.rule_repairs(text, tree, finding.data)
        elif finding.code == "unknown-key":
            yield [edits.delete(text, finding.data.node, finding.data.parent)]

    def rule_repairs(self, text: str, tree: Documents, rule: Rule) -> Iterable[Sequence[Edit]]:
        return [change(text, tree.roots[0], rule.route, rule.right, self.write_value)]

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        broken = {each.data.route for each in findings if each.code == "rule"}
        return super().shown([each for each in findings if each.code != "rule" or each.data.covered_by not in broken])

    def report(self, finding: Finding) -> str:
        if finding.code in ("rule", "unrecognised"):
            return f"The file passes the schema. In production: {finding.message}"
        return as_check_jsonschema(finding, f"config.{self.file_type}", self.schema) or super().report(finding)
