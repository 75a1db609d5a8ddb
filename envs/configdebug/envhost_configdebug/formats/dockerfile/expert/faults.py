"""The kinds of fault. Most put a wrong value in a slot of the plan. The first three also apply to users' files."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from envhost_configdebug.common.base import Fault, FaultKind, Finding
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.dockerfile.expert.plan import Slot
from envhost_configdebug.formats.dockerfile.expert.rules import PlannedFile
from envhost_configdebug.formats.dockerfile.syntax.expansion import variables_in
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.validation.arguments import parts_of
from envhost_configdebug.formats.dockerfile.validation.errors import Place

_SLOT_HARMS = {
    "unusable-variable": "",
    "host-for-port": "",
    "duration-without-unit": "",
    "foreign-signal": "",
    "wrong-stage": "A COPY reads from a real stage that lacks the files, or has others under their name.",
    "wrong-path": "A file is put or looked for in a real directory, but not in the one that is meant.",
    "wrong-version": "The program is built for one release of its runtime, and run on another.",
    "wrong-port": "Customers or the health check reach the service's other port.",
    "loopback-bind": "The container is healthy, and nothing outside it can connect.",
    "wrong-unit": "A limit or an interval is off by the factor between two units.",
    "stale-total": "A number no longer follows from those that it depends on.",
    "wrong-mode": "The image is built or run as for development.",
    "missing-package": "A later instruction, or the service, needs a package that is not installed.",
    "shell-form": "The service gets neither its arguments nor the stop signal.",
    "botched-workaround": "A safeguard was switched off to silence a fault that is still there.",
}


def _in_slots(kind: str, text: str, file: PlannedFile, rng: random.Random) -> Iterator[Fault]:
    single = ({slot: words} for slot in file.filled for words in slot.wrong.get(kind, ()) if words not in slot.right)
    for changes in [*single, *(changes for name, changes in file.pairs if name == kind)]:
        edits = [file.filled[slot].becomes(words) for slot, words in changes.items()]
        yield Fault(edits, alternatives=_other_ways(file, list(changes))[1:])


def _other_ways(file: PlannedFile, slots: list[Slot]) -> list[list[Edit]]:
    """Returns every correct way to fill the slots, starting with the file's own."""
    if not slots:
        return [[]]
    rest = _other_ways(file, slots[1:])
    return [[file.filled[slots[0]].becomes(words), *edits] for words in slots[0].right for edits in rest]


def _wrong_order(text: str, file: PlannedFile, rng: random.Random) -> Iterator[Fault]:
    return (Fault(placed.swapped(text)) for placed in file.placed)


def _variables(base: Instruction | None) -> list[str]:
    return [each.name for word in base.words()[:1] for each in variables_in(parts_of(base, word))] if base else []


def _copied(text: str, instruction: Instruction, before: Instruction) -> Edit:
    return Edit(before.start, before.start, text[instruction.start : instruction.end] + "\n")


def _removed(instruction: Instruction) -> Edit:
    return Edit(instruction.start, instruction.end + 1, "")


def _declared(instruction: Instruction) -> str:
    """Returns the name of an ARG that declares one variable."""
    pairs = instruction.pairs() if instruction.name == "ARG" else []
    return pairs[0][0].text if len(pairs) == 1 else ""


def _base_arg_in_stage(text: str, file: Dockerfile, rng: random.Random) -> Iterator[Fault]:
    """Moves a global ARG to just above the only FROM that uses it. It then belongs to the previous stage."""
    for each in file.global_args:
        users = [stage.base for stage in file.stages if stage.base and _declared(each) in _variables(stage.base)]
        if len(users) == 1 and users[0] is not file.stages[0].base:
            copy = _copied(text, each, users[0])
            yield Fault([_removed(each), copy], alternatives=[[copy]])


def _add_from_stage(text: str, file: Dockerfile, rng: random.Random) -> Iterator[Fault]:
    copies = (each for each in file.instructions if each.name == "COPY" and each.flag("from"))
    return (Fault([each.replace(each.head, "ADD")]) for each in copies)


def _arg_not_redeclared(text: str, file: Dockerfile, rng: random.Random) -> Iterator[Fault]:
    declarations = {_declared(each): text[each.start : each.end] for each in file.global_args}
    for each in (each for stage in file.stages for each in stage.body):
        if each.name == "ARG" and each.rest.text in declarations:
            yield Fault([_removed(each)], alternatives=[[Edit(each.start, each.end, declarations[each.rest.text])]])


def repairs(text: str, file: Dockerfile, finding: Finding) -> Iterator[Sequence[Edit]]:
    if finding.code == "slot":
        yield [finding.data.becomes(finding.data.slot.right[0])]
    elif finding.code == "order":
        yield finding.data.swapped(text)
    elif isinstance(finding.data, Place):
        faulty = finding.data.instruction
        if faulty.name == "ADD" and faulty.flag("from"):
            yield [faulty.replace(faulty.head, "COPY")]
        for each in (each for stage in file.stages for each in stage.body) if faulty.name == "FROM" else ():
            if _declared(each) in _variables(faulty):
                yield [_removed(each), _copied(text, each, file.stages[0].base or each)]


KINDS: list[FaultKind[Any]] = [
    FaultKind("base-arg-in-stage", "expert", _base_arg_in_stage),
    FaultKind("add-from-stage", "expert", _add_from_stage),
    FaultKind("arg-not-redeclared", "expert", _arg_not_redeclared, "A label or a setting of the image is empty."),
    FaultKind("wrong-order", "expert", _wrong_order, "A step runs before what it needs, or without the rights."),
    *(FaultKind(name, "expert", partial(_in_slots, name), harm) for name, harm in _SLOT_HARMS.items()),
]
