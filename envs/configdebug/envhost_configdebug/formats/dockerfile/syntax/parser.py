"""Parses a Dockerfile as BuildKit does: parser directives, continued lines, heredocs and stages.

The parser recovers from a missing or stray continuation and an unterminated heredoc, so one fault hides no other.
"""

import re
from dataclasses import dataclass, field

from envhost_configdebug.common.base import Finding
from envhost_configdebug.common.text import Edit, Lines
from envhost_configdebug.formats.dockerfile.syntax.instruction import KEYWORDS, Heredoc, Instruction, Word, json_array
from envhost_configdebug.formats.dockerfile.syntax.spelling import AnagramIndex

_DIRECTIVE = re.compile(r"\s*+#\s*+(syntax|escape|check)\s*+=\s*+(.+)", re.IGNORECASE)
_HEAD = re.compile(r"[^ \t\v\f\r]*")
_STARTS_INSTRUCTION = re.compile(rf"({'|'.join(KEYWORDS)})[ \t]")
_MARKER = re.compile(r"""[0-9]*<<(-?)([^<]*)""")
_KEYWORD_INDEX = AnagramIndex(KEYWORDS)
_LONGEST_LINE = 65535


@dataclass
class Stage:
    """`base` is its FROM. Instructions that wrongly come before the first FROM belong to the first stage."""

    base: Instruction | None = None
    body: list[Instruction] = field(default_factory=list)

    @property
    def name(self) -> str:
        words = self.base.words() if self.base else []
        return words[2].text.lower() if len(words) > 2 and words[1].text.upper() == "AS" else ""


@dataclass
class Dockerfile:
    text: str
    directives: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each parser directive's value and line."""
    instructions: list[Instruction] = field(default_factory=list)
    global_args: list[Instruction] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    syntax_findings: list[Finding] = field(default_factory=list)


def parse(text: str) -> Dockerfile:
    file = _Parser(text).read()
    for each in file.instructions:
        if each.name == "ARG" and not file.stages:
            file.global_args.append(each)
            continue
        if not file.stages or (each.name == "FROM" and file.stages[-1].base):
            file.stages.append(Stage())
        if each.name == "FROM":
            file.stages[-1].base = each
        else:
            file.stages[-1].body.append(each)
    return file


def _keyword(word: str) -> str:
    """Returns the keyword that the word is or misspells, or ""."""
    upper = word.upper()
    return upper if upper in KEYWORDS and word.isascii() else _KEYWORD_INDEX.meant_by(upper.removesuffix(":")) or ""


