"""nginx configuration: a main file, or a site file with no `http` block around it."""

import random
from collections.abc import Iterable, Mapping, Sequence

from envhost_configdebug.common.base import Difficulty, Facts, Finding, Format, Hints, Sample, ToolVerdict
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx import faults, generate, meaning, repairs, rewrites, tool, tree, validate
from envhost_configdebug.formats.nginx.tree import Config

__all__ = ["FORMAT"]


class Nginx(Format[Config]):
    file_type = "nginx"
    task_id = "task7_nginx"
    title = "nginx configuration"
    difficulty = "hard"
    language = "nginx"
    minimal = "events {}\n"
    programs = {"nginx": None}
    fault_kinds = faults.FAULT_KINDS

    def parse(self, text: str) -> Config:
        return tree.parse(text)

    def validate(self, tree: Config) -> Iterable[Finding]:
        return validate.validate(tree)

    def meaning(self, tree: Config) -> Facts:
        return meaning.meaning(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generate.generate(rng, difficulty)

    def repairs(self, text: str, tree: Config | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.repairs(text, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        return [tool.judge(each.text, programs["nginx"]) for each in files]

    def report(self, finding: Finding) -> str:
        return f"nginx: [{'warn' if finding.silent else 'emerg'}] {finding.message} in nginx.conf:{finding.line}"

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        return rewrites.rewrites(tree.parse(text), rng)


FORMAT = Nginx()
