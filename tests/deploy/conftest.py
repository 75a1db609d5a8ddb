"""One Compose project, which `test_compose.py` uses as it comes, and `test_compose_added.py` then adds to."""

import pytest

from envhost import Client
from tests.deploy.compose import Compose


@pytest.fixture(scope="package")
def compose():
    with Compose() as project:
        project.up()
        project.health_after_up = project.http.get("/health").status_code
        yield project


@pytest.fixture
def client(compose):
    with Client(compose.url, deadline=120) as opened:
        yield opened
