"""Reads a stack of unpacked layers as overlayfs would show it, without mounting it and without following any link.

A layer is a folder. A character device in it marks that name as deleted from the layers below. A folder with the
attribute `OPAQUE` hides that folder's contents in the layers below.
"""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

OPAQUE = "user.overlay.opaque"
MAX_PATH_BYTES = 4000
"""The kernel's limit is 4,095 bytes, and the layer's own path is prepended to each path."""


@dataclass(slots=True)
class Node:
    path: str
    """The path, which begins with a slash. The root's path is empty."""
    status: os.stat_result
    layers: tuple[str, ...]
    """The layers that contribute to this node, highest first. Only a folder can have several."""
    opaque: bool = False
    """Whether this folder would hide a folder of the same name in any layers further below."""

    @property
    def source(self) -> str:
        return self.layers[0] + self.path

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_deleted(self) -> bool:
        """Whether the node marks a deletion.

        A socket counts as one, because it is useless once its command has ended.
        """
        return stat.S_ISCHR(self.status.st_mode) or stat.S_ISSOCK(self.status.st_mode)

    @property
    def size(self) -> int:
        return self.status.st_size if stat.S_ISREG(self.status.st_mode) else 0


def root_of(layers: Sequence[str]) -> Node:
    """Return the root of a stack of layers. `layers` is ordered lowest first, and must not be empty."""
    return Node("", os.stat(layers[-1]), tuple(reversed(layers)))


def names_in(path: str, layers: Sequence[str]) -> list[str]:
    return sorted({name for layer in layers for name in os.listdir(layer + path)})


def entry(folder: Node | None, name: str) -> Node | None:
    """Return a folder's entry with this name, which may be a deletion marker."""
    if not (folder and folder.is_folder):
        return None
    path, found = f"{folder.path}/{name}", None
    if len(os.fsencode(path)) > MAX_PATH_BYTES:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    for layer in folder.layers:
        try:
            status = os.lstat(layer + path)
        except FileNotFoundError:
            continue
        is_folder = stat.S_ISDIR(status.st_mode)
        if not found:
            found = Node(path, status, (layer,))
        elif is_folder:
            found.layers += (layer,)
        if not is_folder or _is_opaque(layer + path):
            found.opaque = found.is_folder
            break
    return found


def child(folder: Node | None, name: str) -> Node | None:
    found = entry(folder, name)
    return None if not found or found.is_deleted else found


def walk(top: Node, below: Node | None = None) -> Iterator[Node]:
    """Yield `top` and everything in it, parents first. A deletion is included only if it hides something in `below`."""
    pending = [(top, below)]
    while pending:
        node, below = pending.pop()
        yield node
        if node.is_folder:
            for name in reversed(names_in(node.path, node.layers)):
                found = entry(node, name)
                if found and (found.is_folder or found.is_deleted):
                    hidden = None if node.opaque else child(below, name)
                    if hidden or found.is_folder:
                        pending.append((found, hidden))
                elif found:
                    pending.append((found, None))


def differences(before: Node | None, after: Node | None) -> Iterator[tuple[Node | None, Node | None]]:
    """Yield each path under two folders whose layers differ between them. Unchanged subtrees are not read."""
    pending = [(before, after)]
    while pending:
        old, new = pending.pop()
        if old is not before or new is not after:
            yield old, new
        folders = [node for node in (old, new) if node and node.is_folder]
        if not folders:
            continue
        layers = set(folders[0].layers).symmetric_difference(folders[1].layers if folders[1:] else ())
        for name in reversed(names_in(folders[0].path, list(layers))):
            pair = child(old, name), child(new, name)
            if (pair[0] and pair[0].layers) != (pair[1] and pair[1].layers):
                pending.append(pair)


def remove_tree(path: str) -> None:
    empty_folder(path)
    os.rmdir(path)


def empty_folder(path: str) -> None:
    """Delete a folder's contents, to any depth, unlike `shutil.rmtree`. Nothing else may change the tree meanwhile."""
    folder, way = os.open(path, os.O_RDONLY | os.O_NOFOLLOW), list[list[str]]()
    try:
        while True:
            entries = {each.name: each.is_dir(follow_symlinks=False) for each in os.scandir(folder)}
            for name in (name for name, is_folder in entries.items() if not is_folder):
                os.unlink(name, dir_fd=folder)
            way.append([name for name, is_folder in entries.items() if is_folder])
            while not way[-1]:
                way.pop()
                if not way:
                    return
                folder = _move(folder, "..")
                os.rmdir(way[-1].pop(), dir_fd=folder)
            folder = _move(folder, way[-1][-1])
    finally:
        os.close(folder)


def _move(folder: int, name: str) -> int:
    reached = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
    os.close(folder)
    return reached


def _is_opaque(path: str) -> bool:
    try:
        return os.getxattr(path, OPAQUE, follow_symlinks=False) == b"y"
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return False
        raise
