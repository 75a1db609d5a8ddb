import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from harness.sandbox import SandboxService
from harness.service import Service
from harness.tools import put_redis_on_path
from tests import schedule

# The threads of torch and NumPy spin while they wait for each other, which is very slow on cores that tests share.
os.environ["OMP_NUM_THREADS"] = "1"
# A replay chosen at random would add a run to the steps that some tests count. Tests of replays set their own share.
os.environ["ENVHOST_REPLAY_SHARE"] = "0"
# No plugin is installed, and each of the thousands of processes would search all installed packages for one.
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
# Each full collection walks through all that the tests have imported.
gc.set_threshold(20_000, 20, 100)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    put_redis_on_path()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    schedule.arrange(items)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service that many tests share, with the counter and the moody environment. Do not kill it."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    with SandboxService(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


@pytest.fixture
def sandbox_for_play(shared_sandbox, monkeypatch):
    """`play`, the checker and the commands that a test runs use one sandbox service, and start none."""
    monkeypatch.setenv("ENVHOST_SANDBOXES", shared_sandbox.target)


@pytest.fixture(scope="session")
def full_service(tmp_path_factory):
    """The same, with the installed environments too."""
    with Service.with_everything(tmp_path_factory.mktemp("full")) as running:
        yield running
