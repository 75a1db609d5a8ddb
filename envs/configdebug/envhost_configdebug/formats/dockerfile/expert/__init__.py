"""Dockerfiles at the `expert` level: multi-stage images with stated requirements.

Each module in `images` describes one kind of image by filling in an `ImagePlan`. The plan produces the file, its
requirements, the rules that the file must satisfy, and most of the faults.
"""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from envhost import Split
from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.expert import ExpertFormat, ExpertSample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.dockerfile import DockerfileFormat
from envhost_configdebug.formats.dockerfile.expert import faults, messages, rules
from envhost_configdebug.formats.dockerfile.expert.images import IMAGES, STACK, images_of
from envhost_configdebug.formats.dockerfile.expert.plan import ImagePlan
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile


class ExpertDockerfile(ExpertFormat[Dockerfile], DockerfileFormat):
    expert_kinds = faults.KINDS
    held_out_pairs = (
        ("base-arg-in-stage", "wrong-stage"),
        ("botched-workaround", "missing-package"),
        ("host-for-port", "wrong-order"),
    )

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        plan = ImagePlan(rng, split)
        stack = plan.need(STACK, rng.choice(images_of(split)))
        IMAGES[stack](plan)
        description = (
            f"It builds the production image of one of {plan.names.project}'s services. "
            "If a step is out of order, move it no further than you must."
        )
        requirements = dict(rng.sample(list(plan.requirements.items()), len(plan.requirements)))
        return ExpertSample(plan.text(), description, None, stack, requirements)

    def parse(self, text: str) -> rules.PlannedFile:
        return rules.with_plan(super().parse(text), self.requirements)

    def validate(self, tree: Any) -> list[Finding]:
        return [*super().validate(tree), *rules.check(tree)]

    def repairs(self, text: str, tree: Dockerfile | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        """Skips the ordinary candidates if there are requirements, because the requirements give the correct values."""
        yield from faults.repairs(text, tree, finding) if tree else ()
        if not self.requirements or finding.code == "scope":
            yield from super().repairs(text, tree, finding, hints)

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        wrong = [each.data.slot for each in findings if each.code == "slot"]
        visible = [each for each in findings if each.code != "slot" or each.data.slot.covered_by not in wrong]
        return sorted(visible, key=messages.when_seen)[:1]

    def report(self, finding: Finding) -> str:
        return messages.report(finding)


FORMAT = ExpertDockerfile()
