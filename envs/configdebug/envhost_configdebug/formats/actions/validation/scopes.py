"""Checks each expression against the names in scope: the job's matrix and needs, earlier steps, and inputs."""

from collections import defaultdict
from collections.abc import Iterator

from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.formats.actions.syntax import expression, known
from envhost_configdebug.formats.actions.syntax.expression import Expr, ExpressionError
from envhost_configdebug.formats.actions.syntax.shapes import Shape
from envhost_configdebug.formats.actions.syntax.workflow import (
    Problem,
    Site,
    Workflow,
    by_lower,
    is_dynamic,
    is_one_expression,
    listed,
    with_inner,
)
from envhost_configdebug.formats.actions.validation import jobs
from envhost_configdebug.formats.actions.validation.structure import quoted
from envhost_configdebug.formats.actions.validation.typecheck import (
    ANY,
    BOOL,
    CONTEXTS,
    NUMBER,
    OPEN,
    STRING,
    STRINGS,
    Checker,
    Type,
    UnknownName,
    closed,
    untrusted_inputs,
)

_INPUT_TYPES = {"boolean": BOOL, "number": NUMBER, "string": STRING, "choice": STRING, "environment": STRING}
_AUTOMATIC_SECRETS = ("github_token", "actions_runner_debug", "actions_step_debug")
_PURE_FUNCTIONS = ("contains", "startswith", "endswith", "format", "join", "tojson")


def has_expression(site: Site) -> bool:
    if site.shape is None or not site.shape.scalar or site.shape.choices:
        return False
    return is_dynamic(site.node) or (site.shape.scalar == "condition" and bool(site.node.raw))


def parts_of(site: Site) -> expression.Template:
    """Splits the value into literals and expressions. Raises `ExpressionError` if it does not parse."""
    is_condition = site.shape and site.shape.scalar == "condition"
    return (expression.condition if is_condition else expression.template)(site.node.raw)


def problems(workflow: Workflow) -> Iterator[Problem]:
    sites: dict[Route, list[Site]] = defaultdict(list)
    for site in filter(has_expression, workflow.sites):
        route = site.route
        sites[() if route[0] != "jobs" else route[:4] if route[2:3] == ("steps",) else route[:2]].append(site)
    results = {name: closed(["result"], outputs=_outputs(job)) for name, job in workflow.jobs.items()}
    outermost = {**CONTEXTS, **_declared(workflow.root["on"]), "jobs": Type("object", results)}
    yield from _check_all(sites[()], outermost)
    for name, job in workflow.root["jobs"].fields.items():
        needed = {key: results[key] for node in listed(job["needs"]) if (key := node.raw.lower()) in results}
        earlier: dict[str, Type] = {}
        contexts = outermost | {"needs": Type("object", needed), "steps": Type("object", earlier)}
        contexts["matrix"] = OPEN if is_one_expression(job["strategy"]) else _matrix(job["strategy"]["matrix"])
        for index, step in enumerate(job["steps"].items):
            yield from _check_all(sites["jobs", name, "steps", index], contexts)
            for each in with_inner(step):
                if is_dynamic(each["id"]):
                    contexts["steps"] = OPEN
                elif each["id"].raw:
                    earlier[each["id"].raw.lower()] = closed(["outcome", "conclusion"], outputs=_step_outputs(each))
        yield from _check_all(sites["jobs", name], contexts)


def _outputs(job: Node) -> Type:
    return STRINGS if job["uses"] else closed(by_lower(job["outputs"]))


def _step_outputs(step: Node) -> Type:
    names = known.action(step["uses"].raw).outputs
    return STRINGS if "*" in names else closed(names)


def _declared(on: Node) -> dict[str, Type]:
    dispatched, call = by_lower(on["workflow_dispatch"]["inputs"]), on["workflow_call"]
    inputs = {
        name: _INPUT_TYPES.get(each["type"].raw, ANY) for name, each in (dispatched | by_lower(call["inputs"])).items()
    }
    contexts = {"inputs": Type("object", inputs)}
    if call["secrets"]:
        contexts["secrets"] = closed([*_AUTOMATIC_SECRETS, *by_lower(call["secrets"])])
    if on["workflow_dispatch"]:
        event = Type("object", {"inputs": closed(dispatched)}, ANY)
        contexts["github"] = Type("object", {**CONTEXTS["github"].properties, "event": event})
    return contexts


