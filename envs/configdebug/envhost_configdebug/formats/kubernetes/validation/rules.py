"""Helpers for the server's rules that involve several fields of one type."""

from collections.abc import Callable, Iterable, Iterator

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax.manifest import Problem, is_set
from envhost_configdebug.formats.kubernetes.validation.schema import shown

Rule = Callable[[Node], Iterable[Problem]]


class Rules(dict[str, list[Rule]]):
    """Rules, keyed by the type that they apply to."""

    def add(self, *types: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for each in types:
                self.setdefault(each, []).append(rule)
            return rule

        return register

    def exclusive(self, owner: str, *keys: str, needed: bool = True) -> None:
        self.add(owner)(lambda node: one_of(node, keys, needed=needed))


def forbidden(node: Node, why: str, clashes_with: Node | None = None) -> Iterator[Problem]:
    if is_set(node):
        yield Problem(node, f"Forbidden: {why}", "forbidden", clashes_with=clashes_with)


def one_of(node: Node, keys: Iterable[str], *, needed: bool = True) -> Iterator[Problem]:
    names = list(keys)
    given = [child for key, child in node.fields.items() if key in names and is_set(child)]
    if needed and not given:
        yield Problem(node, f"Required value: must specify one of: {', '.join(names)}", "required", "")
    for extra in given[1:]:
        yield from forbidden(extra, f"may not be specified together with `{given[0].head.raw}`", given[0])


def unique(items: Iterable[Node], key: str, *with_keys: str) -> Iterator[Problem]:
    seen: dict[tuple[str, ...], Node] = {}
    for item in items:
        identity = (item[key].raw, *(item[other].raw.replace("TCP", "") for other in with_keys))
        if is_set(item[key]) and identity in seen:
            yield Problem(item[key], f"Duplicate value: {shown(item[key])}", "duplicate", clashes_with=seen[identity])
        seen.setdefault(identity, item[key])
