"""The kinds of fault in workflows, in addition to YAML syntax errors."""

import random
import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

from envhost_configdebug.common.base import Fault, FaultKind, Hints
from envhost_configdebug.common.text import Edit, misspell
from envhost_configdebug.documents.schemas import schema_faults
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, dotted, written
from envhost_configdebug.documents.syntax.yaml_syntax import per_document, syntax_faults
from envhost_configdebug.formats.actions.syntax import known
from envhost_configdebug.formats.actions.syntax.workflow import Site, Workflow, listed
from envhost_configdebug.formats.actions.validation import silent
from envhost_configdebug.formats.actions.validation.scopes import has_expression

_Injector = Callable[[str, Workflow, random.Random], Iterator[Fault]]
_MAX_PLACES = 40
_OUTPUT_FILES = ("$GITHUB_OUTPUT", '"${GITHUB_OUTPUT}"', "${GITHUB_OUTPUT}")


def _sites(workflow: Workflow) -> Iterator[Site]:
    """Yields the values that are written in place and so can be edited."""
    editable = {place.node for place in written(workflow.root)}
    return (site for site in workflow.sites if site.node in editable and site.shape)


def _under(key: str, workflow: Workflow) -> Iterator[Site]:
    return (site for site in _sites(workflow) if site.route[-1] == key and site.around.keys and site.node.raw)


def _hint(text: str, site: Site) -> Hints:
    return {dotted(site.route): edits.source(text, site.node)}


def _matches(pattern: str, text: str, workflow: Workflow) -> list[re.Match[str]]:
    """Returns the pattern's matches in the source of the values that contain expressions."""
    compiled = re.compile(pattern)
    sites = filter(has_expression, _sites(workflow))
    return list(
        islice(
            (found for site in sites for found in compiled.finditer(text, site.node.start, site.node.end)), _MAX_PLACES
        )
    )


