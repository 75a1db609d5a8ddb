"""Checks references between stages: `FROM name`, `COPY --from` and `RUN --mount=from=`.

Docker treats an unknown name as an image or a build context. So an unknown name is a fault only if the file suggests
that a stage was intended.
"""

from collections.abc import Iterator
from typing import NamedTuple

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile
from envhost_configdebug.formats.dockerfile.syntax.spelling import AnagramIndex
from envhost_configdebug.formats.dockerfile.validation.errors import RuleError
from envhost_configdebug.formats.dockerfile.validation.flags import mount_key, mount_options, unquoted
from envhost_configdebug.formats.dockerfile.validation.values import check_image

_IMAGES = """alpine bash busybox caddy composer debian docker golang gradle httpd maven nginx node openjdk php postgres
    python redis ruby rust scratch ubuntu"""
_COMMON_IMAGES = frozenset(_IMAGES.split())
_USUAL_STAGE_NAMES = ("build", "builder", "build-stage", "build-env", "deps", "publish")


class StageUse(NamedTuple):
    stage: int
    instruction: Instruction
    word: Word

    @property
    def name(self) -> str:
        return unquoted(self.word.text).lower()


def stage_indices(file: Dockerfile) -> dict[str, int]:
    """Returns each stage's position, by its name and by its number."""
    indices = {stage.name: index for index, stage in reversed(list(enumerate(file.stages))) if stage.name}
    return indices | {str(index): index for index in range(len(file.stages))}


def stage_uses(file: Dockerfile) -> Iterator[StageUse]:
    for index, stage in enumerate(file.stages):
        if stage.base and stage.base.rest.text:
            yield StageUse(index, stage.base, stage.base.words()[0])
        for each in stage.body:
            if each.name == "COPY" and (source := each.flag("from")) and source.text:
                yield StageUse(index, each, source)
            for flag in each.flags if each.name == "RUN" else ():
                options = mount_options(Word(flag.text.removeprefix("--mount="), flag.start + len("--mount=")))
                yield from (
                    StageUse(index, each, value) for key, value in options if value and mount_key(key) == "from"
                )


def check_stages(file: Dockerfile) -> Iterator[Finding]:
    indices, uses = stage_indices(file), list(stage_uses(file))
    for index, stage in enumerate(file.stages):
        if stage.base and indices.get(stage.name, index) != index:
            message = f'duplicate stage name "{stage.name}", stage names should be unique'
            first = file.stages[indices[stage.name]].base
            yield Finding(stage.base.line, message, other_lines=(first.line,) if first else ())
    used = {
        indices.get(use.name) for use in uses if use.instruction.name != "FROM" or use.stage != indices.get(use.name)
    }
    unused = [index for index in range(len(file.stages) - 1) if index not in used]
    names = AnagramIndex(stage.name for stage in file.stages)
    for use in uses:
        try:
            if use.name in indices:
                _check_order(use, indices[use.name])
            elif "$" not in use.name:
                _check_unknown(
                    use, names.meant_by(use.name), [file.stages[each].name for each in unused[:5] if each < use.stage]
                )
        except RuleError as refused:
            yield refused.finding(use.instruction)


def _check_order(use: StageUse, target: int) -> None:
    if use.instruction.name != "FROM" and target == use.stage:
        raise RuleError(f"circular dependency detected on stage: {use.name}", use.word)
    if use.instruction.name == "COPY" and target > use.stage:
        raise RuleError(
            f'cannot copy from stage "{use.name}", it needs to be defined before the current stage', use.word
        )


def _check_unknown(use: StageUse, intended: str | None, unused: list[str]) -> None:
    name, is_base = use.name, use.instruction.name == "FROM"
    if not is_base:
        if name.isdigit():
            raise RuleError(f"invalid stage index {name}", use.word)
        check_image(use.word, unquoted(use.word.text) if set(name) & set(":/") else name)
    if name in _COMMON_IMAGES or set(name) & set(":/@") or not use.stage:
        return
    is_usual = name in _USUAL_STAGE_NAMES
    if intended or (unused and is_usual) or (not is_base and (is_usual or (unused and use.instruction.name == "COPY"))):
        message = f'no stage is named "{name}": pull access denied for {name}, repository does not exist'
        raise RuleError(message, use.word, "replace", [intended] if intended else unused, silent=True)
