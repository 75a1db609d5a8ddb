"""The stored form of a workspace. A snapshot is a JSON blob that lists its layers by their digests."""

import hashlib

import msgspec
from msgspec import Struct

from envhost.wire import Digest, encode
from envhost_store.blobs import BlobStore

FORMAT = 1


class Snapshot(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    image: tuple[Digest, ...] | None = None
    """The base image's layers in OCI format, lowest first. None means that the base is the host's own programs."""
    layers: tuple[Digest, ...] = ()
    """The changes that operations have made, lowest layer first, in the sandbox service's own format."""
    directory: str = "/workspace"
    variables: dict[str, str] = {}
    """Environment variables for commands. They override the sandbox's defaults."""
    keeps: tuple[Digest, ...] = ()
    """Other snapshots that an episode may still need, such as its tests. Later snapshots inherit this list."""
    used_bytes: int = 0
    used_files: int = 0
    """The number of files that are visible in `layers`. This and `used_bytes` count against the disk limit."""


class NewerSnapshot(ValueError):
    """The snapshot has a format that this version of envhost does not know."""


class _Stated(Struct):
    format: int = FORMAT


def save_snapshot(blobs: BlobStore, snapshot: Snapshot) -> str:
    return blobs.put(encode(snapshot))


def digest_of(snapshot: Snapshot) -> str:
    """Return the digest that `save_snapshot` would return, without storing anything."""
    return hashlib.sha256(encode(snapshot)).hexdigest()


def load_snapshot(blobs: BlobStore, digest: str) -> Snapshot:
    """Load a snapshot. Raise `BlobError`, or `ValueError` if the blob is not a snapshot in a known format."""
    stored = blobs.get(digest)
    if (stated := msgspec.json.decode(stored, type=_Stated).format) != FORMAT:
        raise NewerSnapshot(f"snapshot {digest} has the format {stated}, which needs a later envhost")
    return msgspec.json.decode(stored, type=Snapshot)
