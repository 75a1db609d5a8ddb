"""What is known about GitHub's runners and about widely used actions."""

import functools
from importlib.resources import files
from typing import NamedTuple

_IMAGES = """ubuntu-latest ubuntu-latest-4-cores ubuntu-latest-8-cores ubuntu-latest-16-cores ubuntu-slim
    ubuntu-24.04 ubuntu-24.04-arm ubuntu-22.04 ubuntu-22.04-arm windows-latest windows-latest-8-cores windows-2025
    windows-2025-vs2026 windows-2022 windows-11-arm macos-latest macos-latest-large macos-latest-xlarge macos-26
    macos-26-intel macos-26-large macos-26-xlarge macos-15 macos-15-intel macos-15-large macos-15-xlarge macos-14
    macos-14-large macos-14-xlarge"""
RUNNERS = {
    **{label: label.partition("-")[0].replace("ubuntu", "linux") for label in _IMAGES.split()},
    **{system: system for system in ("linux", "macos", "windows")},
    **dict.fromkeys(["self-hosted", "x64", "arm", "arm64"], ""),
}
"""Each runner label, with its operating system if it has one."""
NEWER_RUNNERS = {
    **dict.fromkeys(["ubuntu-26.04", "ubuntu-26.04-arm", "codespaces-prebuild"], "linux"),
    **dict.fromkeys(["xcode-27", "xcode-27-xlarge"], "macos"),
    "windows-11-vs2026-arm": "windows",
}
"""GitHub's own labels that actionlint does not know."""


class Action(NamedTuple):
    """An action's interface. `inputs` and `outputs` contain "*" if any name is allowed."""

    inputs: tuple[str, ...] = ("*",)
    required: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ("*",)
    deprecated: tuple[str, ...] = ()
    retired: bool = False


@functools.cache
def actions() -> dict[str, Action]:
    """Returns the known actions, keyed by `owner/name@version`, with the oldest version first."""
    found: dict[str, Action] = {}
    for line in files(__package__).joinpath("known_actions.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        name, versions, *words = line.split()
        action = Action(retired=True)
        if "->" in words:
            inputs, outputs = words[: words.index("->")], words[words.index("->") + 1 :]
            required = tuple(word[:-1] for word in inputs if word.endswith("!"))
            deprecated = tuple(word[:-1] for word in inputs if word.endswith("~"))
            action = Action(tuple(word.rstrip("!~") for word in inputs), required, tuple(outputs), deprecated)
        found |= {f"{name}@{version}": action for version in versions.split(",")}
    return found


def action(uses: str) -> Action:
    return actions().get(uses, Action())


def versions(uses: str, *, retired: bool) -> list[str]:
    """Returns the known versions of the same action that are retired, or that are not."""
    name = uses.partition("@")[0]
    return [each for each, known in actions().items() if each.startswith(f"{name}@") and known.retired == retired]
