"""The blob store: snapshots and their layers, each stored under the SHA-256 digest of its bytes.

Sandbox services import this package, so it imports no Redis or SQL library, and imports boto3 only if the store is on
S3.
"""

from envhost_store.blobs.objects import BlobDamaged, BlobError, BlobMissing
from envhost_store.blobs.store import BlobStore, open_blobs

__all__ = ["BlobDamaged", "BlobError", "BlobMissing", "BlobStore", "open_blobs"]
