import pytest

from envhost import AsyncClient
from envhost_agents.evaluation import ModelSettings, Settings
from harness.service import MOODY, Service
from tests.evaluation.fake_model import FakeModel, right_answer

SUMS = "tests.checker.sums:Sums"
CASINO = "tests.evaluation.casino:Casino"
TAGGED = "tests.tools.toys:Tagged"


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("evaluation"), [SUMS, MOODY]) as running:
        yield running


@pytest.fixture(scope="package")
def judge():
    with FakeModel() as running:
        yield running


@pytest.fixture(scope="package")
def arcade(tmp_path_factory, judge):
    """The service of the slow tests, which a module selects by overriding `host`."""
    folder = tmp_path_factory.mktemp("arcade")
    (config := folder / "envhost.toml").write_text(f'[models.judge]\nurl = "{judge.url}"\nmodel = "j"\nretries = 0\n')
    envs = [SUMS, CASINO, "tests.evaluation.casino:Hasty", TAGGED, "tests.evaluation.casino:Shop", "aegis"]
    with Service(folder, envs, config=config) as running:
        yield running


@pytest.fixture
async def client(host):
    async with AsyncClient(host.url) as connected:
        yield connected


@pytest.fixture
def model():
    with FakeModel() as running:
        yield running


def asking(model, episodes=2, env="sums", **more):
    chosen = ModelSettings(name="fake", base_url=model.url, **more)
    return Settings(env=env, policy="llm", episodes=episodes, model=chosen)


def in_turn(*answers):
    """These answers, then right ones."""
    left = list(answers)
    return lambda request: left.pop(0) if left else right_answer(request)
