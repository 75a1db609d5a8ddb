"""Supports a Compose file that is part of a project: an override, a base, or an included or extended file."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from envhost_configdebug.common.base import Declarations, Finding, ParseError
from envhost_configdebug.common.text import closest
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.compose.syntax import merging

SECTIONS = ("services", "networks", "volumes", "secrets", "configs", "models")
WITH_IMAGE = "services that need no other image"
INCLUDES = "included files"
VARIABLES = "variables"

_ENV_FILE = re.compile(r"(.*\.)?env(\.(?!ya?ml$)[^/]*)?")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*[=:]")
_MAX_TYPO_SEARCHES = 10


def is_env_file(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(posixpath.basename(name)))


def declarations_in(name: str, text: str) -> Declarations:
    if is_env_file(name):
        return {VARIABLES: _ASSIGNMENT.findall(text)}
    root = merging.load(text)
    if not isinstance(root.value, dict | None):
        raise ParseError(Finding(root.line, "it is neither a Compose file nor named like an .env file"))
    services = root["services"].fields
    extended = [each["extends"]["service"].raw for each in services.values() if each["extends"]["file"]]
    return {
        **{section: list(root[section].fields) for section in SECTIONS},
        WITH_IMAGE: [*(name for name, each in services.items() if has_image(each)), *extended],
        INCLUDES: included(root),
    }


def has_image(service: Node) -> bool:
    return any(service[key].value for key in ("image", "provider", "extends")) or bool(service["build"])


def included(root: Node) -> list[str]:
    paths = (item["path"] or item for item in root["include"].items)
    return [each.raw for path in paths for each in path.items or [path]]


class GivenFiles:
    """Resolves a path to a context file: the file with that path, or else the only file with that base name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_path = {posixpath.normpath(name): name for name in names}
        self._by_last_part: dict[str, str | None] = {}
        for path, name in self._by_path.items():
            last = posixpath.basename(path)
            self._by_last_part[last] = None if last in self._by_last_part else name

    def find(self, path: str) -> str | None:
        return self._by_path.get(posixpath.normpath(path)) or self._by_last_part.get(posixpath.basename(path))


class Project:
    """The names that the context files declare."""

    def __init__(self, declared: Mapping[str, Declarations]) -> None:
        self._declared = declared
        self._files = GivenFiles(declared)
        self._names: dict[str, dict[str, None]] = {}
        for each in declared.values():
            for what, names in each.items():
                self._names.setdefault(what, {}).update(dict.fromkeys(names))

    def names(self, what: str) -> Mapping[str, None]:
        return self._names.get(what, {})

    def is_whole(self, root: Node) -> bool:
        """Returns whether every included file is in the context. Only then is an unknown name certainly undeclared."""
        if root["include"] and not included(root):
            return False
        return all(self._files.find(path) for path in (*included(root), *self.names(INCLUDES)))

    def services_of(self, path: str) -> Sequence[str] | None:
        """Returns the services of a context file, or None if the file is not in the context."""
        name = self._files.find(path)
        return self._declared[name].get("services", ()) if name else None


def lacks_image(finding: Finding) -> bool:
    return finding.code == "required" and finding.data.expected == "image"


def left_to_others(root: Node, findings: Sequence[Finding]) -> list[Finding]:
    """Returns the findings that other files would resolve, if the file looks like an override.

    A service without an image indicates an override, unless it has an unknown key, which may be a typo of `image`.
    """
    with_typos = {each.data.route[:2] for each in findings if each.code == "unknown-key"}
    images = [each for each in findings if lacks_image(each) and each.data.route not in with_typos]
    undefined = [each for each in findings if each.code == "undefined"] if images else []
    return [*images, *_without_typos(root, undefined)]


def looks_like_a_part(root: Node, findings: Sequence[Finding]) -> bool:
    """Returns whether other files could resolve every finding."""
    undefined = [each for each in findings if each.code == "undefined"]
    return len(_without_typos(root, undefined)) + sum(map(lacks_image, findings)) == len(findings)


def _without_typos(root: Node, undefined: Sequence[Finding]) -> list[Finding]:
    """The findings whose undefined name resembles none that the file declares."""
    first = undefined[:_MAX_TYPO_SEARCHES]
    typos = [each for each in first if closest(each.data.name, root[each.data.section].fields, 1, 0.85)]
    return [each for each in undefined if each not in typos]
