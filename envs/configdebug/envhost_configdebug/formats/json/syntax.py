"""Injects and repairs the syntax errors that can occur in any JSON file."""

import json
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from envhost_configdebug.common.base import Difficulty, Fault, FaultKind, Finding
from envhost_configdebug.common.text import Edit, indent_of
from envhost_configdebug.documents.schemas.schema_format import Documents
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.json_reader import Stop
from envhost_configdebug.documents.syntax.nodes import Node, written

_SyntaxFault = Callable[[str, Node, Node], Edit | None]
"""Takes the text, a node and its parent. Returns an edit that breaks the node, or None if the fault does not apply."""

_PYTHON = {"true": "True", "false": "False", "null": "None"}
_FOREIGN = {"true": "true", "false": "false", "none": "null", "null": "null", "undefined": "null"}
_CLOSERS = {"{": "}", "[": "]"}


def _kind(name: str, level: Difficulty, edit_for: _SyntaxFault, harm: str = "") -> FaultKind[Documents]:
    def inject(text: str, tree: Documents, rng: random.Random) -> Iterable[Fault]:
        found = (edit_for(text, node, parent) for _, node, parent in written(tree.roots[0]))
        return (Fault([edit]) for edit in found if edit)

    return FaultKind(name, level, inject, harm)


def _comma_after(text: str, node: Node) -> int | None:
    match = re.compile(r"\s*,").match(text, node.end)
    return match.end() - 1 if match else None


def _trailing_comma(text: str, node: Node, parent: Node) -> Edit | None:
    return Edit(node.end, node.end, ",") if _comma_after(text, node) is None else None


def _missing_comma(text: str, node: Node, parent: Node) -> Edit | None:
    at = _comma_after(text, node)
    return Edit(at, at + 1, "") if at and text[at + 1] in ' \n"' else None


def _requoted(opening: str, closing: str) -> _SyntaxFault:
    def edit_for(text: str, node: Node, parent: Node) -> Edit | None:
        simple = node.style == '"' and not re.search(r"['\\“”]", edits.source(text, node))
        return edits.set_source(node, opening + node.raw + closing) if simple else None

    return edit_for


def _unquoted_key(text: str, node: Node, parent: Node) -> Edit | None:
    return edits.set_source(node.key, node.key.raw) if node.key and node.key.raw.isidentifier() else None


def _python_literal(text: str, node: Node, parent: Node) -> Edit | None:
    return edits.set_source(node, _PYTHON[node.raw]) if not node.style and node.raw in _PYTHON else None


def _equals_for_colon(text: str, node: Node, parent: Node) -> Edit | None:
    return Edit(node.key.end, node.start, " = ") if node.key else None


def _comment(text: str, node: Node, parent: Node) -> Edit | None:
    end = (_comma_after(text, node) or node.end - 1) + 1
    return Edit(end, end, " // changed for the release") if node.is_scalar and text[end] == "\n" else None


def _missing_bracket(text: str, node: Node, parent: Node) -> Edit | None:
    start, end = edits.line_start(text, node.end - 1), edits.line_end(text, node.end)
    return Edit(start, end, "") if text[start:end].strip() in ("}", "},", "]", "],") else None


def _unescaped(text: str, node: Node, parent: Node) -> Edit | None:
    source = edits.source(text, node) if node.style == '"' else ""
    return edits.set_source(node, f'"{node.raw}"') if re.search(r'\\["\\]', source) else None


def _duplicate(text: str, node: Node, parent: Node) -> Edit | None:
    if not (node.key and node.is_scalar and edits.starts_line(text, node)):
        return None
    return Edit(node.end, node.end, f",\n{text[edits.line_start(text, node.key.start) : node.end]}")


KINDS = [
    _kind("trailing-comma", "easy", _trailing_comma),
    _kind("missing-comma", "easy", _missing_comma),
    _kind("single-quotes", "easy", _requoted("'", "'")),
    _kind("unquoted-key", "easy", _unquoted_key),
    _kind("python-literal", "easy", _python_literal),
    _kind("unclosed-string", "medium", _requoted('"', "")),
    _kind("equals-for-colon", "medium", _equals_for_colon),
    _kind("comment", "medium", _comment),
    _kind("missing-bracket", "hard", _missing_bracket),
    _kind("typographic-quotes", "hard", _requoted("“", "”")),
    _kind("unescaped-character", "hard", _unescaped),
    _kind("duplicate-key", "hard", _duplicate, "Readers keep only the last, so an edit to the first does nothing."),
]


def _cut_short(text: str, tree: Documents, rng: random.Random) -> Iterator[Fault]:
    root = tree.roots[0]
    if root.style == "flow":
        yield Fault([Edit(root.end - 1, root.end, "")])


FALLBACK_KINDS: list[FaultKind[Documents]] = [FaultKind("missing-last-bracket", "easy", _cut_short)]


def repairs(text: str, finding: Finding) -> Iterator[Sequence[Edit]]:
    if finding.code == "duplicate-key":
        second = finding.data[1]
        yield [Edit(text.rindex(",", 0, second.head.start), second.end, "")]
    elif isinstance(finding.data, Stop):
        yield from ([edit] for edit in _guesses(text, finding.data))


def _guesses(text: str, stop: Stop) -> Iterator[Edit]:
    at, before_start, before_end = stop
    rest, before = text[at : edits.line_end(text, at)], text[before_start:before_end]
    if comment := re.compile(r"(?://|#).*|/\*[\s\S]*?\*/").match(text, at):
        yield Edit(before_end, comment.end(), "")
        return
    if before == "," and rest[:1] in ("}", "]", ","):
        yield Edit(before_start, before_end, "")
    if quoted := re.match(r"'([^']*)'|[“”]([^“”]*)[“”]", rest):
        yield Edit(at, at + quoted.end(), _quoted(quoted[1] or quoted[2] or ""))
    if word := re.match(r"[\w$./@-]+", rest):
        yield Edit(at, at + word.end(), _FOREIGN.get(word[0].lower()) or _quoted(word[0]))
    if rest[:1] in ("=", ";"):
        yield Edit(at, at + 1, ":" if rest[0] == "=" else ",")
    yield from _close_by_indentation(text)
    yield Edit(before_end, before_end, ",")
    yield Edit(before_end, before_end, ":")
    for start in (at, before_start):
        if string := re.compile(r'"(.*?)"?,?[ \t]*$', re.MULTILINE).match(text, start):
            closed = text.startswith('"', string.end(1))
            yield Edit(start, string.end(1) + closed, _quoted(string[1]))
    if rest[:1] in ("}", "]"):
        yield Edit(at, at + 1, "")


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _close_by_indentation(text: str) -> Iterator[Edit]:
    """Closes the first bracket whose block ends, judging by indentation, without a closing bracket."""
    opened: list[tuple[int, str]] = []
    end = 0
    for match in re.finditer(r"(?m)^.*\S|\Z", text):
        line, depth = match[0].strip(), indent_of(match[0])
        if opened and depth <= opened[-1][0]:
            width, closer = opened.pop()
            if depth < width or not line.startswith(closer):
                comma = "," if line[:1] not in ("", "}", "]") else ""
                yield Edit(end, end, f"\n{' ' * width}{closer}{comma}")
                return
        if line[-1:] in _CLOSERS:
            opened.append((depth, _CLOSERS[line[-1]]))
        end = match.end()
