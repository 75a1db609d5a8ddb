import contextlib

import pytest

from harness.service import COUNTER, Service
from tests.foreign.servers import Dice, hosted

CONFIG = """
[envs.configured]
instructions = "Add up to ten."
options = { start = 5 }
max_steps = 2
score = [0, 10]
ignore = ["clock"]
"""


@pytest.fixture(scope="package")
def dice():
    server = Dice()
    yield server
    server.stop()


@pytest.fixture(scope="package")
def service(tmp_path_factory, dice):
    folder = tmp_path_factory.mktemp("foreign")
    (config := folder / "envhost.toml").write_text(CONFIG)
    with Service(folder, [COUNTER], foreign_lease_s=4, log_level="debug", config=config) as running:
        dice.wait()
        yield running


@pytest.fixture
def host(service, dice):
    with contextlib.ExitStack() as stack:
        yield lambda path, **more: stack.enter_context(hosted(service.http, url=f"{dice.url}/{path}", **more))


@pytest.fixture(scope="package")
def other(service):
    return service.second_gateway()[0]
