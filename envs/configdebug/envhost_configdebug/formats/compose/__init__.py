"""Compose files, as `docker-compose config` reads them."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from envhost_configdebug.common.base import (
    Declarations,
    Difficulty,
    Facts,
    Finding,
    Format,
    Hints,
    Path,
    Sample,
    ToolVerdict,
)
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.schemas.json_schema import is_misspelt_key
from envhost_configdebug.documents.schemas.schema_faults import schema_repairs
from envhost_configdebug.documents.syntax import writer
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.documents.syntax.yaml_syntax import fallback_faults, syntax_repairs
from envhost_configdebug.formats.compose import meaning, repairs, tool
from envhost_configdebug.formats.compose.generation import faults, generator
from envhost_configdebug.formats.compose.syntax import merging, parts
from envhost_configdebug.formats.compose.validation import rules, suspicions


class Compose(Format[Node]):
    file_type = "compose"
    task_id = "task4_compose"
    title = "Compose file"
    difficulty = "medium"
    language = "yaml"
    minimal = "services:\n  app:\n    image: alpine\n"
    programs = {"docker-compose": "docker-compose=5.5"}
    fault_kinds = faults.KINDS
    fallback_kinds = fallback_faults(lambda root: [root])

    def parse(self, text: str) -> Node:
        return merging.load(text, self.tolerated)

    def validate(self, tree: Node) -> Iterable[Finding]:
        project = parts.Project(self.declared)
        suspected = suspicions.findings(tree, project.names(parts.VARIABLES)) if self.suspicious else ()
        return [*rules.findings(tree, project), *suspected]

    def meaning(self, tree: Node) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Node | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        if tree is None:
            yield from syntax_repairs(text, finding)
        else:
            yield from schema_repairs(text, finding, hints)
            yield from repairs.renamings(finding, parts.Project(self.declared))
            yield from repairs.repairs(text, tree, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        return [tool.verdict(programs["docker-compose"], file.text, self.context) for file in files]

    def report(self, finding: Finding) -> str:
        return f"compose.yaml: line {finding.line}: {'warning: ' if finding.silent else ''}{finding.message}"

    def cannot_run_with(self, finding: Finding) -> bool:
        return is_misspelt_key(finding) or finding.code == "cycle"

    def left_to_other_files(self, tree: Node, findings: Sequence[Finding]) -> Sequence[Finding]:
        return parts.left_to_others(tree, findings)

    def likely_cause(self, tree: Node | None, findings: Sequence[Finding]) -> str:
        if tree and parts.looks_like_a_part(tree, findings):
            return (
                "It looks like an override file, or one that another file includes or extends. "
                "Give the files that it is used with in the option context."
            )
        return ""

    def declarations_in(self, name: str, text: str) -> Declarations:
        return parts.declarations_in(name, text)

    def unchecked(self, tree: Node, facts: Facts) -> set[Path]:
        return set(filter(meaning.is_extension, facts))

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        return writer.rewritten([self.parse(text).value], rng)


FORMAT = Compose()
