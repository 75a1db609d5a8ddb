import pytest

from harness.service import COUNTER, Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("harbor"), [COUNTER]) as running:
        yield running
