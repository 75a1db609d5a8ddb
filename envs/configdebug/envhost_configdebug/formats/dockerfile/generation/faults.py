"""The kinds of fault in Dockerfiles."""

import random
import re
from collections import Counter
from collections.abc import Iterator

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.equivalence import MultiRepairFault
from envhost_configdebug.common.text import Edit, misspell
from envhost_configdebug.formats.dockerfile.generation import hints
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word, json_array, split_pair
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.validation.arguments import expanded_words
from envhost_configdebug.formats.dockerfile.validation.flags import DURATIONS, SWITCHES, mount_options
from envhost_configdebug.formats.dockerfile.validation.stages import stage_indices, stage_uses

Faults = Iterator[Fault]

_MAX_RENAMED = 20
_REMARKS = {"FROM": ("pinned on purpose", "same as production"), "EXPOSE": ("web", "behind the proxy")}


def _named(file: Dockerfile, *names: str) -> list[Instruction]:
    return [each for each in file.instructions if each.name in names]


def _line_of(text: str, instruction: Instruction) -> Edit:
    """Deletes the instruction with its line."""
    return Edit(text.rfind("\n", 0, instruction.start) + 1, instruction.end + 1, "")


def _matches(word: Word, pattern: str) -> Iterator[Word]:
    """Yields the first group of each match in the word."""
    return (Word(found[1], word.start + found.start(1)) for found in re.finditer(pattern, word.text))


def _exec_forms(file: Dockerfile, *names: str) -> Iterator[Instruction]:
    commands = (each.inner() if each.name == "HEALTHCHECK" else each for each in _named(file, *names))
    return (each for each in commands if json_array(each.rest.text) and not set(each.rest.text) & set("'\\"))


