"""Kubernetes manifests, held to what a server-side dry run accepts."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from envhost import GradingFailed
from envhost_configdebug.common.base import Difficulty, Facts, Finding, Format, Hints, Path, Sample, ToolVerdict
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.writer import rewritten
from envhost_configdebug.formats.kubernetes import (
    dry_run,
    faults,
    generator,
    manifest,
    meaning,
    repairs,
    tool,
    validate,
)
from envhost_configdebug.formats.kubernetes.catalog import is_custom
from envhost_configdebug.formats.kubernetes.manifest import Manifest

__all__ = ["FORMAT"]


class Kubernetes(Format[Manifest]):
    file_type = "kubernetes"
    task_id = "task5_k8s"
    title = "Kubernetes manifest"
    difficulty = "hard"
    language = "yaml"
    minimal = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
    programs = {"kube-apiserver": "kubernetes-server=1.34", "etcd": "etcd=3"}
    fault_kinds = faults.KINDS

    def parse(self, text: str) -> Manifest:
        return manifest.read(text)

    def validate(self, tree: Manifest) -> Iterable[Finding]:
        return validate.findings(tree)

    def meaning(self, tree: Manifest) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Manifest | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.guesses(text, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        """A kind that only an extension serves is passed over, as it is in `validate`."""
        verdicts = []
        try:
            with dry_run.start(programs["kube-apiserver"], programs["etcd"], dry_run.own_network_prefix()) as server:
                for file in files:
                    found = tool.refusals(server, file.text)
                    reasons = [each.reason for each in found if not (each.unserved and is_custom(each.unserved[0]))]
                    verdicts.append(ToolVerdict(not reasons, "\n".join(reasons)))
        except (dry_run.ServerFailed, OSError) as error:
            raise GradingFailed(f"kube-apiserver gave no verdict: {error}") from error
        return verdicts

    def report(self, finding: Finding) -> str:
        return f"{'Warning' if finding.silent else 'error'}: line {finding.line}: {finding.message}"

    def unchecked(self, tree: Manifest, facts: Facts) -> set[Path]:
        return meaning.in_lookalikes(tree, facts)

    def rewrites(self, text: str, rng: random.Random) -> Iterator[str]:
        documents = [each.value for each in manifest.read(text).documents]
        return rewritten(rng.sample(documents, len(documents)), rng)


FORMAT = Kubernetes()
