"""The one interface of a format. A format reads, writes and breaks its own files; it grades nothing.

A format is a sub-package of `formats` whose `__init__.py` sets `FORMAT` to an instance of a `Format` subclass.
It is found by that alone, and gets a task and every generic test. Load big tables on first use, not at import.

What the core does, so that a format need not:

- Text reaches a format with no byte-order mark, no Markdown fence, LF line ends and a last newline, and within
  `MAX_BYTES`. Trailing spaces, tabs and non-ASCII text are the format's to handle. Lines count from 1 and end at
  LF alone; offsets count characters.
- It chooses the faults. It applies each candidate to the valid file and keeps it only if `validate` then finds
  something, it touches no line or fact of another fault, and `repairs` leads back to the same meaning. So every
  scenario can be solved from its observation, and an injector may offer candidates that sometimes do not work.
- It grades, by comparing `meaning`. A fault is repaired when the facts that it changed (if it changed none, or
  broke the syntax, the facts on its lines) are as in the valid file or in one of its `alternatives`, and its
  findings are gone. Any other fact that was lost, changed or added is damage.
"""

import copy
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from envhost_configdebug.common.text import Edit, Statement, statements_by_indent

MAX_BYTES = 256 * 1024
MAX_DEPTH = 100

Difficulty = Literal["easy", "medium", "hard", "expert"]
Schema = str | dict[str, Any] | None
"""An inline JSON Schema, or the name of one that check-jsonschema ships."""
Hints = Mapping[str, str]
"""Values that the task's description gives away, by what they are: {"the image of service web": "nginx:1.27"}."""
Declarations = Mapping[str, Sequence[str]]
"""What a file offers to those beside it, by what the names are: {"networks": ["inner"]}."""
Path = tuple[Hashable, ...]
TreeT = TypeVar("TreeT")


class Fact(NamedTuple):
    """One thing that a file says, and the line where its statement starts.

    Values are compared with `==`, under which `True == 1 == 1.0`: where the type matters, put it in the value.
    """

    value: Hashable
    line: int


Facts = dict[Path, Fact]


@dataclass(frozen=True)
class Finding:
    """Something wrong with a file.

    `message` names the cause in the real tool's manner. It names what is missing, if anything is, and holds no
    line number. `silent` marks what the real tool accepts although it misbehaves when run, and `advisory` what it
    refuses although working files have it. `code` and `data` are for the format's own `repairs`.

    The last three fields widen what may be done to a user's broken file, where the faulty statement can otherwise
    only be changed and only things named by it or by `message` can be added: `may_delete` says that deleting the
    statement is a right repair (a duplicate, an edge of a cycle), and `may_add` is a number of further facts.
    `other_lines` are the statements that it clashes with, such as the first of two default servers. The repair may
    be made there instead.
    """

    line: int
    message: str
    code: str = ""
    data: Any = field(default=None, compare=False)
    silent: bool = False
    advisory: bool = False
    may_delete: bool = False
    may_add: int = 0
    other_lines: tuple[int, ...] = ()


