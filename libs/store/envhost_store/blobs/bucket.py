"""A blob store's objects in S3-compatible storage. boto3 finds the endpoint and the credentials in its usual ways."""

import contextlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from botocore.handlers import add_expect_header

from envhost_store.blobs import layout
from envhost_store.blobs.objects import BlobError, BlobMissing, Entry

_URL = re.compile(r"s3://([\w.-]+)(?:/([^?#@]*))?")
_PART_BYTES = 8 << 20
"""A larger blob is uploaded in parts, and is downloaded to a temporary file."""
_TRANSFER = TransferConfig(multipart_threshold=_PART_BYTES, multipart_chunksize=_PART_BYTES, max_concurrency=4)
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=20,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=256,
    # Some S3-compatible servers refuse the newer checksums, and every read is checked against its digest anyway.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_REMEDIES = {
    "NoSuchBucket": "make the bucket, or correct ENVHOST_BLOBS_URL",
    "AccessDenied": "the credentials must allow listing the bucket, and getting, putting and deleting objects",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "NoCredentialsError": _CREDENTIALS,
    "PartialCredentialsError": _CREDENTIALS,
    "EndpointConnectionError": "see that it is up, and check AWS_ENDPOINT_URL",
    "ValueError": "check AWS_ENDPOINT_URL and the other AWS variables",
}


class Bucket:
    def __init__(self, url: str) -> None:
        if not (parts := _URL.fullmatch(url)):
            raise BlobError("ENVHOST_BLOBS_URL must be s3://BUCKET/PREFIX, with the credentials in AWS's own variables")
        self._bucket = parts[1]
        self._prefix = "".join(f"{each}/" for each in (parts[2] or "").split("/") if each)
        self.place = f"s3://{self._bucket}/{self._prefix}".removesuffix("/")
        self._clients: dict[int, Any] = {}

    def write(self, name: str, file: IO[bytes]) -> None:
        with self._client("write to") as client:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            if size < _PART_BYTES:
                client.put_object(**self._at(name), Body=file.read())
            else:
                client.upload_fileobj(file, **self._at(name), Config=_TRANSFER)

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[IO[bytes]]:
        with contextlib.ExitStack() as stack:
            with self._client("read", name) as client:
                answer = client.get_object(**self._at(name))
                with contextlib.closing(answer["Body"]) as body:
                    file: IO[bytes] = io.BytesIO()
                    if answer.get("ContentLength", _PART_BYTES) >= _PART_BYTES:
                        file = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(body, file, 1 << 20)
                    file.seek(0)
            yield file

    def entries(self, prefix: str) -> Iterator[Entry]:
        with self._client("read") as client:
            for each in self._listed(client, "list_objects_v2", "Contents", prefix):
                yield Entry(each["Key"].removeprefix(self._prefix), each["LastModified"].timestamp())

    def copy(self, name: str, to: str) -> None:
        with self._client("write to", name) as client:
            try:
                client.copy_object(CopySource=self._at(name), **self._at(to))
            # A single request copies at most 5 GB, and servers report that with different errors.
            except exceptions.ClientError:
                client.copy(self._at(name), **self._at(to), Config=_TRANSFER)

    def move(self, name: str, to: str) -> None:
        self.copy(name, to)
        self.delete(name)

    def delete(self, name: str) -> None:
        with contextlib.suppress(BlobMissing), self._client("write to", name) as client:
            client.delete_object(**self._at(name))

    def drop_unfinished(self, before: float) -> None:
        """Abort old multipart uploads. Age is taken from the first part, since some servers report no start time."""
        with self._client("write to") as client:
            for prefix in (layout.DATA, layout.ASIDE):
                for each in self._listed(client, "list_multipart_uploads", "Uploads", prefix):
                    upload = {"Bucket": self._bucket, "Key": each["Key"], "UploadId": each["UploadId"]}
                    with contextlib.suppress(client.exceptions.NoSuchUpload):
                        parts = client.list_parts(**upload, MaxParts=1).get("Parts", ())
                        if any(part["LastModified"].timestamp() < before for part in parts):
                            client.abort_multipart_upload(**upload)

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _listed(self, client: Any, operation: str, field: str, prefix: str) -> Iterator[dict[str, Any]]:
        for page in client.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
            yield from page.get(field, ())

    @contextlib.contextmanager
    def _client(self, verb: str, wanted: str | None = None) -> Iterator[Any]:
        """Yield this process's client, and convert its errors to `BlobError`.

        A forked process creates its own client. Messages include only an error's kind, because its text may contain a
        key or a URL.
        """
        try:
            if os.getpid() not in self._clients:
                self._clients[os.getpid()] = _new_client()
            yield self._clients[os.getpid()]
        except (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error, OSError, ValueError) as error:
            kind = _kind_of(error)
            if wanted and kind in ("NoSuchKey", "404"):
                raise BlobMissing(f"the blob store has no {wanted}") from None
            remedy = f"; {_REMEDIES[kind]}" if kind in _REMEDIES else ""
            raise BlobError(f"cannot {verb} the blob store, {self.place} ({kind}){remedy}") from None


def _new_client() -> Any:
    """Create a client without `Expect: 100-continue`, which would add a round trip to every put."""
    client = boto3.Session().client("s3", config=_CONFIG)
    client.meta.events.unregister("before-call.s3", add_expect_header)
    return client


def _kind_of(error: Exception) -> str:
    if isinstance(error, exceptions.ClientError):
        return str(error.response.get("Error", {}).get("Code"))
    return getattr(error, "strerror", None) or type(error).__name__
