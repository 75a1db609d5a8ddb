"""Dockerfiles, as BuildKit reads them."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from envhost_configdebug.common.base import Difficulty, Facts, Finding, Format, Hints, Sample, ToolVerdict
from envhost_configdebug.common.text import Edit, Statement
from envhost_configdebug.formats.dockerfile import meaning, repairs, tool
from envhost_configdebug.formats.dockerfile.generation import faults, generator, rewrites
from envhost_configdebug.formats.dockerfile.syntax import parser
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.validation import suspicions, validate

__all__ = ["FORMAT"]


class DockerfileFormat(Format[Dockerfile]):
    file_type = "dockerfile"
    task_id = "task3_dockerfile"
    title = "Dockerfile"
    difficulty = "medium"
    language = "dockerfile"
    minimal = "FROM scratch\n"
    programs = {"docker": None}
    fault_kinds = faults.KINDS

    def parse(self, text: str) -> Dockerfile:
        return parser.parse(text)

    def validate(self, tree: Dockerfile) -> Iterable[Finding]:
        return [*validate.findings(tree), *(suspicions.findings(tree) if self.suspicious else ())]

    def meaning(self, tree: Dockerfile) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Dockerfile | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.repairs(tree, finding, hints) if tree else ()

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda each: tool.judge(each.text, programs["docker"]), files))

    def report(self, finding: Finding) -> str:
        return f"{'WARN' if finding.silent else 'ERROR'}: Dockerfile line {finding.line}: {finding.message}"

    def cannot_run_with(self, finding: Finding) -> bool:
        """An unknown instruction may exist in a later release, unless it is a typo of a known one."""
        return finding.code == "edits" or (finding.code == "keyword" and bool(finding.data.instruction.name))

    def statements(self, text: str) -> Sequence[Statement]:
        """A stage's FROM is the header of its instructions."""
        found, header = [], None
        for each in parser.parse(text).instructions:
            is_base = each.name == "FROM"
            found.append(Statement(each.line, each.last_line, each.last_line, None if is_base else header))
            header = each.line if is_base else header
        return found

    def without_comments(self, text: str) -> str:
        return re.sub(r"(?m)^[ \t]*+#.*", "", text)

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        return rewrites.rewrites(parser.parse(text))


FORMAT = DockerfileFormat()
