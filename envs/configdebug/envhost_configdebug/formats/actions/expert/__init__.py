"""Workflows at the `expert` level: whole pipelines, checked for consistency between jobs and against requirements."""

import random
from collections.abc import Iterator, Sequence

from envhost import Split
from envhost_configdebug.common.base import Facts, Finding, Hints
from envhost_configdebug.common.expert import ExpertFormat, ExpertSample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.formats.actions import GitHubActions
from envhost_configdebug.formats.actions.expert import conditions, faults, generator, messages, needs, rules
from envhost_configdebug.formats.actions.expert.repairs import reconnected, without_cycle
from envhost_configdebug.formats.actions.syntax.workflow import Workflow

__all__ = ["FORMAT"]


class ExpertGitHubActions(ExpertFormat[Workflow], GitHubActions):
    expert_kinds = faults.KINDS
    held_out_pairs = (
        ("missing-need", "masked-failure"),
        ("unexported-output", "wrong-condition"),
        ("step-of-another-job", "wrong-artifact"),
        ("dropped-gate", "written-to-env"),
    )

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        return generator.generate(rng, split)

    def validate(self, tree: Workflow) -> list[Finding]:
        ordinary = [messages.placed(each, tree) for each in super().validate(tree)]
        return [*ordinary, *rules.problems(tree, self.requirements)]

    def meaning(self, tree: Workflow) -> Facts:
        """Treats as equal all conditions that select exactly the required runs."""
        facts = super().meaning(tree)
        for name, job in tree.root["jobs"].fields.items():
            wanted, path = self.requirements.get(needs.RUNS.format(name)), ("jobs", name, "if")
            if wanted and path in facts and conditions.wrong_runs(tree.root["on"], job["if"], wanted) == []:
                facts[path] = facts[path]._replace(value=(wanted,))
        return facts

    def repairs(self, text: str, tree: Workflow | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        if finding.code == rules.SYMPTOM:
            yield from finding.data
            return
        if tree and finding.message.startswith(messages.CYCLE):
            yield from without_cycle(tree)
        elif tree and isinstance(finding.data, Violation):
            yield from reconnected(tree, tree.root.at(finding.data.route[:2]), finding.data.node)
        yield from super().repairs(text, tree, finding, hints)

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        return messages.shown(findings)

    def report(self, finding: Finding) -> str:
        return messages.report(finding)


FORMAT = ExpertGitHubActions()
