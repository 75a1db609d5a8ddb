"""The stored form of a workspace. A snapshot is a blob of JSON, which names its layers by their digests."""

import hashlib

import msgspec
from msgspec import Struct

from envhost.wire import Digest, encode
from envhost_store.blobs import BlobStore

FORMAT = 1


class Snapshot(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    image: tuple[Digest, ...] | None = None
    """The base: an image's layers in OCI's format, lowest first. With None, it is the machine's own programs."""
    layers: tuple[Digest, ...] = ()
    """What operations have changed, lowest first, in the sandbox service's own format."""
    directory: str = "/workspace"
    variables: dict[str, str] = {}
    """Those that commands get, over the sandbox's own defaults."""
    keeps: tuple[Digest, ...] = ()
    """Other snapshots that an episode on this one may still need, such as its tests. Later snapshots inherit it."""
    used_bytes: int = 0
    used_files: int = 0
    """What can be seen of `layers`, which is what the limit on disk counts."""


class NewerSnapshot(ValueError):
    """A snapshot of a format that is not known here."""


class _Stated(Struct):
    format: int = FORMAT


def save_snapshot(blobs: BlobStore, snapshot: Snapshot) -> str:
    return blobs.put(encode(snapshot))


def digest_of(snapshot: Snapshot) -> str:
    """What `save_snapshot` would return."""
    return hashlib.sha256(encode(snapshot)).hexdigest()


def load_snapshot(blobs: BlobStore, digest: str) -> Snapshot:
    """Raises `BlobError`, or `ValueError` if the blob is not a snapshot of a format that is known here."""
    stored = blobs.get(digest)
    if (stated := msgspec.json.decode(stored, type=_Stated).format) != FORMAT:
        raise NewerSnapshot(f"snapshot {digest} has the format {stated}, which needs a later envhost")
    return msgspec.json.decode(stored, type=Snapshot)
