"""nginx at the `expert` level: whole edge proxies, checked against requirements on how requests are handled."""

import random
from collections.abc import Iterator, Sequence

from envhost import Split
from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.expert import ExpertFormat, ExpertSample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx import Nginx
from envhost_configdebug.formats.nginx.expert import faults, generator, messages, rules
from envhost_configdebug.formats.nginx.expert.repairs import guesses
from envhost_configdebug.formats.nginx.syntax.tree import Config

__all__ = ["FORMAT"]

_MAX_COMPARED = 20


class ExpertNginx(ExpertFormat[Config], Nginx):
    expert_kinds = faults.KINDS
    held_out_pairs = (
        ("swapped-map", "opened-to-all"),
        ("second-default-server", "neighbours-certificate"),
        ("hash-with-backup", "wrong-unit"),
        ("wrong-upstream", "lost-response-header"),
    )

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        return generator.generate(rng, split)

    def validate(self, tree: Config) -> list[Finding]:
        return [*super().validate(tree), *rules.unmet(tree, self.requirements)]

    def repairs(self, text: str, tree: Config | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        if tree and not finding.silent:
            yield from guesses(tree, finding, self.requirements)
        yield from super().repairs(text, tree, finding, hints)

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        refused = [each for each in findings if not each.silent][:_MAX_COMPARED]
        return super().shown(sorted(refused, key=messages.comes_last) or findings)

    def report(self, finding: Finding) -> str:
        return messages.report(finding)


FORMAT = ExpertNginx()
