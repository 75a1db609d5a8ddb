"""Puts and gets blobs, and pins snapshots. Only the worker's collector removes a blob."""

import contextlib
import hashlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import msgspec

from envhost_store.blobs import layout
from envhost_store.blobs.folder import Folder
from envhost_store.blobs.objects import BlobDamaged, BlobError, BlobMissing, Entry, Objects


class BlobStore:
    """A content-addressed store. Every method blocks, is thread-safe, and also works after a fork.

    The collector keeps a blob for a grace period after each `put`. A caller that creates a blob must therefore put it,
    even if the same bytes were put before. The only exception is a blob that is reused from a snapshot that is still in
    use.
    """

    def __init__(self, objects: Objects) -> None:
        self.objects = objects

    def put(self, data: bytes) -> str:
        return self.put_file(io.BytesIO(data))

    def put_file(self, file: IO[bytes]) -> str:
        """Store the whole of a seekable file durably, and return its digest. This also repairs a damaged copy."""
        digest = _digest_of(file)
        self.objects.write(layout.data_name(digest), file)
        return digest

    def get(self, digest: str) -> bytes:
        with self.open(digest) as file:
            return file.read()

    @contextlib.contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        """Open a blob as a seekable file, after verifying its bytes against the digest."""
        problem = BlobMissing(f"the blob store has no {digest[:100]}")
        for name in self._names_of(digest):
            with contextlib.ExitStack() as stack:
                try:
                    file = stack.enter_context(self.objects.read(name))
                except BlobMissing:
                    continue
                if _digest_of(file) == digest:
                    yield file
                    return
                problem = BlobDamaged(f"the blob {digest} is damaged")
        raise problem

    def pin(self, name: str, snapshots: Iterable[str] | None) -> None:
        """Protect snapshots from collection, replacing any earlier pin with this name. None removes the pin."""
        if digests := sorted(set(snapshots or ())):
            if wrong := [each for each in digests if not layout.DIGEST.fullmatch(each)]:
                raise ValueError(f"{wrong[0]!r} is not a digest")
            self.objects.write(layout.pin_name(name), io.BytesIO(msgspec.json.encode(layout.Pin(name, digests))))
        else:
            self.objects.delete(layout.pin_name(name))

    def pinned(self) -> set[str]:
        found = set[str]()
        for name, _ in self.objects.entries(layout.PINS):
            if layout.PIN_NAME.fullmatch(name):
                with contextlib.suppress(BlobMissing), self.objects.read(name) as file:
                    try:
                        found.update(msgspec.json.decode(file.read(), type=layout.Pin).snapshots)
                    except ValueError:
                        raise BlobError(f"{self.objects.place}/{name} is damaged; restore it from a backup") from None
        return found

    def is_empty(self) -> bool:
        return not any(any(self.objects.entries(prefix)) for prefix in (layout.DATA, layout.ASIDE))

    def claims(self) -> dict[str, Entry]:
        """Return the deployments' claims on this store, by claim id."""
        entries = self.objects.entries(layout.CLAIMS)
        return {found[1]: entry for entry in entries if (found := layout.CLAIM_NAME.fullmatch(entry.name))}

    def _names_of(self, digest: str) -> Iterator[str]:
        """Yield the names to try. The usual name comes twice, since the collector may move a blob aside and back."""
        if layout.DIGEST.fullmatch(digest):
            yield layout.data_name(digest)
            yield from [entry.name for entry in self.objects.entries(layout.aside_prefix(digest))]
            yield layout.data_name(digest)


def open_blobs(place: str) -> BlobStore:
    """Open the store at `place`, which is `StoreSettings.blobs`. There is no I/O until the store is first used."""
    scheme, is_url, _ = place.partition("://")
    if not is_url:
        return BlobStore(Folder(Path(place).absolute()))
    if scheme != "s3":
        raise BlobError("ENVHOST_BLOBS_URL must be the path of a folder, or s3://BUCKET/PREFIX")
    try:
        from envhost_store.blobs.bucket import Bucket
    except ImportError:
        raise BlobError("ENVHOST_BLOBS_URL names S3 storage, so install envhost with its [s3] extra") from None
    return BlobStore(Bucket(place))


def _digest_of(file: IO[bytes]) -> str:
    """Hash a file, and rewind it to the start."""
    digest = hashlib.sha256()
    try:
        file.seek(0)
        while piece := file.read(1 << 18):
            digest.update(piece)
        file.seek(0)
    except OSError as error:
        raise BlobError(f"cannot read a blob ({error})") from None
    return digest.hexdigest()
