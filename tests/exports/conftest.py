import pytest

from envhost import Client
from tests.exports.playing import Batch


@pytest.fixture
def batch(service):
    with Client(service.url) as client:
        yield Batch(service, client)
