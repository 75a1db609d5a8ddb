"""Judges a file with a Docker engine's classic builder. Nothing is pulled, run or copied.

The check has three steps:

- `docker build` targets a stage that does not exist, so it parses every instruction and stops. The base images are
  passed as tags, which checks their syntax.
- `docker import --change` applies the metadata instructions to a file that is not an archive.
- `docker import` does not accept STOPSIGNAL, so each stop signal is set in a build from `scratch`.

Features that only BuildKit supports are removed first, if they pass our own rules.
"""

import os
import re
from collections.abc import Iterator, Sequence

from envhost import GradingFailed
from envhost_configdebug.common.base import ToolVerdict
from envhost_configdebug.common.text import Edit, apply
from envhost_configdebug.common.tools import run_tool
from envhost_configdebug.formats.dockerfile.syntax.expansion import expand, variables_in
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile, parse
from envhost_configdebug.formats.dockerfile.validation.arguments import expanded_words, parts_of
from envhost_configdebug.formats.dockerfile.validation.errors import RuleError
from envhost_configdebug.formats.dockerfile.validation.flags import check_flags
from envhost_configdebug.formats.dockerfile.validation.stages import stage_indices
from envhost_configdebug.formats.dockerfile.validation.validate import global_scope

_CLASSIC_FLAG = re.compile(r"--(from|chown|platform|interval|timeout|start-period|retries)\b")
_NO_SUCH_STAGE = "0-no-such-stage"  # A stage's name cannot start with a digit.
_METADATA = ("ENV", "LABEL", "EXPOSE", "USER", "VOLUME")
_CLASSIC_MODIFIERS = ("", ":-", ":+")


def judge(text: str, docker: str) -> ToolVerdict:
    if "\0" in text:
        return ToolVerdict(False, "the file holds a NUL character, and was not given to Docker")
    file = parse(text)
    lowered = list(_without_buildkit(file))
    tags = [f"--tag={image}" for image in _images(file)]
    error = _run(docker, ["build", f"--target={_NO_SUCH_STAGE}", *tags, "."], {"Dockerfile": apply(text, lowered)})
    if not re.match(f'(failed to reach build target |target stage "){_NO_SUCH_STAGE}', error):
        return ToolVerdict(False, error)
    if not file.stages:
        return ToolVerdict(False, "the file has no FROM")
    changes = [f"--change={each}" for each in _changes(file)]
    error = _run(docker, ["import", *changes, "no-archive"], {"no-archive": "not an archive\n"})
    if "unexpected EOF" not in error:
        return ToolVerdict(False, error)
    for signal in _signals(file):
        error = _run(docker, ["build", "--force-rm", "."], {"Dockerfile": f"FROM scratch\n{signal}\nEXPOSE none\n"})
        if "containerPort" not in error:
            return ToolVerdict(False, error)
    return ToolVerdict(True, "BuildKit's own flags and heredocs were not tested" if lowered else "")


def _run(docker: str, arguments: Sequence[str], files: dict[str, str]) -> str:
    """Runs a Docker command that is expected to fail, and returns its error."""
    host = [f"--host={os.environ['DOCKER_HOST']}"] if os.environ.get("DOCKER_HOST") else []
    done = run_tool(["/usr/bin/env", "DOCKER_BUILDKIT=0", docker, "--config=.", *host, *arguments], files)
    found = re.search(r"^(?:Error response from daemon: (.*)|(invalid .*))", done.stderr, re.MULTILINE | re.I)
    if not found:
        raise GradingFailed(f"docker gave no verdict: {done.stderr.strip()[-300:]}")
    return found[1] or found[2].replace(' for "-t, --tag" flag', "").replace("argument", "base image", 1)


def _without_buildkit(file: Dockerfile) -> Iterator[Edit]:
    """Yields edits that remove BuildKit's own features and keep the line numbers."""
    for outer in file.instructions:
        each = outer.inner() if outer.name == "ONBUILD" else outer
        for heredoc in each.heredocs:
            if heredoc.closed:
                yield Edit(heredoc.start, heredoc.end, "\n" * file.text.count("\n", heredoc.start, heredoc.end))
        try:
            check_flags(each)
        except RuleError:
            continue
        yield from (each.replace(flag, "") for flag in each.flags if not _CLASSIC_FLAG.match(flag.text))


def _images(file: Dockerfile) -> Iterator[str]:
    scope, stages = global_scope(file), stage_indices(file)
    for base in (stage.base for stage in file.stages if stage.base and stage.base.rest.text):
        image = expand(parts_of(base, base.words()[0]), scope, unset="")
        if image is not None and image != "scratch" and image.lower() not in stages:
            yield re.sub(r"@sha256:[0-9a-f]{64}$", "", image)


def _signals(file: Dockerfile) -> list[str]:
    """Returns each stage's last stop signal, unless a variable gives it."""
    lasts = (each for stage in file.stages for each in [one for one in stage.body if one.name == "STOPSIGNAL"][-1:])
    return list(dict.fromkeys(f"STOPSIGNAL {each.rest.text}" for each in lasts if "$" not in each.rest.text))


def _changes(file: Dockerfile) -> Iterator[str]:
    """Converts the file to metadata instructions.

    A variable that the file does not set gets a value that is valid anywhere.
    """
    if "escape" in file.directives:
        yield f"# escape={file.directives['escape'][0]}"
    for each in file.instructions:
        used = [one for word in expanded_words(each) for one in variables_in(parts_of(each, word))]
        if all(one.modifier in _CLASSIC_MODIFIERS for one in used):
            yield from dict.fromkeys(f"ENV {one.name}=${{{one.name}:-1}}" for one in used if one.name.isidentifier())
            yield from _as_metadata(each)
    yield "LABEL done=yes"


def _as_metadata(instruction: Instruction) -> Iterator[str]:
    """Converts one instruction.

    USER stands in for those that are not metadata, because it expands words in the same way.
    """
    if instruction.name in _METADATA:
        yield f"{instruction.name} {instruction.rest.text}"
    elif instruction.name == "ARG":
        yield from (f"ENV {key.text}={value.text}" for key, value in instruction.pairs() if value)
    else:
        yield from (f"USER u{word.text}u" for word in expanded_words(instruction) if "\n" not in word.text)
