import pytest

from envhost import Client
from envhost_agents.training import Settings
from harness.service import Service
from tests.training.tiny import save_tiny_model


@pytest.fixture(scope="package")
def lamps(tmp_path_factory):
    """A service that a test may kill, if it starts it again."""
    with Service(
        tmp_path_factory.mktemp("lamps"), ["tests.training.lamps:Lamps", "tests.training.lamps:Dark"]
    ) as running:
        yield running


@pytest.fixture
def client(lamps):
    with Client(lamps.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def settings(tiny):
    def make(trainer="reinforce", **fields):
        usual = {"env": "lamps", "model": tiny, "layers": 2, "rank": 4, "learning_rate": 0.02, "eval_episodes": 0}
        return Settings(
            trainer=trainer, **{**usual, "bfloat16": False, "updates": 3, "batch": 4, "max_tokens": 6, **fields}
        )

    return make
