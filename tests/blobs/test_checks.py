"""What the start of a service and `envhost doctor` say of the blob store."""

import os
import shutil
import subprocess
import sys

import pytest

from envhost_cli.configuration import ConfigFile
from envhost_cli.local.checkup import check_local
from envhost_cli.local.environments import environments
from envhost_cli.local.inventory import take_inventory
from envhost_store.blobs import open_blobs
from envhost_store.health.findings import Level
from envhost_store.settings import StoreSettings
from harness.service import COUNTER


def finding(data_dir, url=None):
    [found] = [
        each
        for each in check_local(StoreSettings(data_dir=data_dir, blobs_url=url))
        if "blob store" in str(each) or "BLOBS_URL" in str(each)
    ]
    return found.level, str(found)


def test_a_store_that_has_vanished_is_reported_until_it_is_back(tmp_path):
    take_inventory(tmp_path)
    assert finding(tmp_path) == (Level.OK, f"The blob store, {tmp_path}/blobs, is empty.")
    assert not (tmp_path / "blobs").exists()
    open_blobs(str(tmp_path / "blobs")).put(b"layer")
    take_inventory(tmp_path)
    assert finding(tmp_path) == (Level.OK, f"The blob store, {tmp_path}/blobs, can be read.")
    shutil.move(tmp_path / "blobs", tmp_path / "moved")
    take_inventory(tmp_path)
    level, told = finding(tmp_path)
    assert (level, "is gone" in told, "from a backup" in told) == (Level.WARNING, True, True)
    assert finding(tmp_path, str(tmp_path / "moved"))[0] is Level.OK
    (tmp_path / "blobs").mkdir()
    assert finding(tmp_path)[0] is Level.OK


def test_a_folder_that_cannot_be_used_is_a_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    level, told = finding(tmp_path, str(tmp_path / "file"))
    assert (level, "Not a directory" in told, "Others go on" in told) == (Level.WARNING, True, True)
    (tmp_path / "blobs").mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("/blobs"))  # Root may write anywhere.
    level, told = finding(tmp_path)
    assert (level, "cannot be written by this user" in told) == (Level.WARNING, True)


def test_a_wrong_url_stops_the_start_of_envhost_and_of_a_worker(tmp_path):
    assert finding(tmp_path, "gs://bucket")[0] is Level.ERROR
    variables = os.environ | {"ENVHOST_BLOBS_URL": "gs://bucket", "ENVHOST_DATA_DIR": str(tmp_path)}
    worker = subprocess.run([sys.executable, "-m", "envhost_worker"], env=variables, capture_output=True, timeout=120)
    assert (worker.returncode, b"ENVHOST_BLOBS_URL must be" in worker.stderr) == (1, True)


def test_the_extra_is_named_if_boto3_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, "envhost_store.blobs.bucket", raising=False)
    level, told = finding(tmp_path, "s3://bucket")
    assert (level, "[s3] extra" in told) == (Level.ERROR, True)


@pytest.mark.slow
def test_a_bucket_is_asked(s3, tmp_path):
    assert finding(tmp_path, s3.new_url())[0] is Level.OK
    level, told = finding(tmp_path, "s3://absent")
    assert (level, "make the bucket" in told) == (Level.WARNING, True)


def test_environments_get_none_of_the_variables_that_lead_to_the_bucket(monkeypatch):
    ours = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_ROLE_ARN", "ENVHOST_BLOBS_URL"}
    for name in ours:
        monkeypatch.setenv(name, "s3://bucket")
    [served] = environments([COUNTER], True, ConfigFile())
    assert "PATH" in served.variables
    assert not ours & served.variables.keys()
