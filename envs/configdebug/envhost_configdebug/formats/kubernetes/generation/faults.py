"""The kinds of fault in manifests, in addition to YAML syntax errors."""

import json
import random
import re
from collections.abc import Callable, Iterator

from envhost_configdebug.common.base import Fault, FaultKind, Hints
from envhost_configdebug.common.text import Edit, misspell
from envhost_configdebug.documents.schemas import schema_faults
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, dotted, leaf, written
from envhost_configdebug.documents.syntax.writer import scalar_source
from envhost_configdebug.documents.syntax.yaml_reader import resolve
from envhost_configdebug.documents.syntax.yaml_syntax import per_document, syntax_faults
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import DEFAULTS, catalog
from envhost_configdebug.formats.kubernetes.syntax.manifest import Field, Manifest, Resource
from envhost_configdebug.formats.kubernetes.validation.pod_rules import containers
from envhost_configdebug.formats.kubernetes.validation.references import (
    Cluster,
    named_ports,
    pods,
    target_kind,
    volumes,
)
from envhost_configdebug.formats.kubernetes.validation.schema import decoded

_REMOVED_VERSIONS = {
    "apps/v1": ("extensions/v1beta1", "apps/v1beta2", "v1", "app/v1"),
    "networking.k8s.io/v1": ("extensions/v1beta1", "networking.k8s.io/v1beta1"),
    "batch/v1": ("batch/v1beta1", "v1", "apps/v1"),
    "autoscaling/v2": ("autoscaling/v2beta2", "autoscaling/v2beta1"),
    "policy/v1": ("policy/v1beta1",),
    "rbac.authorization.k8s.io/v1": ("rbac.authorization.k8s.io/v1beta1", "rbac/v1"),
    "v1": ("apps/v1", "core/v1", "V1"),
}
_WRONG_UNITS = {"Mi": ("MiB", "mi", "MB"), "Gi": ("GiB", "gi", "GB"), "m": (" m", "mc")}
_LABELS = ("labels", "matchLabels", "selector")
_MAX_RENAMED = 20

_Injector = Callable[[str, Manifest, random.Random], Iterator[Fault]]


def _fields(manifest: Manifest, *types: str) -> Iterator[tuple[Resource, Field]]:
    """Yields the fields that can be edited in place.

    Nulls and defaults are skipped, since deleting them would be a repair.
    """
    editable = {place.node for document in manifest.documents for place in written(document)}
    for resource in manifest.resources:
        for field in resource.fields:
            default = DEFAULTS.get((field.owner, field.name))
            says_something = field.node.value is not None and leaf(field.node.value) != leaf(default)
            if field.route and field.node in editable and says_something and (not types or field.type in types):
                yield resource, field


def _hint(text: str, resource: Resource, field: Field) -> Hints:
    return {dotted((resource.label, *field.route)): edits.source(text, field.node)}


def _misspelt_field(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest):
        if field.route[-1] == field.name and len(field.name) > 3 and field.type != "any":
            snake = re.sub("[A-Z]+", lambda upper: f"_{upper[0].lower()}", field.name)
            wrong = rng.choice(
                [each for each in (misspell(field.name, rng), field.name.lower(), snake) if each != field.name]
            )
            yield Fault([edits.set_string(field.node.head, wrong)])


def _wrong_choice(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest):
        if field.node.raw and ("|" in field.type or field.route == ("kind",)):
            yield Fault(
                [edits.set_string(field.node, rng.choice((field.node.raw.lower(), misspell(field.node.raw, rng))))]
            )


def _quoted_number(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "int32", "int64", "boolean"):
        yield Fault([edits.set_source(field.node, json.dumps(field.node.raw))])


def _unquoted_string(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "string"):
        if field.node.style in ("'", '"') and isinstance(resolve(field.node.raw, old_booleans=True), int | float):
            yield Fault([edits.set_source(field.node, field.node.raw)])


