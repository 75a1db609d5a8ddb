"""Supports Kustomize patches, and bases that a kustomization completes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envhost_configdebug.common.base import Declarations, Finding, ParseError
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.syntax.nodes import Node, dotted
from envhost_configdebug.formats.kubernetes.syntax import manifest
from envhost_configdebug.formats.kubernetes.syntax.manifest import Manifest, Resource

_EVERY_OBJECT = "every object"
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
_MERGE_KEYS = ("mountPath", "containerPort", "port", "name")


def is_kustomization(root: Node) -> bool:
    return root["kind"].raw in ("Kustomization", "Component") or (bool(root.fields) and not root["kind"])


def declarations_in(text: str) -> Declarations:
    """Returns the fields that a file supplies, keyed by object: {"Deployment web": ["spec.selector"]}."""
    found: dict[str, list[str]] = {}
    for resource in manifest.read(text).resources:
        root = resource.root
        if not root.fields:
            raise ParseError(Finding(root.line, "it holds neither an object nor a kustomization"))
        if is_kustomization(root):
            labelled = ["spec.selector", "spec.template.metadata"] * bool(_selector_labels(root))
            found[_EVERY_OBJECT] = labelled + ["subjects"] * bool(root["namespace"].raw)
            found |= {f"a patch for any {kind}": ["spec"] for kind in _patched_kinds(root)}
        else:
            own = [key for key in root.fields if key not in ("apiVersion", "kind", "spec")]
            found.setdefault(_title(resource), []).extend([*own, *(f"spec.{key}" for key in root["spec"].fields)])
    return found


def _title(resource: Resource) -> str:
    return f"{resource.kind_name} {resource.name}"


def _selector_labels(root: Node) -> dict[str, str]:
    sets = [root["commonLabels"], *(each["pairs"] for each in root["labels"].items if each["includeSelectors"].value)]
    return {key: value.raw for each in sets for key, value in each.fields.items()}


def _patched_kinds(root: Node) -> list[str]:
    """Returns the kinds that patches target. A patch with a target applies regardless of its own name."""
    return [each["target"]["kind"].raw for each in root["patches"].items if each["path"] and each["target"]["kind"].raw]


def _lacking(finding: Finding) -> str | None:
    """If the finding reports a missing field that a merge could supply, returns the field's path."""
    if not isinstance(finding.data, Violation):
        return None
    route, expected = finding.data.route[1:], finding.data.expected
    if finding.code == "required" and not (expected == "name" and "metadata" in route[:1]):
        is_merge_key = expected in _MERGE_KEYS and route and isinstance(route[-1], int)
        return None if is_merge_key else dotted((*route, expected) if expected else route)
    if finding.code == "selector" and not expected[finding.data.node.head.raw]:
        return "spec.template.metadata"
    if finding.code == "volume":
        return dotted(route)
    return "metadata" if _directs_merge(finding) else None


def _directs_merge(finding: Finding) -> bool:
    """Returns whether the finding is about a merge directive such as `$patch`, which is valid in any patch."""
    return finding.code == "unknown-key" and str(finding.data.route[-1]).startswith("$")


def supplied(tree: Manifest, findings: Sequence[Finding], declared: Mapping[str, Declarations]) -> Iterator[Finding]:
    """Yields the findings about missing fields that a context file supplies to the same object."""
    resources = {each.label: each for each in tree.resources}
    parts: dict[str, set[str]] = {}
    for each in declared.values():
        for title, names in each.items():
            parts.setdefault(title, set()).update(names)
    for finding in findings:
        if (place := _lacking(finding)) is not None:
            resource = resources[finding.data.route[0]]
            titles = (_EVERY_OBJECT, _title(resource), f"a patch for any {resource.kind_name}")
            # A supplied field resolves any finding about that field or its descendants.
            holders = {place[: step.start()] for step in re.finditer(r"[.\[]|$", place)}
            has_base_spec = place == "spec" and _title(resource) in parts
            if has_base_spec or any(not holders.isdisjoint(parts.get(title, ())) for title in titles):
                yield finding


def left_to_others(findings: Sequence[Finding]) -> list[Finding]:
    """Returns the findings that other files would resolve.

    An object counts as partial if it lacks its spec, selector or ports, or has a merge directive, and has no other
    unknown key.
    """
    lacking = [(each, place) for each in findings if (place := _lacking(each)) is not None]
    signs = (
        each for each, place in lacking if place in ("spec", "spec.selector", "spec.ports") or _directs_merge(each)
    )
    parts = {each.data.route[0] for each in signs}
    parts -= {each.data.route[0] for each in findings if each.code == "unknown-key" and not _directs_merge(each)}
    return [each for each, _ in lacking if each.data.route[0] in parts]


def built(text: str, context: Mapping[str, str]) -> str:
    """Merges the file's objects over their bases and applies the kustomizations, so that the server can judge them."""
    others = [resource for each in context.values() for resource in manifest.read(each).resources]
    kustomizations = [each.root for each in others if is_kustomization(each.root)]
    targeted = {kind for each in kustomizations for kind in _patched_kinds(each)}
    try:
        own = manifest.read(text).resources if others else []
    except ParseError:
        return text
    objects = []
    for resource in own:
        bases = [each for each in others if _title(each) == _title(resource)]
        bases = bases or [each for each in others if each.kind_name == resource.kind_name in targeted][:1]
        data: Any = None
        for each in (*bases, resource):
            data = _merged(data, each.root.value) if bases else each.root.value
        for kustomization in kustomizations:
            data = _completed(data, resource.kind_name, kustomization)
        objects.append(json.dumps(data))
    return "\n---\n".join(objects) or text


def _completed(data: Any, kind: str, kustomization: Node) -> Any:
    if kind in _WORKLOADS and (labels := _selector_labels(kustomization)):
        return _merged(
            data, {"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}
        )
    if (
        kind == "ClusterRoleBinding"
        and (namespace := kustomization["namespace"].raw)
        and isinstance(data.get("subjects"), list)
    ):
        accounts = [
            each for each in data["subjects"] if isinstance(each, dict) and each.get("kind") == "ServiceAccount"
        ]
        for each in accounts:
            each.setdefault("namespace", namespace)
    return data


def _merged(base: Any, patch: Any) -> Any:
    """Approximates a strategic merge: a null deletes a key, and list items are matched by the usual merge keys."""
    if isinstance(patch, dict):
        kept = base if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
        merged = kept | {key: _merged(kept.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None and not key.startswith("$")}
    if not isinstance(patch, list):
        return patch
    earlier = base if isinstance(base, list) else []
    keys = (key for key in _MERGE_KEYS if all(isinstance(item, dict) and key in item for item in earlier + patch))
    if (key := next(keys, None)) is None:
        return patch
    items = {str(item[key]): item for item in earlier}
    changed = {str(item[key]) for item in patch}
    merged_items = [_merged(items.get(str(item[key])), item) for item in patch if item.get("$patch") != "delete"]
    return merged_items + [item for name, item in items.items() if name not in changed]
