from importlib.util import find_spec

import pytest

from envhost.discovery import load_environment
from harness.tools import missing


@pytest.fixture(scope="package")
def env():
    """Nothing here imports the library before this has run, so the tests can be collected without the extra."""
    return load_environment("reasoning-gym") if find_spec("reasoning_gym") else missing("the reasoning-gym extra")
