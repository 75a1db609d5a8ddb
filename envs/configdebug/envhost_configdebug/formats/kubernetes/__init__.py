"""Kubernetes manifests. The rules follow what a server-side dry run accepts."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from envhost import GradingFailed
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
from envhost_configdebug.documents.syntax.writer import rewritten
from envhost_configdebug.documents.syntax.yaml_syntax import fallback_faults
from envhost_configdebug.formats.kubernetes import kustomize, meaning, repairs
from envhost_configdebug.formats.kubernetes.apiserver import dry_run, tool
from envhost_configdebug.formats.kubernetes.generation import faults, generator
from envhost_configdebug.formats.kubernetes.syntax import manifest
from envhost_configdebug.formats.kubernetes.syntax.catalog import is_custom
from envhost_configdebug.formats.kubernetes.syntax.manifest import Manifest
from envhost_configdebug.formats.kubernetes.validation import suspicions, validate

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
    fallback_kinds = fallback_faults(lambda tree: tree.documents)

    def parse(self, text: str) -> Manifest:
        return manifest.read(text, self.tolerated)

    def validate(self, tree: Manifest) -> Iterable[Finding]:
        found = list(validate.findings(tree))
        supplied = set(kustomize.supplied(tree, found, self.declared)) if self.declared else set()
        suspected = suspicions.findings(tree, self.declared) if self.suspicious else ()
        return [*(each for each in found if each not in supplied), *suspected]

    def meaning(self, tree: Manifest) -> Facts:
        return meaning.facts_of(tree)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        return generator.generate(rng, difficulty)

    def repairs(self, text: str, tree: Manifest | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        return repairs.repairs(text, finding, hints)

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        """Skips kinds that only an extension provides, as `validate` does."""
        verdicts = []
        try:
            with dry_run.start(programs["kube-apiserver"], programs["etcd"], dry_run.own_network_prefix()) as server:
                for file in files:
                    found = tool.refusals(server, kustomize.built(file.text, self.context))
                    reasons = [each.reason for each in found if not (each.unserved and is_custom(each.unserved[0]))]
                    verdicts.append(ToolVerdict(not reasons, "\n".join(reasons)))
        except (dry_run.ServerFailed, OSError) as error:
            raise GradingFailed(f"kube-apiserver gave no verdict: {error}") from error
        return verdicts

    def report(self, finding: Finding) -> str:
        return f"{'Warning' if finding.silent else 'error'}: line {finding.line}: {finding.message}"

    def left_to_other_files(self, tree: Manifest, findings: Sequence[Finding]) -> Sequence[Finding]:
        return kustomize.left_to_others(findings)

    def likely_cause(self, tree: Manifest | None, findings: Sequence[Finding]) -> str:
        if tree and not any(each.kind for each in tree.resources):
            return "If it is another program's file and is never sent to a cluster, its file_type is yaml."
        if kustomize.left_to_others(findings):
            return (
                "It looks like a Kustomize base or patch. "
                "Give its kustomization, and the objects that it patches, in the option context."
            )
        return ""

    def declarations_in(self, name: str, text: str) -> Declarations:
        return kustomize.declarations_in(text)

    def unchecked(self, tree: Manifest, facts: Facts) -> set[Path]:
        return meaning.in_lookalike_kinds(tree, facts)

    def rewrites(self, text: str, rng: random.Random) -> Iterator[str]:
        documents = [each.value for each in manifest.read(text).documents]
        return rewritten(rng.sample(documents, len(documents)), rng)


FORMAT = Kubernetes()
