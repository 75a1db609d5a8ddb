"""nginx configuration: a main file, a site file for the inside of `http`, or a snippet for a server or location."""

import random
from collections.abc import Iterable, Mapping, Sequence

from envhost_configdebug.common.base import Declarations, Difficulty, Facts, Finding, Format, Hints, Sample, ToolVerdict
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx import meaning, repairs, tool
from envhost_configdebug.formats.nginx.generation import faults, generator, rewrites
from envhost_configdebug.formats.nginx.syntax import placement, tree
from envhost_configdebug.formats.nginx.syntax.tree import Config
from envhost_configdebug.formats.nginx.validation import validate
from envhost_configdebug.formats.nginx.validation.references import References

__all__ = ["FORMAT"]


class Nginx(Format[Config]):
    file_type = "nginx"
    task_id = "task7_nginx"
    title = "nginx configuration"
    difficulty = "hard"
    language = "nginx"
    minimal = "events {}\n"
    programs = {"nginx": None}
    fault_kinds = faults.KINDS
    fallback_kinds = faults.FALLBACK_KINDS

    def parse(self, text: str) -> Config:
        config = tree.parse(text, self.enclosing_block)
        config.elsewhere = self._names_elsewhere()
        return config

    def validate(self, tree: Config) -> Iterable[Finding]:
        return [*validate.findings(tree), *(References(tree).suspicions() if self.suspicious else ())]

    def meaning(self, tree: Config) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Config | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.repairs(text, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        elsewhere = self._names_elsewhere()
        return [tool.judge(each.text, programs["nginx"], self.enclosing_block, elsewhere) for each in files]

    def report(self, finding: Finding) -> str:
        return f"nginx: [{'warn' if finding.silent else 'emerg'}] {finding.message} in nginx.conf:{finding.line}"

    def cannot_run_with(self, finding: Finding) -> bool:
        """Returns true for a missing `;` or brace, or a misspelt directive.

        A placeholder such as `${EXTRA}` needs no `;`.
        """
        if finding.code == "name":
            return bool(finding.data.directive.spec)
        return finding.code == "edits" and not finding.message.startswith('directive "$')

    def likely_cause(self, tree: Config | None, findings: Sequence[Finding]) -> str:
        if any("${" in each.message for each in findings):
            return "It looks like a template whose ${...} placeholders are filled in before nginx reads it."
        if any(each.code == "name" and not self.cannot_run_with(each) for each in findings):
            return "The directive may belong to a module that is not known here."
        return ""

    def enclosing_block_of(self, text: str) -> str:
        return placement.enclosing_block(text)

    def declarations_in(self, name: str, text: str) -> Declarations:
        names: dict[str, list[str]] = {}
        for each in References(tree.parse(text, placement.enclosing_block(text))).declarations:
            names.setdefault(each.kind, []).append(each.name)
        return names

    def _names_elsewhere(self) -> Declarations:
        kinds = dict.fromkeys(kind for each in self.declared.values() for kind in each)
        return {kind: [name for each in self.declared.values() for name in each.get(kind, ())] for kind in kinds}

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        return rewrites.rewrites(self.parse(text), rng)


FORMAT = Nginx()