class _Parser:
    def __init__(self, text: str) -> None:
        self.file = Dockerfile(text)
        self.offsets = Lines(text)
        self.lines = ["", *text.split("\n")]
        self.next = 1
        self.escape = "\\"
        self._last_with_text: dict[tuple[str, bool], int] = {}

    def read(self) -> Dockerfile:
        self._read_directives()
        while number := self._next_with_content():
            self.next = number
            self._read_instruction()
        return self.file

    def _fault(self, line: int, message: str, *guesses: Edit, silent: bool = False, may_delete: bool = False) -> None:
        finding = Finding(line, message, "edits", [[each] for each in guesses], silent, may_delete)
        self.file.syntax_findings.append(finding)

    def _read_directives(self) -> None:
        while self.next < len(self.lines) and (found := _DIRECTIVE.fullmatch(self.lines[self.next])):
            name, value, line = found[1].lower(), found[2].rstrip(), self.next
            if name in self.file.directives:
                message = f"only one {name} parser directive can be used"
                self._fault(line, message, self.offsets.delete(line, line), may_delete=True)
            elif name == "escape" and value not in ("\\", "`"):
                self._fault(line, f"invalid escape token '{value}' does not match ` or \\", may_delete=True)
            elif name == "escape":
                self.escape = value
            self.file.directives.setdefault(name, (value, line))
            self.next += 1

    def _next_with_content(self) -> int:
        """Returns the next line that is neither blank nor a comment; 0 if there is none."""
        numbers = range(self.next, len(self.lines))
        return next((number for number in numbers if self.lines[number].lstrip()[:1] not in ("", "#")), 0)

    def _read_instruction(self) -> None:
        first = number = self.next
        parts: list[str] = []
        pieces: list[tuple[int, int]] = []
        length = quotes = 0
        keyword = ""
        while True:
            line = self.lines[number]
            if len(line) > _LONGEST_LINE:
                self._fault(number, f"dockerfile line greater than max allowed size of {_LONGEST_LINE}")
            margin = 0 if length else len(line) - len(line.lstrip())
            bare = line.rstrip(" \t")
            continued = bare.endswith(self.escape) and not bare.endswith(self.escape * 2)
            part = bare[margin:-1] if continued else line[margin:]
            pieces.append((length, self.offsets.start(number) + margin))
            parts.append(part)
            keyword = keyword if length else _keyword(_head(part).text)
            length, quotes = length + len(part), quotes + part.count('"') + part.count("'")
            self.next = number + 1
            following = self._next_with_content()
            if not following:
                break
            if continued:
                if quotes % 2 == 0 and length > len(keyword) + 1 and self._swallows(keyword, number, following):
                    break
            elif keyword and self._lacks_continuation(keyword, number, following):
                parts[-1] += " "
                length += 1
            else:
                break
            number = following
        joined = "".join(parts)
        head, end = _head(joined), self.offsets.start(number) + len(line)
        instruction = Instruction(joined, pieces, self.escape, first, number, end, head, _keyword(head.text))
        instruction.read_arguments()
        if "<<" in joined:
            self._read_heredocs(instruction)
        self.file.instructions.append(instruction)

    def _swallows(self, keyword: str, number: int, following: int) -> bool:
        """Returns whether a stray continuation joins the next instruction to this one, and records a finding if so."""
        found = _STARTS_INSTRUCTION.match(self.lines[following])
        if not found or keyword in ("HEALTHCHECK", "ONBUILD"):
            return False
        start, bare = self.offsets.start(number), self.lines[number].rstrip(" \t")
        repair = Edit(start + len(bare[:-1].rstrip(" \t").removesuffix("&&").rstrip()), start + len(bare), "")
        message = f"the line ends in {self.escape}, so the {found[1]} after it becomes part of this {keyword}"
        self._fault(number, message, repair, silent=keyword not in ("ENV", "LABEL", "EXPOSE", "FROM"))
        return True

    def _lacks_continuation(self, keyword: str, number: int, following: int) -> bool:
        """Returns whether this line lacks the escape that would continue it, and records a finding if so."""
        line, after = self.lines[number].rstrip(), self.lines[following]
        word = after.split(None, 1)[0]
        belongs = after[0] in " \t&|-" or line.endswith(("&&", ";", "|", ","))
        if not belongs or word.upper() in KEYWORDS or "<<" in line or (word.isupper() and _keyword(word)):
            return False
        start = self.offsets.start(number)
        kept = line.partition(f" {self.escape} #")[0]
        message = f"unknown instruction: {word} (the {keyword} above it does not end in {self.escape})"
        self._fault(following, message, Edit(start + len(kept), start + len(line), f" {self.escape}"))
        return True

    def _read_heredocs(self, instruction: Instruction) -> None:
        reader = instruction.inner() if instruction.name == "ONBUILD" else instruction
        if reader.name not in ("RUN", "COPY", "ADD") or json_array(reader.rest.text) is not None:
            return
        if not self._last_with_text:
            for number, line in enumerate(self.lines):
                self._last_with_text[line, False] = self._last_with_text[line.lstrip("\t"), True] = number
        words = reader.quoted_words()
        for word, after in zip(words, [*words[1:], Word("", 0)], strict=False):
            if found := _MARKER.fullmatch(word.text):
                name, trims = re.sub(r"""["'\\]""", "", found[2] or after.text), bool(found[1])
                closed = self._last_with_text.get((name, trims), 0) >= self.next
                if name and (closed or found[2]):
                    instruction.heredocs.append(self._read_heredoc(instruction, word, name, trims, closed))

    def _read_heredoc(self, instruction: Instruction, marker: Word, name: str, trims: bool, closed: bool) -> Heredoc:
        first = last = self.next
        if closed:
            while (self.lines[last].lstrip("\t") if trims else self.lines[last]) != name:
                last += 1
        else:
            last = self._guess_heredoc_end(instruction, name)
        body = "\n".join((line.lstrip("\t") if trims else line).rstrip() for line in self.lines[first:last])
        has_last_line = closed or (last < len(self.lines) and self.lines[last].strip() == name)
        self.next = last + has_last_line
        instruction.last_line = self.next - 1
        instruction.end = self.offsets.start(self.next - 1) + len(self.lines[self.next - 1])
        return Heredoc(marker, body, self.offsets.start(first), instruction.end, closed)

    def _guess_heredoc_end(self, instruction: Instruction, name: str) -> int:
        """Returns the line where a missing terminator belongs: after the last content before the next instruction."""
        last = self.next
        for number in range(self.next, len(self.lines)):
            line = self.lines[number]
            if line.strip() == name:
                message = f"unterminated heredoc: {name} must stand alone on its line, with no spaces"
                self._fault(number, message, self.offsets.replace(number, name))
                return number
            if _STARTS_INSTRUCTION.match(line):
                break
            if line.strip()[:1] not in ("", "#"):
                last = number + 1
        at = self.offsets.start(last)
        self._fault(instruction.line, f"unterminated heredoc: no line says {name}", Edit(at, at, f"{name}\n"))
        return last


def _head(line: str) -> Word:
    found = _HEAD.match(line)
    return Word(found[0] if found else "", 0)
