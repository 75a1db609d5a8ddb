"""One operation's files: a snapshot's layers, under an in-memory upper layer that is stored as the next layer."""

import contextlib
import errno
import functools
import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from envhost.shell.messages import Limits, ShellResult
from envhost_sandbox import linux
from envhost_sandbox.bases import Bases
from envhost_sandbox.cache import Cache, Layer
from envhost_sandbox.changes import compare, growth
from envhost_sandbox.errors import Unusable
from envhost_sandbox.layers import ENTRY_BYTES, MAX_LINK_BYTES, pack
from envhost_sandbox.namespaces import STAGE
from envhost_sandbox.view import MAX_PATH_BYTES, Node, root_of, walk
from envhost_sandbox.writer import Owner
from envhost_store.blobs import BlobStore
from envhost_store.blobs.snapshots import Snapshot, load_snapshot, save_snapshot

MAX_IMAGE_LAYERS = 127
FILES_PER_MB = 256
SQUASH_ABOVE = 12
"""How many layers a workspace may have before the small ones on top are merged."""

PLACE = f"{STAGE}/operation"
"""Each operation has its own mount namespace, so all operations can use the same path."""
ROOT = f"{PLACE}/root"
_UPPER, _WORK = f"{PLACE}/upper", f"{PLACE}/work"
_SPARE_INODES = 1024
_PACKED_IN_MEMORY = 1 << 20


class LimitExceeded(OSError):
    """The operation's changes exceed a limit, and are discarded. `strerror` names the limit."""


@dataclass(frozen=True)
class Storage:
    """The resources that all operations share."""

    blobs: BlobStore
    cache: Cache
    bases: Bases
    owner: Owner
    """The user who runs the commands, and owns every file that they can write."""


