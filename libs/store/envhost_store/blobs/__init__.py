"""The blob store: snapshots and their layers, each under the SHA-256 digest of its bytes."""

from envhost_store.blobs.store import BlobError, BlobMissing, BlobStore, open_blobs

__all__ = ["BlobError", "BlobMissing", "BlobStore", "open_blobs"]
