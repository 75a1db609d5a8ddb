import sys

import pytest

from envhost import Client
from tests.adapters.served import Mortal


@pytest.fixture(scope="module")
def client(full_service):
    with Client(full_service.url) as connected:
        yield connected


@pytest.fixture(scope="package")
def mortal(tmp_path_factory):
    with Mortal(tmp_path_factory.mktemp("mortal")) as running:
        yield running


@pytest.fixture(autouse=True)
def quick_and_offline(monkeypatch):
    """A crash is repeated without the pauses, and Hugging Face's libraries do not report their use."""
    monkeypatch.setattr("envhost_agents.crashes.PAUSES_S", (0, 0))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if constants := sys.modules.get("huggingface_hub.constants"):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
