"""Collects all the findings of a manifest, and formats them as kubectl would."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Finding
from envhost_configdebug.common.text import closest
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.syntax.nodes import dotted
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import catalog
from envhost_configdebug.formats.kubernetes.syntax.manifest import Field, Manifest, Problem, Resource, is_empty_item
from envhost_configdebug.formats.kubernetes.validation import object_rules, pod_rules, workload_rules
from envhost_configdebug.formats.kubernetes.validation.references import Cluster
from envhost_configdebug.formats.kubernetes.validation.schema import field_problems, identity_problems

_RULES = pod_rules.RULES | workload_rules.RULES | object_rules.RULES
_MAX_TYPO_SEARCHES = 10
_FACTS_FOR_A_MISSING_BLOCK = 4


def findings(manifest: Manifest) -> Iterator[Finding]:
    if not manifest.documents:
        yield Finding(1, "no objects passed to apply")
    cluster, count = Cluster(manifest.resources), 0
    for resource in manifest.resources:
        problems = [*_problems(resource), *cluster.problems(resource)]
        fields = {field.node: field for field in resource.fields} if problems else {}
        for problem in problems:
            count += 1
            yield _finding(resource, fields.get(problem.node, resource.fields[0]), problem, count > _MAX_TYPO_SEARCHES)


def _problems(resource: Resource) -> Iterator[Problem]:
    yield from identity_problems(resource)
    for field in resource.fields:
        yield from field_problems(field)
        if field.type in _RULES and (isinstance(field.node.value, dict) or is_empty_item(field)):
            for rule in _RULES[field.type]:
                yield from rule(field.node)


def _finding(resource: Resource, field: Field, problem: Problem, skip_typo_search: bool) -> Finding:
    node, message, code, expected, silent, other = problem
    where = dotted(field.route)[-200:]
    joint = "." if code == "required" and expected else ": "
    subject = f'{resource.kind_name} "{resource.name[:63]}" {"will not work" if silent else "is invalid"}'
    return Finding(
        node.head.line,
        f"{subject}: {where}{joint if where else ''}{message}",
        code,
        Violation((resource.label, *field.route), node, field.parent, expected),
        silent,
        may_delete=code in ("forbidden", "duplicate")
        or (code == "unknown-key" and (skip_typo_search or _is_stray(field))),
        may_add=_FACTS_FOR_A_MISSING_BLOCK if code == "required" and not expected else 0,
        other_lines=(other.head.line,) if other else (),
    )


def _is_stray(field: Field) -> bool:
    """Returns whether an unknown field may be deleted: it is not a typo, and does not belong in a sibling block."""
    structs = catalog().structs
    known = structs[field.owner].fields
    beside = [structs.get(known.get(key, "").removeprefix("[]")) for key in field.parent.fields]
    is_amount = field.owner.endswith("ResourceRequirements") and not values.resource_name(field.name)
    if is_amount or any(struct and field.name in struct.fields for struct in beside):
        return False
    return not closest(field.name, known, cutoff=0.75)
