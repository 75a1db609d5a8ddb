"""Runs actionlint. It would open any local action or workflow that `uses` names, so those paths are replaced."""

import json
from collections.abc import Iterator, Sequence

from envhost import GradingFailed
from envhost_configdebug.common.base import LimitError, ParseError, ToolVerdict
from envhost_configdebug.common.text import apply
from envhost_configdebug.common.tools import run_tool
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.formats.actions.validation.newer import lines_with_newer_syntax

_FLAGS = ("-no-color", "-shellcheck=", "-pyflakes=", "-config-file=settings.yaml", "-format={{json .}}")


def verdicts(texts: Sequence[str], actionlint: str) -> list[ToolVerdict]:
    files: dict[str, str] = {}
    errors: dict[str, list[str]] = {}
    for number, text in enumerate(texts):
        name = f"{number}.yml"
        errors[name] = []
        try:
            files[name] = without_local_paths(text)
        except ParseError as error:
            errors[name].append(f"line {error.finding.line}: {error.finding.message}")
    if files:
        done = run_tool([actionlint, *_FLAGS, *files], files | {"settings.yaml": "{}\n"})
        if done.returncode not in (0, 1):
            raise GradingFailed(f"actionlint gave no verdict: {done.stderr[-400:]}")
        refusals = json.loads(done.stdout)
        newer = {name: lines_with_newer_syntax(files[name]) for name in {each["filepath"] for each in refusals}}
        for each in refusals:
            if each["line"] not in newer[each["filepath"]]:
                errors[each["filepath"]].append(f"line {each['line']}: {each['message']} [{each['kind']}]")
    return [ToolVerdict(not messages, "\n".join(messages)) for messages in errors.values()]


def without_local_paths(text: str) -> str:
    """Replaces each local `uses` path with "./local". Raises `ParseError` if a path could remain hidden."""
    try:
        documents = load_all(text)
    except ParseError as error:
        if isinstance(error, LimitError) or "\\" in text:  # An escape sequence could hide a path.
            raise
        return text.replace("./", "local/")
    paths = {node.start: node for document in documents for node in _local_uses(document)}
    return apply(text, [edits.set_source(node, "./local" + "@ref" * ("@" in node.raw)) for node in paths.values()])


def _local_uses(node: Node) -> Iterator[Node]:
    for step, child in node.children():
        if str(step).lower() == "uses" and child.raw.startswith("./"):
            yield child
        yield from _local_uses(child)