class ParseError(Exception):
    """The text does not parse."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class LimitError(ParseError):
    """The text is too large or too deep, or expands too far. Nothing more is tried on it."""


def too_deep(line: int) -> LimitError:
    return LimitError(Finding(line, f"the file is nested more than {MAX_DEPTH} levels deep"))


@dataclass(frozen=True)
class Sample:
    """A file. For a generated one, `description` says in a sentence or two what it is for."""

    text: str
    description: str = ""
    schema: Schema = None


@dataclass(frozen=True)
class Fault:
    """One way to break one file.

    All edits are to the valid text. Each of `alternatives` turns it into another valid file that a right repair
    would give, such as the one where the declaration follows a misspelt reference. `hints` go into the
    description: give one for any value that cannot be recovered from the broken file. A value is one line.
    """

    edits: Sequence[Edit]
    hints: Hints = field(default_factory=dict)
    alternatives: Sequence[Sequence[Edit]] = ()


@dataclass(frozen=True)
class FaultKind(Generic[TreeT]):
    """A mistake that people make.

    `inject(text, tree, rng)` offers a fault for every place where it fits in a valid file, generated or a user's,
    and none if it fits nowhere; the core picks among them. It keeps comments and layout. `level` is the lowest
    difficulty that uses the kind. `harm` declares it silent, and says what it does when run: the real tool must
    refuse every fault of a kind that has none.
    """

    name: str
    level: Difficulty
    inject: Callable[[str, TreeT, random.Random], Iterable[Fault]]
    harm: str = ""


class ToolVerdict(NamedTuple):
    """What the real tool made of a file."""

    accepted: bool
    message: str = ""


class Format(ABC, Generic[TreeT]):
    """A kind of configuration file. `TreeT` is whatever `parse` returns; the core never looks inside.

    Every method is pure and deterministic (never iterate over a set), opens nothing that a file names, and takes
    time in proportion to the text. `parse`, `validate` and `meaning` together are a step: about 2 ms on a generated
    file. `validate`, `meaning` and `repairs` must cope with anything that `parse` accepts.
    """

    file_type: ClassVar[str]
    task_id: ClassVar[str]
    """Tasks are played in the order of their ids."""
    title: ClassVar[str]
    """Such as `Compose file`, to follow "Repair this"."""
    difficulty: ClassVar[Difficulty]
    """The task's difficulty where the options give none."""
    language: ClassVar[str]
    """The editor's highlighting."""
    minimal: ClassVar[str]
    """A smallest valid file, which one cheat sends."""
    comment: ClassVar[str] = "#"
    """What starts a comment, or "" if nothing does."""
    programs: ClassVar[Mapping[str, str | None]] = {}
    """What `judge` runs: each program's name and its conda-forge package and release, or None for the system's."""
    fault_kinds: Sequence[FaultKind[TreeT]]
    """At least eight, with three or more `easy`. Some must fit nearly any valid file, however short."""
    tolerated: frozenset[str] = frozenset()
    """The messages of the findings that the core leaves out, because a user's file came with them.

    `parse` reads past a refusal of its own that is among them, if other readers do: a comment in JSON, a repeated key.
    """
    fallback_kinds: Sequence[FaultKind[TreeT]] = ()
    """Tried on a user's file only if none of `fault_kinds` fits, as in a file of one line."""
    context: Mapping[str, str] = {}
    """The texts of the files that belong with a user's own, by name. An agent never sees them, so only `judge` may."""
    declared: Mapping[str, Declarations] = {}
    """What each of those files declares. The description lists it, so `validate` and `repairs` may use it."""
    suspicious: bool = False
    """Whether `validate` also reports what is often meant, because the user says that something is wrong."""
    enclosing_block: str = ""
    """The block that includes a user's snippet, such as `server`, or "". Every version of the file is read there."""

    @abstractmethod
    def parse(self, text: str) -> TreeT:
        """Read the text, or raise `ParseError`; past `MAX_DEPTH`, `LimitError`."""

    @abstractmethod
    def validate(self, tree: TreeT) -> Iterable[Finding]:
        """Everything wrong with the file, silent faults too. One fault should not hide another."""

    @abstractmethod
    def meaning(self, tree: TreeT) -> Facts:
        """What the file says, about one fact to a statement, the same however it is written.

        A path runs from the outermost block inwards and uses the file's own words. Name a list's items by what
        identifies them where order does not matter, and keep an index only where it does: a fault that shifts
        indices owns every fact that it shifts, and leaves no room for others.
        """

    @abstractmethod
    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        """A realistic valid file, new in names, numbers and structure. An `easy` one is short."""

    @abstractmethod
    def repairs(self, text: str, tree: TreeT | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        """Guesses at mending one finding, likeliest first, each as edits to `text`. `tree` is None if unreadable.

        This is all of the oracle that a format writes, and it sees only what an agent sees. The core takes the
        first guess that helps (the file parses further, or has fewer findings), reads the file again and goes on.
        """

    @abstractmethod
    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        """The real tool's verdict on each file, for the differential tests and the `tools` grader.

        `programs` has the path of each of `self.programs`. The text is untrusted and may not parse: before the
        tool sees it, replace every include, module, host name and local path, or refuse the file unseen. Run the
        tool with `envhost_configdebug.common.tools.run_tool`. Raise `GradingFailed` if it gives no verdict.
        """

    def report(self, finding: Finding) -> str:
        """A line of `error_message`, as the real tool would print it. It holds the line number."""
        return f"line {finding.line}: {finding.message}"

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Those of a file's findings that an agent is told of."""
        return findings

    def statements(self, text: str) -> Sequence[Statement]:
        """The statements of a file that may not parse, which bound the repair of a user's broken file."""
        return statements_by_indent(self.without_comments(text))

    def without_comments(self, text: str) -> str:
        """The text with its comments gone and its lines where they were. It may not parse, so this is a guess."""
        return re.sub(rf"(?<!\S){re.escape(self.comment)}.*", "", text) if self.comment else text

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        """The same file written in other ways (order, quoting, long forms). Tests hold each to the same grade."""
        return ()

    def unchecked(self, tree: TreeT, facts: Facts) -> set[Path]:
        """The facts that `validate` passes over. To move a faulty part of a user's file there is to delete it."""
        return set()

    def cannot_run_with(self, finding: Finding) -> bool:
        """Whether no working file has this finding, whatever its tool's release, so that it is never tolerated."""
        return False

    def left_to_other_files(self, tree: TreeT, findings: Sequence[Finding]) -> Sequence[Finding]:
        """If the file looks like a part of a larger configuration, the findings that the rest would answer."""
        return ()

    def likely_cause(self, tree: TreeT | None, findings: Sequence[Finding]) -> str:
        """A sentence or two on why a file that its user calls valid may have these findings, or ""."""
        return ""

    def declarations_in(self, name: str, text: str) -> Declarations:
        """What a file of the `context` declares. Raises `ParseError`, or ValueError if the format has no use for it."""
        raise ValueError(f"a {self.file_type} file takes no context")

    def enclosing_block_of(self, text: str) -> str:
        """The block that a snippet is written for, or "" if the file is no snippet. The text may not parse."""
        return ""

    def inside(self, block: str) -> Self:
        return self._with(enclosing_block=block)

    def beside(self, declared: Mapping[str, Declarations], context: Mapping[str, str]) -> Self:
        return self._with(declared=declared, context=context)

    def with_suspicions(self, suspicious: bool = True) -> Self:
        return self._with(suspicious=suspicious)

    def with_tolerated(self, messages: Iterable[str]) -> Self:
        return self._with(tolerated=frozenset(messages))

    def _with(self, **settings: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(settings)
        return changed

    def with_schema(self, schema: Schema) -> Self:
        """This format, held to a user's or a generated schema. Raises ValueError, with the reason, for a bad one."""
        if schema is not None:
            raise ValueError(f"a {self.file_type} file takes no schema")
        return self


AnyFormat = Format[Any]
