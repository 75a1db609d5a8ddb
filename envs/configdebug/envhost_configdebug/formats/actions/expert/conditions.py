"""Evaluates a job's condition for each kind of run that the workflow's triggers can start."""

from collections.abc import Iterator, Mapping

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.expert import needs
from envhost_configdebug.formats.actions.syntax import expression
from envhost_configdebug.formats.actions.syntax.expression import Expr, ExpressionError
from envhost_configdebug.formats.actions.syntax.workflow import listed

_REF_TYPES = {"heads": "branch", "pull": "branch", "tags": "tag"}


def condition_for(runs: str, tag_pattern: str) -> str:
    return {
        needs.PULL_REQUESTS: "github.event_name == 'pull_request'",
        needs.SCHEDULED: "github.event_name == 'schedule'",
        needs.TAGS: f"github.event_name == 'push' && startsWith(github.ref, 'refs/tags/{tag_pattern.rstrip('*')}')",
    }.get(runs, f"github.event_name == 'push' && github.ref == 'refs/heads/{runs.removeprefix(needs.PUSHES)}'")


def wrong_runs(on: Node, condition: Node, wanted: str) -> list[str] | None:
    """Describes each run in which the job wrongly runs or is skipped.

    Returns None if the condition cannot be evaluated.
    """
    wrong = []
    try:
        (test,) = expression.condition(condition.raw.strip() or "true")
        if not isinstance(test, Expr):
            return None
        for runs, event, ref in _runs(on):
            _, kind, name = ref.split("/", 2)
            github = {"event_name": event, "ref": ref, "ref_name": name, "ref_type": _REF_TYPES[kind]}
            if bool(_value(test, github)) != (runs == wanted):
                wrong.append(f"{'was skipped' if runs == wanted else 'ran'} in a {event} run of {ref}")
    except (ExpressionError, LookupError, ValueError):
        return None
    return wrong


def _runs(on: Node) -> Iterator[tuple[str, str, str]]:
    """Yields each kind of run that the triggers start, as (its name in the requirements, event, ref)."""
    refs = {f"refs/heads/{each.raw}": needs.PUSHES + each.raw for each in listed(on["push"]["branches"])}
    for version in ("2.4.1", "30.0.7-rc"):
        refs |= {f"refs/tags/{each.raw.replace('*', version)}": needs.TAGS for each in listed(on["push"]["tags"])}
    yield from ((runs, "push", ref) for ref, runs in refs.items())
    if on["pull_request"]:
        yield needs.PULL_REQUESTS, "pull_request", "refs/pull/71/merge"
    if on["schedule"]:
        yield from ((needs.SCHEDULED, "schedule", ref) for ref in list(refs)[:1])
    if on["workflow_dispatch"]:
        yield from (("manual runs", "workflow_dispatch", ref) for ref in refs)


def _value(node: Expr, github: Mapping[str, str]) -> str | bool:
    """Evaluates an expression. Raises LookupError for an unsupported one."""
    if node.op == "property" and node.args == (Expr("context", "github"),):
        return github[node.text].lower()
    match node.op, node.text, [_value(arg, github) for arg in node.args]:
        case "string", text, _:
            return text.lower()
        case "bool", text, _:
            return text == "true"
        case "==" | "!=", _, [left, right]:
            return (left == right) == (node.op == "==")
        case "&&" | "||", _, values:
            return all(values) if node.op == "&&" else any(values)
        case "!", _, [operand]:
            return not operand
        case "call", "success", []:
            return True
        case "call", "startswith", [str(whole), str(start)]:
            return whole.startswith(start)
    raise LookupError(node.op)