def _misspelt_instruction(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in file.instructions:
        yield Fault([each.replace(each.head, misspell(each.head.text, rng))])


def _missing_continuation(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "RUN", "ENV", "LABEL"):
        for (_, start), (_, following) in zip(each.pieces, each.pieces[1:], strict=False):
            line = text[start : text.index("\n", start)]
            kept = line.rstrip()[:-1].rstrip()
            is_instruction = re.match(
                r"\s*(env|add|copy|cmd|run|user|from|arg|label)\s", text[following : following + 80], re.I
            )
            if kept and not is_instruction:
                yield Fault([Edit(start + len(kept), start + len(line), "")])


def _missing_destination(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "COPY", "ADD"):
        words = each.words()
        if len(words) == 2 and not each.heredocs and not each.rest.text.startswith("["):
            gone = Word(each.joined[words[0].end : words[1].end], words[0].end)
            yield Fault([each.replace(gone, "")], {hints.destination(each): words[1].text})


def _capital_in_image(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    stages = stage_indices(file)
    for each in _named(file, "FROM"):
        image = each.words()[0]
        if image.text.lower() not in stages:
            for letter in _matches(image, r"^(?:[^$]*/)?([a-z])[^/]*$"):
                yield Fault([each.replace(letter, letter.text.upper())])


def _space_in_image(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "FROM"):
        for colon in _matches(each.words()[0], r"^[^:$]+(:)[^/]+$"):
            yield Fault([each.insert(colon.end, " ")])


def _missing_as(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "FROM"):
        for word in _matches(each.rest, r"(?i)\s(AS +)\S+$"):
            yield Fault([each.replace(word, "")])


def _bad_port(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "EXPOSE"):
        for port in _matches(each.words()[0], r"^([1-9][0-9]{2,4})(?:/\w+)?$"):
            yield Fault([each.replace(port, port.text * 2)], {hints.PORT: port.text})
        for port in _matches(each.words()[0], r"^([0-9]+)$"):
            yield Fault([each.insert(port.end, "/http")])


def _trailing_comment(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, *_REMARKS):
        yield Fault([each.insert(each.rest.end, f" # {rng.choice(_REMARKS[each.name])}")])


def _missing_value(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "ENV"):
        (key, value), *others = each.pairs()
        if value and value.text and not others and each.line == each.last_line and each.joined[key.end] == "=":
            yield Fault([each.replace(Word(f"={value.text}", key.end), "")], {hints.value(key.text): value.text})


def _before_from(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    base, body = file.stages[0].base, file.stages[0].body
    if base and body and body[0].name != "ARG":
        moved = text[body[0].start : body[0].end]
        yield Fault([Edit(base.start, base.start, f"{moved}\n"), _line_of(text, body[0])])


def _missing_from(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    base = file.stages[0].base
    if base and len(file.stages) == 1 and not base.flags and len(base.words()) == 1:
        yield Fault([_line_of(text, base)], {hints.BASE_IMAGE: base.rest.text})


def _misspelt_flag(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in file.instructions:
        for flag in each.flags:
            name = Word(split_pair(flag)[0].text[2:], flag.start + 2)
            yield Fault([each.replace(name, misspell(name.text, rng))])


def _space_for_equals(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in file.instructions:
        for name, value in map(split_pair, each.flags):
            if value and name.text[2:] not in SWITCHES:
                yield Fault([each.replace(Word("=", name.end), " ")])


def _duration_without_unit(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "HEALTHCHECK"):
        for value in filter(None, map(each.flag, DURATIONS)):
            for unit in _matches(value, r"^[1-9][0-9]*(s)$"):
                yield Fault([each.replace(unit, rng.choice(("", "", "sec")))])


def _healthcheck_without_cmd(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "HEALTHCHECK"):
        for word in _matches(each.rest, r"^(CMD +)"):
            yield Fault([each.replace(word, "")])


def _quoted_values(file: Dockerfile) -> Iterator[tuple[Instruction, Word]]:
    for each in _named(file, "ENV", "LABEL"):
        for key, value in each.pairs():
            if value and each.joined[key.end] == "=" and re.fullmatch(r'"[^"\'\\]*"', value.text):
                yield each, value


def _unquoted_value(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each, value in _quoted_values(file):
        if re.fullmatch(r'"[^\s=#]+( [^\s=#]+)+"', value.text):
            yield Fault([each.replace(value, value.text[1:-1])])


def _unclosed_quote(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each, value in _quoted_values(file):
        yield Fault([each.replace(Word('"', value.end - 1), "")])


def _unclosed_variable(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in file.instructions:
        for word in [] if each.rest.text.startswith("[") else expanded_words(each):
            for brace in _matches(word, r'^[^$]*\$\{\w+(\})(?:[-/:][^$]*)?"?$'):
                yield Fault([each.replace(brace, "")])


def _shell_not_json(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _exec_forms(file, "SHELL"):
        yield Fault([each.replace(each.rest, " ".join(map(str, json_array(each.rest.text) or ())))])


def _misspelt_signal(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "STOPSIGNAL"):
        if each.rest.text.isalpha():
            yield Fault([each.replace(each.rest, misspell(each.rest.text, rng))])


def _single_quoted_exec(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _exec_forms(file, "CMD", "ENTRYPOINT", "HEALTHCHECK"):
        yield Fault([each.replace(mark, "'") for mark in _matches(each.rest, '(")')])


def _comma_in_exec(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _exec_forms(file, "CMD", "ENTRYPOINT", "HEALTHCHECK"):
        yield Fault([each.insert(each.rest.start + each.rest.text.rindex('"') + 1, ",")])
        for comma in _matches(each.rest, r'"(,) "'):
            yield Fault([each.replace(comma, "")])


def _spaces_around_equals(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "ENV"):
        key, value = each.pairs()[0]
        if value and value.text and each.joined[key.end] == "=":
            yield Fault([each.replace(Word("=", key.end), " = ")])


def _misspelt_stage(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    indices, uses = stage_indices(file), list(stage_uses(file))
    counts = Counter(use.name for use in uses)
    for use in uses:
        if use.word.text.isalpha() and indices.get(use.name, use.stage) < use.stage:
            wrong = misspell(use.word.text, rng)
            typo, base = use.instruction.replace(use.word, wrong), file.stages[indices[use.name]].base
            same = [each for each in uses if each.name == use.name] if counts[use.name] <= _MAX_RENAMED else [use]
            renamed = [each.instruction.replace(each.word, wrong) for each in same]
            renames = [[*renamed, base.replace(base.words()[2], wrong)]] if base else []
            yield MultiRepairFault([typo], alternatives=renames * (counts[use.name] == 1), valid=text, others=renames)


def _arg_below_from(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    base = file.stages[0].base
    for each in file.global_args:
        name = each.pairs()[0][0].text
        if base and len(each.pairs()) == 1 and re.search(rf":\$\{{?{re.escape(name)}\b", base.rest.text):
            below, bare = (Edit(base.end, base.end, f"\nARG {rest}") for rest in (each.rest.text, name))
            yield Fault([_line_of(text, each), below], alternatives=[[below], [bare]])


def _arg_out_of_scope(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    """Removes a stage's ARG.

    A correct repair may also repeat the default, or move the global declaration into the stage.
    """
    defaults = {key.text: (each, value) for each in file.global_args for key, value in each.pairs()}
    for each in (each for stage in file.stages for each in stage.body):
        if each.name == "ARG" and each.rest.text in defaults:
            declaration, value = defaults[each.rest.text]
            repeated = [[each.insert(each.rest.end, f"={value.text}")]] if value else []
            moved = [[*way, _line_of(text, declaration)] for way in repeated if len(declaration.pairs()) == 1]
            declared_twice = len(re.findall(rf"(?im)^\s*+ARG\s++{re.escape(each.rest.text)}\b", text)) == 2
            yield MultiRepairFault(
                [_line_of(text, each)], alternatives=repeated, valid=text, others=moved * declared_twice
            )


def _dangling_continuation(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in file.instructions[:-1]:
        if each.name == "RUN" and not each.heredocs and not each.rest.text.startswith("["):
            yield Fault([each.insert(each.rest.end, f" {each.escape}")])


def _misspelt_variable(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    """Misspells a variable. Renaming the declaration and the other uses to match is also a correct repair."""
    declarations = {key.text: (each, key) for each in _named(file, "ENV", "ARG") for key, _ in each.pairs()}
    counts = Counter(re.findall(r"\w+", text))
    for each in _named(file, "ENV", "LABEL", "COPY", "WORKDIR", "EXPOSE"):
        for name in _matches(each.rest, r"\$\{?([A-Za-z_]\w{4,})"):
            if name.text in declarations:
                wrong, (declaring, key) = misspell(name.text, rng), declarations[name.text]
                typo = each.replace(name, wrong)
                renames = [[typo, declaring.replace(key, wrong)]] if counts[name.text] == 2 else []
                mentions = re.finditer(rf"\b{name.text}\b", text) if counts[name.text] <= _MAX_RENAMED else ()
                everywhere = [Edit(*each.span(), wrong) for each in mentions]
                yield MultiRepairFault([typo], alternatives=renames, valid=text, others=[everywhere])


def _unterminated_heredoc(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for heredoc in (heredoc for each in file.instructions for heredoc in each.heredocs):
        last = text.rfind("\n", 0, heredoc.end)
        yield Fault([Edit(last, heredoc.end, "")])
        yield Fault([Edit(last + 1, last + 1, "  ")])


def _misspelt_mount(text: str, file: Dockerfile, rng: random.Random) -> Faults:
    for each in _named(file, "RUN"):
        mount = each.flag("mount")
        for key, value in mount_options(mount) if mount else ():
            word = value if key.text == "type" and value else key
            yield Fault([each.replace(word, misspell(word.text, rng))])


_SHELL_FORM = "Docker falls back to the shell form, and the container stops at once with `not found`."

KINDS: list[FaultKind[Dockerfile]] = [
    FaultKind("misspelt-instruction", "easy", _misspelt_instruction),
    FaultKind("missing-continuation", "easy", _missing_continuation),
    FaultKind("missing-destination", "easy", _missing_destination),
    FaultKind("capital-in-image", "easy", _capital_in_image),
    FaultKind("space-in-image", "easy", _space_in_image),
    FaultKind("bad-port", "easy", _bad_port),
    FaultKind("trailing-comment", "easy", _trailing_comment),
    FaultKind("missing-value", "easy", _missing_value),
    FaultKind("missing-from", "easy", _missing_from),
    FaultKind("instruction-before-from", "medium", _before_from),
    FaultKind("missing-as", "medium", _missing_as),
    FaultKind("misspelt-flag", "medium", _misspelt_flag),
    FaultKind("space-for-equals", "medium", _space_for_equals),
    FaultKind("duration-without-unit", "medium", _duration_without_unit),
    FaultKind("healthcheck-without-cmd", "medium", _healthcheck_without_cmd),
    FaultKind("unquoted-value", "medium", _unquoted_value),
    FaultKind("unclosed-quote", "medium", _unclosed_quote),
    FaultKind("unclosed-variable", "medium", _unclosed_variable),
    FaultKind("shell-not-json", "medium", _shell_not_json),
    FaultKind("misspelt-signal", "medium", _misspelt_signal),
    FaultKind("arg-below-from", "hard", _arg_below_from),
    FaultKind("unterminated-heredoc", "hard", _unterminated_heredoc),
    FaultKind("misspelt-mount", "hard", _misspelt_mount),
    FaultKind("single-quoted-exec", "medium", _single_quoted_exec, harm=_SHELL_FORM),
    FaultKind("comma-in-exec", "hard", _comma_in_exec, harm=_SHELL_FORM),
    FaultKind(
        "spaces-around-equals",
        "hard",
        _spaces_around_equals,
        harm="The variable's value starts with `= `, and takes in every later pair of the instruction.",
    ),
    FaultKind(
        "misspelt-stage",
        "hard",
        _misspelt_stage,
        harm="Docker takes the name for an image: the pull fails, or fetches a stranger's image.",
    ),
    FaultKind(
        "arg-out-of-scope",
        "hard",
        _arg_out_of_scope,
        harm="An ARG declared before FROM is empty inside the stage, so the image gets an empty label or setting.",
    ),
    FaultKind(
        "dangling-continuation",
        "hard",
        _dangling_continuation,
        harm="The next instruction becomes arguments of the command: it never takes effect, or the command fails.",
    ),
    FaultKind(
        "misspelt-variable",
        "hard",
        _misspelt_variable,
        harm="The variable is empty, so a path, port or label is lost.",
    ),
]
