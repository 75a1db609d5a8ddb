"""The interface that every file format implements.

A format parses, validates, generates and breaks its own files. It does not grade. To add one, create a sub-package of
`formats` whose `__init__.py` sets `FORMAT` to an instance of a `Format` subclass. The format then gets a task and the
generic tests automatically. Load large tables on first use, not at import.

The code uses these terms:

- A fact is one setting of a file, as a path and a value. `meaning` returns a file's facts.
- A finding is one error that `validate` reports.
- A fault is one injected mistake. A silent fault is one that the real tool accepts, but that breaks the running system.
- A hint is a value that the task's description reveals, because it cannot be recovered from the broken file.
- Damage is any fact that a repair lost, changed or added without need.

The rest of the environment does the following for every format:

- It normalises the text. A format receives at most `MAX_BYTES` of text, with LF line endings and a final newline, and
  without a byte-order mark or Markdown fence. The format must handle trailing spaces, tabs and non-ASCII text itself.
  Line numbers start at 1, only LF ends a line, and offsets count characters.
- It chooses the faults. A candidate is kept only if `validate` detects it, if it shares no line or fact with another
  fault, and if `repairs` restores the original meaning. So every scenario can be solved from its observation, and a
  format may offer candidates that do not always work.
- It grades a submission by comparing facts. A fault is repaired when its findings are gone and the facts that it
  changed match the valid file or one of the fault's `alternatives`. If the fault changed no fact or broke the syntax,
  the facts on its lines are compared instead.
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
"""An inline JSON Schema, or the name of a schema that is bundled with check-jsonschema."""
Hints = Mapping[str, str]
"""Values that the task's description reveals, keyed by subject: {"the image of service web": "nginx:1.27"}."""
Declarations = Mapping[str, Sequence[str]]
"""The names that a file declares for other files to use, keyed by kind: {"networks": ["inner"]}."""
Path = tuple[Hashable, ...]
TreeT = TypeVar("TreeT")


class Fact(NamedTuple):
    """The value of one setting, and the line on which its statement starts.

    Values are compared with `==`, so `True`, `1` and `1.0` are equal. If the type matters, include it in the value.
    """

    value: Hashable
    line: int


Facts = dict[Path, Fact]


@dataclass(frozen=True)
class Finding:
    """One error in a file.

    The last three attributes apply only to a user's broken file. By default, its repair may change the faulty
    statement, and may add only what that statement or `message` mentions.

    Attributes:
        line: The line of the faulty statement.
        message: The cause, worded like the real tool's error. It names anything missing, and has no line number.
        code: The kind of error, for the format's own `repairs`.
        data: Any details that `repairs` needs.
        silent: True if the real tool accepts the file, but the running system misbehaves.
        advisory: True if the real tool rejects the file, although such files work in practice.
        may_delete: True if deleting the statement is a correct repair, as for a duplicate or an edge of a cycle.
        may_add: The number of further facts that the repair may add.
        other_lines: The statements that conflict with this one, such as the first of two default servers. The repair
            may change one of those instead.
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
    """The text is too large or too deeply nested, or its aliases expand too far. No repair is attempted."""


def too_deep(line: int) -> LimitError:
    return LimitError(Finding(line, f"the file is nested more than {MAX_DEPTH} levels deep"))


@dataclass(frozen=True)
class Sample:
    """A file's text and schema. For a generated file, `description` states its purpose in a sentence or two."""

    text: str
    description: str = ""
    schema: Schema = None


@dataclass(frozen=True)
class Fault:
    """One way to break one file.

    Attributes:
        edits: The edits that break the valid text.
        hints: Values to reveal in the description. Give a hint for each value that cannot be recovered from the broken
            file. Each value must be one line.
        alternatives: Other correct repairs, each as edits to the valid text. For example, a misspelt reference can also
            be repaired by renaming the declaration.
    """

    edits: Sequence[Edit]
    hints: Hints = field(default_factory=dict)
    alternatives: Sequence[Sequence[Edit]] = ()


@dataclass(frozen=True)
class FaultKind(Generic[TreeT]):
    """A kind of mistake that people make.

    Attributes:
        name: The kind's name, which is unique within its format.
        level: The lowest difficulty that uses the kind.
        inject: Takes the text, its tree and a random generator, and returns a fault for each place in the valid file
            where the kind applies. The file may be a user's. The edits must preserve comments and layout.
        harm: For a silent kind, what goes wrong at run time. If this is empty, the real tool must reject every fault of
            the kind.
    """

    name: str
    level: Difficulty
    inject: Callable[[str, TreeT, random.Random], Iterable[Fault]]
    harm: str = ""


class ToolVerdict(NamedTuple):
    """Whether the real tool accepted a file, and the tool's message."""

    accepted: bool
    message: str = ""


