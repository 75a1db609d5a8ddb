"""Compares a workspace before and after an operation."""

import os
import stat
from dataclasses import dataclass, field

from envhost.shell.messages import LISTED_CHANGES, Change
from envhost_sandbox.view import Node, differences

_CHUNK = 1 << 20


@dataclass
class Changes:
    """The changed files and links. A change to a folder, such as creating an empty one, only sets `any`."""

    any: bool = False
    listed: list[Change] = field(default_factory=list)
    unlisted: int = 0


def compare(before: Node, after: Node) -> Changes:
    changes = Changes()
    for old, new in differences(before, after):
        if old and new and _same(old, new):
            continue
        changes.any = True
        old, new = (node if node and not node.is_folder else None for node in (old, new))
        if not (node := old or new):
            continue
        if len(changes.listed) < LISTED_CHANGES:
            path = os.fsencode(node.path).decode(errors="backslashreplace")
            changes.listed.append(Change(path, "modified" if old and new else "added" if new else "deleted"))
        else:
            changes.unlisted += 1
    return changes


def growth(before: Node | None, after: Node) -> tuple[int, int]:
    """Return the growth in bytes and entries. A sparse file counts at its full length, and a hard link as a copy."""
    size = count = 0
    for old, new in differences(before, after):
        size += (new.size if new else 0) - (old.size if old else 0)
        count += bool(new) - bool(old)
    return size, count


def _same(old: Node, new: Node) -> bool:
    """Compare two files. Overlayfs copies a file up when it is opened for writing, even if nothing is written."""
    if len({(node.status.st_mode, node.status.st_mtime_ns, node.size) for node in (old, new)}) > 1:
        return False
    if stat.S_ISLNK(new.status.st_mode):
        return os.readlink(old.source) == os.readlink(new.source)
    if new.size:
        with open(old.source, "rb") as first, open(new.source, "rb") as second:
            while piece := first.read(_CHUNK):
                if piece != second.read(_CHUNK):
                    return False
    return True
