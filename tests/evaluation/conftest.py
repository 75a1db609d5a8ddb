import pytest

from envhost import AsyncClient
from harness.service import MOODY, Service
from tests.evaluation.fake_model import FakeModel

SUMS = "tests.checker.sums:Sums"


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("evaluation"), [SUMS, MOODY]) as running:
        yield running


@pytest.fixture
async def client(host):
    async with AsyncClient(host.url) as connected:
        yield connected


@pytest.fixture
def model():
    with FakeModel() as running:
        yield running