def _rewrite(pattern: str, *wrong: str) -> _Injector:
    def inject(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
        for found in _matches(pattern, text, workflow):
            yield Fault([Edit(*found.span(), found.expand(rng.choice(wrong)))])

    return inject


def _misspelt_key(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        key = site.node.head.raw
        if site.node.key and key in site.around.keys and len(key) > 3:
            usual = [key.replace("-", "_")] * ("-" in key) + [key[:-1]] * key.endswith("s")
            yield Fault([edits.set_string(site.node.head, rng.choice([*usual, misspell(key, rng)]))])


def _wrong_choice(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        if site.shape and site.shape.choices and site.node.raw:
            yield Fault([edits.set_string(site.node, misspell(site.node.raw, rng))])


def _unknown_runner(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        if "-" in site.node.raw and site.node.raw in known.RUNNERS:
            yield Fault([edits.set_string(site.node, misspell(site.node.raw, rng))])


def _quoted_value(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        if site.shape and site.shape.scalar in ("bool", "number") and isinstance(site.node.value, int | float):
            yield Fault([edits.set_source(site.node, f'"{site.node.raw}"')])


def _missing_key(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        needed = (*site.around.required, "runs-on", *(("path", "key", "distribution") if "with" in site.route else ()))
        if site.route[-1] in needed and site.node.raw and "\n" not in site.node.raw and len(site.parent.fields) > 1:
            yield Fault([edits.delete(text, site.node, site.parent)], _hint(text, site))


def _missing_ref(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _under("uses", workflow):
        if "@" in site.node.raw:
            yield Fault([edits.set_string(site.node, site.node.raw.partition("@")[0])], _hint(text, site))


def _retired_action(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in islice(_under("uses", workflow), _MAX_PLACES):
        if retired := known.versions(site.node.raw, retired=True):
            yield Fault([edits.set_string(site.node, rng.choice(retired))], _hint(text, site))


def _unknown_input(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _under("uses", workflow):
        for name, value in site.parent["with"].fields.items():
            if name in known.action(site.node.raw).inputs and len(name) > 3:
                yield Fault(
                    [edits.set_string(value.head, name.replace("-", "_") if "-" in name else misspell(name, rng))]
                )


def _invalid_schedule(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in (site for site in _under("cron", workflow) if site.route[0] == "on"):
        minute, _, *rest = site.node.raw.split()
        wrong = rng.choice((f"0 {site.node.raw}", site.node.raw.rpartition(" ")[0], " ".join([minute, "24", *rest])))
        yield Fault([edits.set_string(site.node, wrong)], _hint(text, site))


def _steps_run_together(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    """Removes the last step's dash. Using an earlier step would shift the index of every later step."""
    for job in workflow.jobs.values():
        for before, step in pairwise(job["steps"].items[-2:]):
            if text[step.start - 2 : step.start] == "- " and not before.fields.keys() & step.fields.keys():
                yield Fault([Edit(step.start - 2, step.start, "  ")])


def _unknown_job(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    needed = [node for job in workflow.jobs.values() for node in listed(job["needs"])]
    for node in needed[:_MAX_PLACES]:
        wrong, head = misspell(node.raw, rng), workflow.jobs[node.raw.lower()].head
        renamed = [edits.set_string(each, wrong) for each in (head, *needed) if each.raw == node.raw]
        uses = _matches(rf"(?<=needs\.){re.escape(node.raw)}(?![\w-])", text, workflow)
        yield Fault(
            [edits.set_string(node, wrong)], alternatives=[renamed + [Edit(*use.span(), wrong) for use in uses]]
        )


def _cyclic_needs(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for job in workflow.jobs.values():
        if job["needs"].style == "flow" and job["needs"].items:
            yield Fault([Edit(job["needs"].items[-1].end, job["needs"].items[-1].end, f", {job.head.raw}")])


def _mistyped_name(prefix: str, declarations: Callable[[str, Workflow, str], list[tuple[int, int]]]) -> _Injector:
    """Misspells the name after `prefix`.

    Renaming the declarations and the other uses to match is also a correct repair.
    """

    def inject(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
        uses = _matches(rf"(?<![\w.-])(?:{prefix})\.([\w-]{{4,}})", text, workflow)
        for use in uses:
            wrong = misspell(use[1], rng)
            declared = declarations(text, workflow, use[1])
            spans = {*declared, *(other.span(1) for other in uses if other[1] == use[1])}
            renamed = [[Edit(*span, wrong) for span in sorted(spans)]] if declared else []
            yield Fault([Edit(*use.span(1), wrong)], alternatives=renamed)

    return inject


def _declared(text: str, workflow: Workflow, name: str) -> list[tuple[int, int]]:
    """Returns the step ids, matrix variables, inputs and job outputs of this name."""
    sites = (
        site
        for site in workflow.sites
        if {"matrix", "inputs", "outputs"} & {*site.route[:-1]} or site.route[-1:] == ("id",)
    )
    nodes = (site.node if site.route[-1] == "id" else site.node.head for site in sites)
    return [(node.start, node.end) for node in nodes if node.raw == name and not node.style]


def _assigned(text: str, workflow: Workflow, name: str) -> list[tuple[int, int]]:
    """Returns the spans where a variable or step output of this name is set, or is read by a script."""
    word = re.escape(name)
    pattern = rf"(?<![\w.-]){word}(?==)|(?<=\$){word}\b" + (rf"|(?<![\w.-]){word}(?=:)" if name.isupper() else "")
    return [found.span() for found in re.finditer(pattern, text)]


def _built_in(text: str, workflow: Workflow, name: str) -> list[tuple[int, int]]:
    return []


def _stray_braces(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _under("if", workflow):
        if found := re.fullmatch(r"(?:\${{ )?([\w.-]+) (==|!=) (.*?)(?: }})?", site.node.raw):
            yield Fault([edits.set_string(site.node, f"${{{{ {found[1]} }}}} {found[2]} {found[3]}")])


def _removed_command(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _under("run", workflow):
        for found in re.compile(r'"([\w-]+)=([^"\n]+)" >> "\$GITHUB_OUTPUT"').finditer(
            text, site.node.start, site.node.end
        ):
            wrong = Edit(*found.span(), f'"::set-output name={found[1]}::{found[2]}"')
            others = [[Edit(*found.span(), f'"{found[1]}={found[2]}" >> {file}')] for file in _OUTPUT_FILES]
            yield Fault([wrong], alternatives=others)


def _float_version(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for site in _sites(workflow):
        if site.node.style and silent.is_version(site):
            yield Fault([edits.set_source(site.node, site.node.raw)])


def _short_ref(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    for found in _matches(r"github\.ref ([=!]=) 'refs/heads/([\w/-]+)'", text, workflow):
        by_name = Edit(*found.span(), f"github.ref_name {found[1]} '{found[2]}'")
        yield Fault([Edit(*found.span(), f"github.ref {found[1]} '{found[2]}'")], alternatives=[[by_name]])


def _unknown_artifact(text: str, workflow: Workflow, rng: random.Random) -> Iterator[Fault]:
    downloads = silent.artifact_names(workflow, "download")[:_MAX_PLACES]
    for name in downloads:
        wrong = misspell(name.raw, rng)
        same = [each for each in (*downloads, *silent.artifact_names(workflow, "upload")) if each.raw == name.raw]
        yield Fault([edits.set_string(name, wrong)], alternatives=[[edits.set_string(each, wrong) for each in same]])


def _documents(workflow: Workflow) -> list[Node]:
    return [workflow.root]


KINDS: list[FaultKind[Workflow]] = [
    *syntax_faults(_documents),
    FaultKind("misspelt-key", "easy", _misspelt_key),
    FaultKind("wrong-choice", "easy", _wrong_choice),
    FaultKind("unknown-runner", "easy", _unknown_runner),
    FaultKind("quoted-value", "easy", _quoted_value),
    FaultKind("missing-action-ref", "easy", _missing_ref),
    FaultKind("unknown-job", "easy", _unknown_job),
    FaultKind("missing-key", "medium", _missing_key),
    FaultKind("retired-action", "medium", _retired_action),
    FaultKind("unknown-input", "medium", _unknown_input),
    FaultKind("invalid-schedule", "medium", _invalid_schedule),
    FaultKind("steps-run-together", "medium", _steps_run_together),
    FaultKind("unclosed-expression", "medium", _rewrite("}}", "}")),
    FaultKind("wrong-operator", "medium", _rewrite(r"(?<=\w) == (?=')", " = ", " === ")),
    FaultKind("double-quoted-literal", "medium", _rewrite(r"(== |!= |hashFiles\()'([\w/*. -]+)'", r'\1"\2"')),
    FaultKind("unknown-property", "medium", _mistyped_name("github|runner", _built_in)),
    FaultKind("job-needs-itself", "medium", _cyclic_needs),
    per_document("misplaced-key", "hard", schema_faults.outdented_key, _documents),
    FaultKind("undeclared-name", "hard", _mistyped_name(r"matrix|steps|inputs|needs\.[\w-]+\.outputs", _declared)),
    FaultKind("text-around-condition", "hard", _stray_braces),
    FaultKind("removed-command", "hard", _removed_command),
    FaultKind(
        "float-version", "medium", _float_version, "An unquoted 3.10 is the number 3.1: the wrong version is set up."
    ),
    FaultKind(
        "short-ref", "hard", _short_ref, "github.ref never equals a bare branch name: the job is always skipped."
    ),
    FaultKind("unknown-artifact", "hard", _unknown_artifact, "The download step fails: no such artifact was uploaded."),
    FaultKind(
        "unset-variable",
        "hard",
        _mistyped_name(r"env|steps\.[\w-]+\.outputs", _assigned),
        "A mistyped variable or step output is an empty string.",
    ),
]