class Workspace:
    """A snapshot's files until `stack` closes. Use it from a single thread that has its own mount namespace."""

    def __init__(self, storage: Storage, stack: ExitStack, digest: str | None, limits: Limits) -> None:
        self.storage = storage
        self.stack = stack
        self.limits = limits
        self._digest = digest
        try:
            self.snapshot = load_snapshot(storage.blobs, digest) if digest else Snapshot()
        except ValueError as error:
            raise Unusable(f"{digest} is not a snapshot that can be used here: {error}") from None
        if len(self.snapshot.image or ()) > MAX_IMAGE_LAYERS:
            raise Unusable(f"the image has more than {MAX_IMAGE_LAYERS} layers")

    @functools.cached_property
    def base(self) -> list[str]:
        image, bases = self.snapshot.image, self.storage.bases
        if image is None:
            return [bases.machine, bases.common]
        return [*(layer.path for layer in self._unpacked(image, oci=True)), bases.common]

    @functools.cached_property
    def own(self) -> list[Layer]:
        return self._unpacked(self.snapshot.layers, oci=False)

    @property
    def lower(self) -> list[str]:
        return [*self.base, *(layer.path for layer in self.own)]

    def view(self) -> Node:
        return root_of(self.lower)

    def make_upper(self, *, only_free_room: bool = False) -> str:
        """Mount the upper layer. A deletion needs an inode but no space, so deleting works in a full workspace."""
        room = (self.limits.disk_mb << 20) - (self.snapshot.used_bytes if only_free_room else 0)
        inodes = max(self.limits.disk_mb * FILES_PER_MB, self.snapshot.used_files) + _SPARE_INODES
        pages = max(room // os.sysconf("SC_PAGE_SIZE"), 1)
        linux.mount_tmpfs(PLACE, f"mode=755,nr_blocks={pages},nr_inodes={inodes},huge=never")
        self.stack.callback(linux.unmount, PLACE)
        for folder in (_UPPER, _WORK, ROOT):
            Path(folder).mkdir()
        os.chown(_UPPER, *self.storage.owner)
        return _UPPER

    def mount(self) -> int:
        """Mount the overlay at `ROOT`, and return a descriptor of that folder. Call `make_upper` first."""
        options = f"userxattr,lowerdir={':'.join(reversed(self.lower))},upperdir={_UPPER},workdir={_WORK}"
        linux.mount("overlay", ROOT, "overlay", linux.MS_NOSUID | linux.MS_NODEV, options)
        root = os.open(ROOT, os.O_PATH)
        self.stack.callback(os.close, root)
        if self.snapshot.image is None:
            self.storage.bases.mount_programs(root)
        return root

    def save(self, snapshot: Snapshot) -> str:
        if self._digest and snapshot == self.snapshot:
            return self._digest
        return save_snapshot(self.storage.blobs, snapshot)

    def commit(self, snapshot: Snapshot) -> ShellResult:
        """Store `snapshot` together with the upper layer's changes. Raise `LimitExceeded` if they exceed a limit."""
        try:
            return self._commit(snapshot)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                limits = f"{MAX_PATH_BYTES:,} bytes, and a link's target {MAX_LINK_BYTES:,}"
                raise LimitExceeded(error.errno, f"a path was too long: it may have {limits}") from None
            raise

    def _commit(self, snapshot: Snapshot) -> ShellResult:
        own = [layer.path for layer in self.own]
        size, count = growth(root_of(own) if own else None, root_of([*own, _UPPER]))
        grown = replace(snapshot, used_bytes=snapshot.used_bytes + size, used_files=snapshot.used_files + count)
        if size > 0 and grown.used_bytes > self.limits.disk_mb << 20:
            raise LimitExceeded(errno.ENOSPC, f"the workspace may hold {self.limits.disk_mb:,} MB")
        if count > 0 and grown.used_files > (most := self.limits.disk_mb * FILES_PER_MB):
            raise LimitExceeded(errno.ENOSPC, f"the workspace may hold {most:,} files and folders")
        changes = compare(self.view(), root_of([*self.lower, _UPPER]))
        if changes.any:
            snapshot = replace(grown, layers=self._store_upper())
        return ShellResult(self.save(snapshot), changes=tuple(changes.listed), unlisted_changes=changes.unlisted)

    def _store_upper(self) -> tuple[str, ...]:
        """Store the upper layer, and return the digests of all the workspace's layers.

        If there are too many layers, lower ones are merged into the new one. A layer is merged only if it is at most
        twice as large as the new one, so few bytes are stored again.
        """
        kept, merged = list(self.own), [_UPPER]
        if len(kept) >= SQUASH_ABOVE:
            size = sum(ENTRY_BYTES + node.size for node in walk(root_of(merged)))
            while kept and kept[-1].size <= 2 * max(size, 8 * ENTRY_BYTES):
                size += kept[-1].size
                merged.insert(0, kept.pop().path)
        below = root_of([*self.base, *(layer.path for layer in kept)])
        spool = tempfile.SpooledTemporaryFile(_PACKED_IN_MEMORY, dir=str(self.storage.cache.folder))  # noqa: SIM115
        file = self.stack.enter_context(spool)
        pack(walk(root_of(merged), below), file)
        digest = self.storage.blobs.put_file(file)
        self.stack.callback(self._cache_ahead, digest, file)
        return (*(layer.digest for layer in kept if layer.digest != digest), digest)

    def _cache_ahead(self, digest: str, file: IO[bytes]) -> None:
        """Cache the new layer after replying.

        If this fails, the next operation unpacks it again and reports the error.
        """
        with ExitStack() as stack, contextlib.suppress(OSError):
            file.seek(0)
            self.storage.cache.use(stack, digest, lambda: contextlib.nullcontext(file))

    def _unpacked(self, digests: tuple[str, ...], *, oci: bool) -> list[Layer]:
        """Unpack layers. Overlayfs refuses duplicates, so keep only the highest copy, which covers the lower ones."""
        blobs, cache = self.storage.blobs, self.storage.cache
        once = reversed(dict.fromkeys(reversed(digests)))
        return [cache.use(self.stack, each, functools.partial(blobs.open, each), oci=oci) for each in once]