def _matrix(matrix: Node) -> Type:
    if jobs.is_open(matrix):
        return OPEN
    return Type("object", {name: _covering(values) for name, values in jobs.rows(matrix).items()})


def _covering(values: list[Node]) -> Type:
    """Returns a type that includes all of these values."""
    kinds = {type(value.value) for value in values}
    if any(map(is_dynamic, values)):
        return ANY
    if kinds == {dict}:
        inner: dict[str, list[Node]] = defaultdict(list)
        for value in values:
            for name, child in by_lower(value).items():
                inner[name].append(child)
        return Type("object", {name: _covering(children) for name, children in inner.items()})
    if kinds == {list}:
        return Type("array", rest=_covering([item for value in values for item in value.items]))
    if kinds and kinds <= {int, float}:
        return NUMBER
    return BOOL if kinds == {bool} else STRING if kinds == {str} and not any(map(_is_ambiguous, values)) else ANY


def _is_ambiguous(value: Node) -> bool:
    """Returns whether a string looks like a boolean or a number. GitHub converts such a string in a comparison."""
    return value.raw in ("true", "false") or value.raw.replace(".", "", 1).isdigit()


def _check_all(sites: list[Site], contexts: dict[str, Type]) -> Iterator[Problem]:
    for site in sites:
        assert site.shape
        try:
            yield from _check(site, site.shape, Checker(contexts, site.contexts))
        except ExpressionError as error:
            yield Problem(site.node, str(error)[:600], "expression", "syntax-of-expression")


def _check(site: Site, shape: Shape, checker: Checker) -> Iterator[Problem]:
    node, parts = site.node, parts_of(site)
    expressions = [part for part in parts if isinstance(part, Expr)]
    for each in expressions:
        try:
            if why := _misfit(site, shape, checker.type_of(each).kind):
                yield Problem(node, why, "expression")
        except UnknownName as error:
            is_empty = str(error).startswith("property")  # GitHub reads a property that is not there as ""
            yield Problem(node, str(error)[:600], "expression", "name", (error.name, error.known), advisory=is_empty)
        except ExpressionError as error:
            yield Problem(node, str(error)[:600], "expression")
        for path in untrusted_inputs(each) if site.route[-1] == "run" or site.route[-2:] == ("with", "script") else ():
            message = f'"{path}" is potentially untrusted. instead of using it in a script, pass it through "env"'
            yield Problem(node, message, "expression", "incomplete", advisory=True)
    if shape.scalar == "condition" and len(parts) > 1:
        message = (
            f"if: condition {quoted(node)} is always evaluated to true because extra characters are around ${{{{ }}}}"
        )
        yield Problem(node, message, "if-cond", "braces")
    elif shape.scalar == "condition" and _is_constant(expressions[0]):
        message = f"constant expression {quoted(node)} in condition. remove the if: section"
        yield Problem(node, message, "if-cond", "forbidden", advisory=True)


def _misfit(site: Site, shape: Shape, kind: str) -> str | None:
    """Returns why a value of this type is not allowed here, or None."""
    if kind == "any" or shape.scalar == "any" or not is_dynamic(site.node):
        return None
    if shape.scalar not in ("string", "condition"):
        return None if kind == shape.scalar else f"type of expression must be {shape.scalar} but found type {kind}"
    if kind == "array" and "runs-on" in site.route and is_one_expression(site.node):
        return None
    if kind == "object" and shape.keys and is_one_expression(site.node):
        return None
    if kind in ("object", "array", "null"):
        return f"object, array, and null values should not be evaluated in template with ${{{{ }}}}, but this is {kind}"
    return None


def _is_constant(node: Expr) -> bool:
    varies = node.op == "context" or (node.op == "call" and node.text not in _PURE_FUNCTIONS)
    return not varies and all(map(_is_constant, node.args))