class Format(ABC, Generic[TreeT]):
    """A configuration file format.

    `TreeT` is the type that `parse` returns. Only the format itself inspects a tree.

    Every method must be pure and deterministic (so never iterate over a set), must not open anything that a file names,
    and must take time proportional to the length of the text. Each step calls `parse`, `validate` and `meaning`, which
    together should take about 2 ms on a generated file. `validate`, `meaning` and `repairs` must handle any tree that
    `parse` returns.
    """

    file_type: ClassVar[str]
    task_id: ClassVar[str]
    """Tasks are played in the order of their ids."""
    title: ClassVar[str]
    """The format's name, as it appears after "Repair this". An example is `Compose file`."""
    difficulty: ClassVar[Difficulty]
    """The task's default difficulty."""
    language: ClassVar[str]
    """The language for syntax highlighting in the editor."""
    minimal: ClassVar[str]
    """A minimal valid file. One of the cheats submits it."""
    comment: ClassVar[str] = "#"
    """The marker that starts a comment, or "" if the format has no comments."""
    programs: ClassVar[Mapping[str, str | None]] = {}
    """What `judge` runs: each program's name and its conda-forge package and release, or None for the system's."""
    fault_kinds: Sequence[FaultKind[TreeT]]
    """At least eight kinds, of which at least three are `easy`. Some must apply to almost any valid file."""
    tolerated: frozenset[str] = frozenset()
    """The messages of the findings to ignore, because the user's file already had them.

    `parse` continues past a tolerated error if other parsers do, such as a comment in JSON or a repeated key.
    """
    fallback_kinds: Sequence[FaultKind[TreeT]] = ()
    """Kinds to try on a user's file when none of `fault_kinds` applies, as in a file of one line."""
    context: Mapping[str, str] = {}
    """The texts of the files that accompany a user's file, by name.

    The agent never sees them, so only `judge` may use them.
    """
    declared: Mapping[str, Declarations] = {}
    """The names that each context file declares.

    The description lists them, so `validate` and `repairs` may use them.
    """
    suspicious: bool = False
    """If true, `validate` also reports constructs that are often intentional. It is set for a user's broken file."""
    enclosing_block: str = ""
    """The block in which a user's snippet is included, such as `server`, or "". Submissions are parsed there too."""

    @abstractmethod
    def parse(self, text: str) -> TreeT:
        """Parses the text. Raises `ParseError` for bad syntax, and `LimitError` for nesting beyond `MAX_DEPTH`."""

    @abstractmethod
    def validate(self, tree: TreeT) -> Iterable[Finding]:
        """Returns every finding in the file, including silent ones. One fault should not hide another."""

    @abstractmethod
    def meaning(self, tree: TreeT) -> Facts:
        """Returns the file's facts, roughly one for each statement. Equivalent spellings must give the same facts.

        A path runs from the outermost block inwards and uses the file's own words. If a list's order does not matter,
        key its items by what identifies them. Use indices only where order matters, because a fault that shifts indices
        changes every shifted fact, and no other fault can then be placed there.
        """

    @abstractmethod
    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        """Generates a realistic valid file with varied names, numbers and structure. An `easy` file is short."""

    @abstractmethod
    def repairs(self, text: str, tree: TreeT | None, finding: Finding, hints: Hints) -> Iterable[Sequence[Edit]]:
        """Returns candidate repairs for one finding, most likely first. Each is a list of edits to `text`.

        `tree` is None if the text does not parse. This method is the format's part of the oracle, so it may use only
        what an agent sees. The oracle applies the first candidate that makes the file parse further or removes a
        finding, parses the result, and repeats.
        """

    @abstractmethod
    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        """Runs the real tool on each file, for the differential tests and the `tools` grader.

        `programs` maps each name in `self.programs` to a path. The text is untrusted and may not parse. Replace every
        include, module, host name and local path before the tool sees the text, or reject the file without running the
        tool. Run the tool with `common.tools.run_tool`. Raise `GradingFailed` if the tool returns no verdict.
        """

    def report(self, finding: Finding) -> str:
        """Formats a finding as the real tool would print it, including the line number."""
        return f"line {finding.line}: {finding.message}"

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Selects the findings to show to the agent."""
        return findings

    def statements(self, text: str) -> Sequence[Statement]:
        """Splits a text that may not parse into statements. They limit what the repair of a broken file may change."""
        return statements_by_indent(self.without_comments(text))

    def without_comments(self, text: str) -> str:
        """Removes comments and keeps the line numbers. This is approximate, because the text may not parse."""
        return re.sub(rf"(?<!\S){re.escape(self.comment)}.*", "", text) if self.comment else text

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        """Returns equivalent versions of the file, with other order, quoting or long forms. Only tests use them."""
        return ()

    def unchecked(self, tree: TreeT, facts: Facts) -> set[Path]:
        """Returns the facts that `validate` does not check. Moving a faulty value there counts as deleting it."""
        return set()

    def cannot_run_with(self, finding: Finding) -> bool:
        """Returns whether the finding stops every release of the tool. Such a finding is never tolerated."""
        return False

    def left_to_other_files(self, tree: TreeT, findings: Sequence[Finding]) -> Sequence[Finding]:
        """If the file looks like part of a larger configuration, returns the findings that the rest would resolve."""
        return ()

    def likely_cause(self, tree: TreeT | None, findings: Sequence[Finding]) -> str:
        """Explains why a file that the user considers valid may have these findings, or returns ""."""
        return ""

    def declarations_in(self, name: str, text: str) -> Declarations:
        """Returns the names that a context file declares.

        Raises `ParseError` if the file does not parse, and ValueError if the format takes no context.
        """
        raise ValueError(f"a {self.file_type} file takes no context")

    def enclosing_block_of(self, text: str) -> str:
        """Returns the block that a snippet is written for, or "" for a whole file. The text may not parse."""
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
        """Returns a copy of the format that validates against `schema`. Raises ValueError for an unusable schema."""
        if schema is not None:
            raise ValueError(f"a {self.file_type} file takes no schema")
        return self


AnyFormat = Format[Any]
