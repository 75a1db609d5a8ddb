"""The blob store, in a folder and in S3-compatible storage."""

import hashlib
import io
import multiprocessing
import os
import random
import resource
import socket
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost_store.blobs import BlobDamaged, BlobError, BlobMissing, layout, open_blobs
from harness.service import free_port

A, B = "a" * 64, "b" * 64


def names(blobs, prefix):
    return sorted(entry.name for entry in blobs.objects.entries(prefix))


@pytest.mark.parametrize("data", [b"", bytes(range(256))], ids=["empty", "binary"])
def test_a_blob_is_found_by_its_digest(blobs, place, data):
    file = io.BytesIO(data)
    file.read()
    assert blobs.put_file(file) == blobs.put(data) == hashlib.sha256(data).hexdigest()
    assert not file.closed
    assert open_blobs(place).get(hashlib.sha256(data).hexdigest()) == data


def test_what_was_never_put_is_missing(blobs):
    blobs.pin("name", [A])
    for digest in (A, "", f"../{layout.pin_name('name')}"):
        with pytest.raises(BlobMissing, match="has no"):
            blobs.get(digest)


def test_an_error_of_the_reader_is_left_as_it_is(blobs):
    with pytest.raises(FileNotFoundError), blobs.open(blobs.put(b"layer")):
        raise FileNotFoundError


def test_a_damaged_blob_is_refused_until_it_is_put_again(blobs):
    digest = blobs.put(b"layer")
    blobs.objects.write(layout.data_name(digest), io.BytesIO(b"lay"))
    with pytest.raises(BlobDamaged, match=digest):
        blobs.get(digest)
    assert blobs.get(blobs.put(b"layer")) == b"layer"


def test_pins_of_one_name_replace_each_other(blobs):
    blobs.pin("../tasks/é" * 100, [A])
    blobs.pin("other", [A])
    blobs.pin("other", iter([B]))
    assert blobs.pinned() == {A, B}
    blobs.pin("../tasks/é" * 100, None)
    blobs.pin("never pinned", [])
    assert blobs.pinned() == {B}
    with pytest.raises(ValueError, match=r"'sha256:b+' is not a digest"):
        blobs.pin("other", [f"sha256:{B}"])


def test_threads_and_a_forked_process_share_a_store(blobs):
    def check(number):
        assert blobs.get(blobs.put(b"%d" % (number % 5))) == b"%d" % (number % 5)

    blobs.put(b"0")
    child = multiprocessing.get_context("fork").Process(target=lambda: list(map(check, range(20))))
    child.start()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(check, range(40)))
    child.join(60)
    assert child.exitcode == 0
    assert len(names(blobs, layout.DATA)) == 5


def test_a_large_blob_is_read_without_being_held_in_memory(blobs, tmp_path):
    with (tmp_path / "layer").open("w+b") as file:
        file.write(random.Random(1).randbytes(20 << 20))
        digest = blobs.put_file(file)
        assert not file.closed
    tracemalloc.start()
    try:
        with blobs.open(digest) as file:
            assert hashlib.file_digest(file, "sha256").hexdigest() == digest
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_folder_is_made_by_the_first_put_and_is_private(tmp_path):
    blobs = open_blobs(str(folder := tmp_path / "blobs"))
    assert blobs.pinned() == set()
    assert not folder.exists()
    blobs.put(b"layer")
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))} == {0o700, 0o600}


def test_a_put_syncs_the_file_and_every_folder_that_leads_to_it(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    blobs = open_blobs(str(tmp_path / "blobs"))
    file = tmp_path / "blobs" / layout.data_name(blobs.put(b"layer"))
    assert set(synced) == {path.stat().st_ino for path in (file, *file.parents[:4])}
    synced.clear()
    blobs.put(b"layer")
    assert synced == [file.stat().st_ino, file.parent.stat().st_ino]


def test_a_put_that_fails_names_the_cause_and_leaves_nothing(tmp_path):
    blobs, limits = open_blobs(str(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(BlobError, match=f"cannot write to the blob store, {tmp_path} .File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            blobs.put(bytes(1000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_what_a_killed_writer_left_is_dropped_once_it_is_old(tmp_path):
    blobs = open_blobs(str(tmp_path))

    def die_while_writing():
        os.fsync = lambda _: os._exit(9)
        blobs.put(b"layer")

    digest = blobs.put(b"layer")
    child = multiprocessing.get_context("fork").Process(target=die_while_writing)
    child.start()
    child.join(60)
    blobs.objects.drop_unfinished(time.time() - 600)
    assert len(names(blobs, layout.TEMPORARY)) == 1
    blobs.objects.drop_unfinished(time.time() + 1)
    assert not names(blobs, layout.TEMPORARY)
    assert blobs.get(digest) == b"layer"


def test_a_folder_needs_no_library_for_redis_sql_or_s3(tmp_path):
    script = (
        "import sys; from envhost_store.blobs import open_blobs, snapshots; open_blobs(sys.argv[1]).put(b'');"
        "print({'redis', 'sqlalchemy', 'sqlite3', 'boto3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


@pytest.mark.parametrize("url", ["gs://bucket", "s3://", "s3://key:hush@bucket/a", "s3://bucket/a?secret=hush"])
def test_a_wrong_url_is_refused_without_being_shown(url):
    with pytest.raises(BlobError, match=r"ENVHOST_BLOBS_URL must be .*s3://BUCKET/PREFIX") as refusal:
        open_blobs(url)
    assert "hush" not in str(refusal.value)


@pytest.mark.slow
def test_prefixes_are_apart_however_they_are_written(s3):
    digest = open_blobs(url := s3.new_url()).put(b"layer")
    assert open_blobs(f"{url}/").get(digest) == b"layer"
    with pytest.raises(BlobMissing):
        open_blobs(url[:-1]).get(digest)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "told"),
    [
        ("AWS_SECRET_ACCESS_KEY", "hush", r"SignatureDoesNotMatch\); check AWS_ACCESS_KEY_ID"),
        ("AWS_ACCESS_KEY_ID", "hush", r"InvalidAccessKeyId\); check AWS_ACCESS_KEY_ID"),
        ("AWS_ENDPOINT_URL_S3", "http://user:hush@127.0.0.1:{closed}", "see that it is up"),
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:{silent}", "ReadTimeoutError"),
        ("AWS_ENDPOINT_URL_S3", "hush", "check AWS_ENDPOINT_URL"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_not_taken_for_an_empty_one(s3, monkeypatch, variable, value, told):
    from envhost_store.blobs import bucket

    quick = bucket.Config(read_timeout=0.2 if "silent" in value else 20, retries={"total_max_attempts": 1})
    monkeypatch.setattr(bucket, "_CONFIG", bucket._CONFIG.merge(quick))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(variable, value.format(closed=free_port(), silent=silent.getsockname()[1]))
        blobs = open_blobs(s3.new_url())
        for use in (lambda: blobs.put(b"layer"), lambda: blobs.get(A), blobs.pinned):
            with pytest.raises(BlobError, match=told) as failure:
                use()
            assert "hush" not in str(failure.value)
            assert not isinstance(failure.value, BlobMissing)


@pytest.mark.slow
def test_a_bucket_that_does_not_exist_is_named(s3):
    with pytest.raises(BlobError, match=r"s3://absent/a \(NoSuchBucket\); make the bucket"):
        open_blobs("s3://absent/a").get(A)
