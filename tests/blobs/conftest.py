import pytest

from envhost_store.blobs import open_blobs


@pytest.fixture(scope="package")
def s3_server(tmp_path_factory):
    from harness.s3 import S3Server

    with S3Server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server, which this process and its children now use."""
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, tmp_path):
    """Of an empty blob store."""
    return str(tmp_path / "blobs") if request.param == "folder" else request.getfixturevalue("s3").new_url()


@pytest.fixture
def blobs(place):
    return open_blobs(place)
