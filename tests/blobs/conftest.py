import pytest

from envhost_store.blobs import open_blobs
from tests.blobs.deployment import Deployment
from tests.journal.servers import Servers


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


@pytest.fixture(scope="package")
def redis_server(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("redis"), clustered=False) as running:
        yield running.nodes[0]


@pytest.fixture
async def deploy(redis_server, tmp_path):
    """Makes deployments, each with its own Redis database and archive, and by default on one folder of blobs."""
    redis_server.ask("FLUSHALL")
    made = []

    def make(place=None, journal=None, database=None):
        journal = journal or f"{redis_server.url}/{len(made)}"
        database = database or f"sqlite:///{tmp_path}/{len(made)}.sqlite"
        made.append(Deployment(place or str(tmp_path / "blobs"), journal, database))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
def one(deploy):
    return deploy()
