"""The blob store: snapshots and their layers, each under the SHA-256 digest of its bytes.

Sandbox services import this, so it loads no library for Redis or SQL, and none for S3 unless the store is there.
"""

from envhost_store.blobs.objects import BlobDamaged, BlobError, BlobMissing
from envhost_store.blobs.store import BlobStore, open_blobs

__all__ = ["BlobDamaged", "BlobError", "BlobMissing", "BlobStore", "open_blobs"]
