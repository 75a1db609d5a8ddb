"""GitHub Actions workflows. The rules follow actionlint, and also accept the newer syntax that GitHub supports."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from envhost_configdebug.common.base import Difficulty, Facts, Finding, Format, Hints, Sample, ToolVerdict
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.schemas.json_schema import is_misspelt_key
from envhost_configdebug.documents.syntax.writer import rewritten
from envhost_configdebug.formats.actions import meaning, repairs, tool
from envhost_configdebug.formats.actions.generation import faults, generator
from envhost_configdebug.formats.actions.syntax import workflow
from envhost_configdebug.formats.actions.syntax.workflow import Workflow
from envhost_configdebug.formats.actions.validation import validate

__all__ = ["FORMAT"]


class GitHubActions(Format[Workflow]):
    file_type = "github-actions"
    task_id = "task6_github_actions"
    title = "GitHub Actions workflow"
    difficulty = "hard"
    language = "yaml"
    minimal = "on: push\njobs:\n  a:\n    runs-on: ubuntu-slim\n    steps:\n      - run: ls\n"
    programs = {"actionlint": "actionlint=1.7.12"}
    fault_kinds = faults.KINDS

    def parse(self, text: str) -> Workflow:
        return workflow.read(text)

    def validate(self, tree: Workflow) -> Iterable[Finding]:
        return validate.findings(tree, self.suspicious)

    def meaning(self, tree: Workflow) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Workflow | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.repairs(text, tree, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        return tool.verdicts([file.text for file in files], programs["actionlint"])

    def report(self, finding: Finding) -> str:
        return f"workflow.yml:{finding.line}: {finding.message}"

    def cannot_run_with(self, finding: Finding) -> bool:
        return is_misspelt_key(finding)

    def likely_cause(self, tree: Workflow | None, findings: Sequence[Finding]) -> str:
        if tree and tree.root["runs"] and not tree.root["jobs"]:
            return "It looks like an action, not a workflow. Its file_type is yaml, with the schema github-actions."
        return ""

    def rewrites(self, text: str, rng: random.Random) -> Iterator[str]:
        return rewritten([workflow.read(text).root.value], rng)


FORMAT = GitHubActions()
