"""Builds the tree of directives. It recovers from a missing `;` or brace, so that one fault hides no other."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from envhost_configdebug.common.base import MAX_DEPTH, Finding, LimitError, ParseError
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx.syntax.lexer import (
    AFTER_QUOTE,
    END_OF_FILE,
    OPEN_QUOTE,
    Phrase,
    Word,
    read_phrases,
)
from envhost_configdebug.formats.nginx.syntax.placement import outer_context
from envhost_configdebug.formats.nginx.syntax.table import DATA_BLOCKS, Spec, directives, inner_context, meant_directive

_ALSO_PARAMETERS = {("rewrite", "break"), ("listen", "ssl"), ("listen", "http2")}
_STOCK_INCLUDE = re.compile(r"(.*/)?(mime\.types|[a-z]+_params|fastcgi\.conf)")


@dataclass(slots=True, eq=False)
class Directive:
    """One directive. If `head` is a typo, `name` is the intended name. `spec` is None if it is unknown or misplaced."""

    head: Word
    args: list[Word]
    name: str
    context: str
    spec: Spec | None
    parent: "Directive | None" = field(repr=False)
    end: int
    inside: str = ""
    """The context of its block, or "" if it has none."""
    is_entry: bool = False
    """Whether it is a line of a block such as `map`, which holds no directives."""
    children: "list[Directive]" = field(default_factory=list)

    @property
    def line(self) -> int:
        return self.head.line

    @property
    def values(self) -> list[str]:
        return [arg.value for arg in self.args]

    @property
    def includes_unknown(self) -> bool:
        """Whether this includes a file with unknown contents, as opposed to one that is distributed with nginx."""
        return self.name == "include" and not _STOCK_INCLUDE.fullmatch(" ".join(self.values))

    def named(self, name: str) -> "list[Directive]":
        return [child for child in self.children if child.name == name]

    def ancestors(self) -> "Iterator[Directive]":
        block = self.parent
        while block:
            yield block
            block = block.parent


@dataclass
class Config:
    """A parsed nginx file.

    Attributes:
        root: The file itself. Its `inside` is `main`, `http` for a site file, or `server` or `location` for a snippet.
        directives: All the file's directives, in order.
        elsewhere: The names that the context files declare, keyed by kind.
    """

    text: str
    root: Directive
    directives: list[Directive] = field(default_factory=list)
    syntax_findings: list[Finding] = field(default_factory=list)
    elsewhere: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def is_site(self) -> bool:
        """Whether another file includes this one. That is true of both site files and snippets."""
        return self.root.inside != "main"


def parse(text: str, enclosing_block: str = "") -> Config:
    phrases = list(read_phrases(text))
    if phrases[-1].stop.value in (OPEN_QUOTE, AFTER_QUOTE):
        raise ParseError(_quoting_fault(text, phrases[-1]))
    builder = _Builder(text, phrases, enclosing_block or outer_context(phrases))
    for phrase in phrases:
        builder.add(phrase)
    return builder.config


def _quoting_fault(text: str, phrase: Phrase) -> Finding:
    """Reports the first string that spans lines, because an unclosed quote runs on to the next quote."""
    stop = phrase.stop
    culprit = next((word for word in phrase.words if word.quoted and "\n" in text[word.start : word.end]), stop)
    if culprit.value == AFTER_QUOTE and culprit is stop:
        message = f'unexpected "{text[stop.start]}" after a closing quote'
        return Finding(stop.line, message, "edits", [[Edit(stop.start, stop.start, " ")]])
    mark = text[culprit.start]
    line = text[culprit.start : text.find("\n", culprit.start)]
    ends = [line.rfind(";"), line.rfind(" {"), len(line.rstrip())]
    guesses = [[Edit(culprit.start + end, culprit.start + end, mark)] for end in ends if end > 0]
    return Finding(culprit.line, f"unexpected end of parameter, probably missing terminating {mark}", "edits", guesses)


class _Builder:
    """Builds the tree. If the braces do not balance, indentation decides which one is missing or stray."""

    def __init__(self, text: str, phrases: list[Phrase], outermost: str) -> None:
        self.text = text
        nothing = Word("", 0, 0, 1, True, False)
        self.block = Directive(nothing, [], "", "", None, None, len(text), outermost)
        self.config = Config(text, self.block)
        self.depth = 0
        self.unclosed = sum((stop.value == "{") - (stop.value == "}") for _, stop in phrases)
        self.last_end = 0

    def add(self, phrase: Phrase) -> None:
        words, stop = phrase
        first = 0
        for index in range(1, len(words)):
            if words[index].leads and self._starts_anew(phrase, first, index):
                self._add_unfinished(words[first:index], self._is_swallowed(phrase, first))
                first = index
        words = words[first:]
        if words and stop.value in (";", "{"):
            self._add_directive(words, stop.end, opens=stop.value == "{")
        elif words:
            self._add_unfinished(words, silent=False)
        elif stop.value in (";", "{"):
            self.unclosed -= stop.value == "{"
            self._stray(stop)
        if stop.value == "}":
            self._close_at(stop)
        while stop.value == END_OF_FILE and self.depth:
            self._close_unclosed()

    def _spec(self, word: Word) -> Spec | None:
        return directives().get(word.value, {}).get(self.block.inside)

    def _fits(self, phrase: Phrase, first: int) -> bool:
        spec = self._spec(phrase.words[first])
        count = len(phrase.words) - first - 1
        return bool(spec and spec.takes(count) and phrase.stop.value == ("{" if spec.block else ";"))

    def _is_swallowed(self, phrase: Phrase, first: int) -> bool:
        """Returns whether nginx silently reads the next directive as further arguments."""
        name = phrase.words[first].value
        lists_anything = name in ("server_name", "index") or name.endswith("_types")
        return self.block.inside == "types" or (lists_anything and self._fits(phrase, first))

    def _starts_anew(self, phrase: Phrase, first: int, index: int) -> bool:
        """Returns whether the word at `index`, first on its line, was meant to start a directive of its own."""
        words, context = phrase.words, self.block.inside
        word, count = words[index], index - first - 1
        if context in DATA_BLOCKS:
            return count > 0 and ("/" in word.value if context == "types" else context != "match")
        if word.quoted or (words[first].value, word.value) in _ALSO_PARAMETERS:
            return False
        previous = self._spec(words[first])
        if not self._fits(phrase, first):
            return word.value in directives() or bool(meant_directive(word.value, context, phrase.stop.value == "{"))
        spec = self._spec(word)
        alone = index + 1 == len(words) or words[index + 1].leads
        return bool(spec and previous and previous.takes(count) and (spec.takes(0) if alone else spec.counts != (0,)))

    def _add_unfinished(self, words: list[Word], silent: bool) -> None:
        head, end = words[0], words[-1].end
        self._close_outdented(head)
        spec = None if self.block.inside in DATA_BLOCKS else self._spec(head)
        opens = bool(spec and spec.block)
        self._add_directive(words, end, opens)
        self.unclosed += opens
        problem, repair = ('has no opening "{"', " {") if opens else ('is not terminated by ";"', ";")
        message = f'directive "{head.value}" {problem}' + (", and takes the next line for its own" if silent else "")
        self.config.syntax_findings.append(Finding(head.line, message, "edits", [[Edit(end, end, repair)]], silent))

    def _add_directive(self, words: list[Word], end: int, opens: bool) -> None:
        head, table = words[0], directives()
        self._close_outdented(head)
        name, context, spec = head.value, self.block.inside, None
        if not (is_entry := context in DATA_BLOCKS):
            if name not in table:
                name = meant_directive(name, context, opens) or name
            spec = table.get(name, {}).get(context)
        directive = Directive(head, words[1:], name, context, spec, self.block, end, "", is_entry)
        self.block.children.append(directive)
        self.config.directives.append(directive)
        self.last_end = end
        if opens:
            directive.inside = inner_context(name, context) or "unknown"
            self.block = directive
            self.depth += 1
            if self.depth > MAX_DEPTH:
                raise LimitError(Finding(head.line, f"blocks are nested more than {MAX_DEPTH} deep"))

    def _indent(self, word: Word) -> int:
        """Returns the column of a word that starts its line, or -1 for any other word."""
        if not word.leads:
            return -1
        return len(self.text[self.text.rfind("\n", 0, word.start) + 1 : word.start].expandtabs(4))

    def _close_outdented(self, word: Word) -> None:
        while self.unclosed > 0 and self.depth and self.block.children:
            if not 0 <= self._indent(word) <= self._indent(self.block.head) < self._indent(self.block.children[0].head):
                return
            self._close_unclosed()

    def _close_at(self, brace: Word) -> None:
        while self.unclosed > 0 and self.depth > 1 and 0 <= self._indent(brace) < self._indent(self.block.head):
            self._close_unclosed()
        if not self.depth or (self.unclosed < 0 and self._indent(brace) > self._indent(self.block.head) >= 0):
            self.unclosed += 1
            self._stray(brace)
        else:
            self.last_end = brace.end
            self._close()

    def _close_unclosed(self) -> None:
        head, at = self.block.head, self.last_end
        repair = Edit(at, at, "\n" + " " * min(max(self._indent(head), 0), 80) + "}")
        message = f'unexpected end of file, expecting "}}" to close "{head.value}"'
        self.config.syntax_findings.append(Finding(head.line, message, "edits", [[repair]]))
        self.unclosed -= 1
        self._close()

    def _close(self) -> None:
        assert self.block.parent
        self.block.end = self.last_end
        self.block = self.block.parent
        self.depth -= 1

    def _stray(self, mark: Word) -> None:
        guesses = [[Edit(mark.start, mark.end, "")]]
        self.config.syntax_findings.append(Finding(mark.line, f'unexpected "{mark.value}"', "edits", guesses))
