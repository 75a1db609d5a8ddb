import pytest

from envhost.client import Client


@pytest.fixture
def client(service):
    with Client(service.url) as connected:
        yield connected