def _wrong_version(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for resource, field in _fields(manifest, "string"):
        if resource.kind and field.route == ("apiVersion",) and field.node.raw in _REMOVED_VERSIONS:
            yield Fault([edits.set_string(field.node, rng.choice(_REMOVED_VERSIONS[field.node.raw]))])


def _missing_field(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for resource, field in _fields(manifest):
        needed = field.name in (*catalog().structs[field.owner].required, "restartPolicy")
        if needed and field.node.key and field.node.raw and field.name != "name" and len(field.parent.fields) > 1:
            yield Fault([edits.delete(text, field.node, field.parent)], _hint(text, resource, field))


def _missing_dash(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest):
        only = field.node[0]
        if len(field.node.items) == 1 and only.fields and text[only.start - 2 : only.start] == "- ":
            yield Fault([Edit(only.start - 2, only.start, "  ")])


def _bad_name(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "string"):
        name = field.node.raw
        if field.name == "name" and field.owner in ("ObjectMeta", "Container", "ServicePort") and name:
            yield Fault([edits.set_string(field.node, name.replace("-", "_") if "-" in name else name.capitalize())])


def _bad_quantity(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "quantity"):
        if found := re.fullmatch(r"([\d.]+)(Mi|Gi|m)", field.node.raw):
            wrong = found[1] + rng.choice(_WRONG_UNITS[found[2]])
            decimal = [[edits.set_string(field.node, wrong[:-1])]] if wrong.endswith(("MB", "GB")) else []
            yield Fault([edits.set_string(field.node, wrong)], alternatives=decimal)


def _request_above_limit(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for resource, field in _fields(manifest, "quantity"):
        if field.name == "requests" and field.owner == "ResourceRequirements" and field.node.raw.endswith(("Mi", "m")):
            wrong = field.node.raw.replace("Mi", "Gi").removesuffix("m")
            yield Fault([edits.set_source(field.node, wrong)], _hint(text, resource, field))


def _millibytes(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "quantity"):
        if field.route[-2:] == ("requests", "memory") and field.node.raw.endswith("Mi"):
            amount = field.node.raw.removesuffix("Mi")
            decimal = [edits.set_string(field.node, f"{amount}M")]
            yield Fault([edits.set_string(field.node, f"{amount}m")], alternatives=[decimal])


def _plain_secret(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for _, field in _fields(manifest, "byte"):
        plain = (decoded(field.node.raw) or b"").decode(errors="replace")
        if field.owner == "Secret" and plain.isascii() and plain.isprintable():
            yield Fault([edits.set_source(field.node, scalar_source(plain))])


def _six_field_schedule(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for resource, field in _fields(manifest, "string"):
        if (field.owner, field.name) == ("CronJobSpec", "schedule"):
            wrong = rng.choice((f"0 {field.node.raw}", field.node.raw.rpartition(" ")[0]))
            yield Fault([edits.set_string(field.node, wrong)], _hint(text, resource, field))


def _typo(node: Node, rng: random.Random, *declarations: list[Node]) -> Fault:
    """Misspells a reference. Renaming any one group of `declarations` to match is also a correct repair."""
    wrong = misspell(node.raw, rng)
    groups = [dict.fromkeys([node, *group]) for group in declarations if len(group) <= _MAX_RENAMED]
    renamed = [[edits.set_string(each, wrong) for each in group] for group in groups]
    return Fault([edits.set_string(node, wrong)], alternatives=renamed)


def _by_text(manifest: Manifest, wanted: Callable[[Field], bool]) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    for _, field in _fields(manifest, "string", "intstr"):
        if wanted(field):
            found.setdefault(field.node.raw, []).append(field.node)
    return found


def _mistyped_selector(owner: str) -> _Injector:
    def inject(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
        everywhere = _by_text(manifest, lambda field: field.name in _LABELS)
        selecting = _by_text(manifest, lambda field: field.name in _LABELS and field.route[0] == "spec")
        for _, field in _fields(manifest, "string"):
            if field.owner == owner and field.route[:2] == ("spec", "selector") and field.node.key and field.node.raw:
                groups = (found.get(field.node.raw, [])[: _MAX_RENAMED + 1] for found in (selecting, everywhere))
                yield _typo(field.node, rng, *([n for n in group if n.head.raw == field.route[-1]] for group in groups))

    return inject


def _unknown_volume(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    for pod in (pod for resource in manifest.resources for pod in pods(resource)):
        declared = volumes(pod)
        mounts = [mount["name"] for container in containers(pod.spec) for mount in container["volumeMounts"].items]
        for name in mounts[:_MAX_RENAMED]:
            yield _typo(name, rng, [declared[name.raw], *(other for other in mounts if other.raw == name.raw)])


def _unknown_port_name(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    users = ("HTTPGetAction", "port"), ("TCPSocketAction", "port"), ("ServicePort", "targetPort")
    uses = _by_text(manifest, lambda field: (field.owner, field.name) in users)
    ports = named_ports([container for each in manifest.resources for container in each.of_type("Container")])
    for name, port in ports.items():
        for node in uses.get(name, [])[:_MAX_RENAMED]:
            fault = _typo(node, rng, [port["name"], *uses[name]])
            by_number = [edits.set_source(node, port["containerPort"].raw)]
            yield Fault(fault.edits, alternatives=[*fault.alternatives, by_number])


def _unknown_object(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    cluster = Cluster(manifest.resources)
    uses: dict[Node, list[Node]] = {}
    for resource, field in _fields(manifest, "string"):
        if target := cluster.find(resource.namespace, target_kind(field) or "", field.node.raw):
            uses.setdefault(target.root["metadata"]["name"], []).append(field.node)
    for declaration, nodes in uses.items():
        yield from (_typo(node, rng, [declaration, *nodes]) for node in nodes[:_MAX_RENAMED])


def _unknown_key(text: str, manifest: Manifest, rng: random.Random) -> Iterator[Fault]:
    holders = [each.root[part] for each in manifest.resources for part in ("data", "stringData")]
    declared = {key: node.head for holder in holders for key, node in holder.fields.items()}
    for key, nodes in _by_text(
        manifest, lambda field: field.name == "key" and not values.config_key(field.node.raw)
    ).items():
        if key in declared:
            yield from (_typo(node, rng, [declared[key], *nodes]) for node in nodes[:_MAX_RENAMED])


def _documents(manifest: Manifest) -> list[Node]:
    return manifest.documents


KINDS: list[FaultKind[Manifest]] = [
    *syntax_faults(_documents),
    FaultKind("misspelt-field", "easy", _misspelt_field),
    FaultKind("wrong-choice", "easy", _wrong_choice),
    FaultKind("quoted-number", "easy", _quoted_number),
    FaultKind("unquoted-string", "easy", _unquoted_string),
    FaultKind("wrong-api-version", "easy", _wrong_version),
    FaultKind("missing-field", "medium", _missing_field),
    FaultKind("missing-dash", "medium", _missing_dash),
    per_document("value-for-list", "medium", schema_faults.value_for_list, _documents),
    FaultKind("invalid-name", "medium", _bad_name),
    FaultKind("invalid-quantity", "medium", _bad_quantity),
    FaultKind("secret-not-base64", "medium", _plain_secret),
    FaultKind("invalid-schedule", "medium", _six_field_schedule),
    FaultKind("selector-mismatch", "medium", _mistyped_selector("LabelSelector")),
    FaultKind("unknown-volume", "medium", _unknown_volume),
    per_document("misplaced-field", "hard", schema_faults.outdented_key, _documents),
    FaultKind("request-above-limit", "hard", _request_above_limit),
    FaultKind("service-selects-nothing", "hard", _mistyped_selector("ServiceSpec"), "The Service has no endpoints."),
    FaultKind(
        "unknown-port-name", "hard", _unknown_port_name, "The probe cannot run, or the Service has no endpoints."
    ),
    FaultKind(
        "unknown-object", "hard", _unknown_object, "The pod never starts, or nothing is routed, scaled or allowed."
    ),
    FaultKind("unknown-config-key", "hard", _unknown_key, "The container fails with CreateContainerConfigError."),
    FaultKind("memory-in-millibytes", "hard", _millibytes, "The pod reserves under a byte, and is evicted first."),
]
