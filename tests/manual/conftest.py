import pytest

from envhost import Client, play
from envhost.discovery import load_environment
from harness.service import MOODY, Service
from tests.evaluation.fake_model import FakeModel


@pytest.fixture(scope="package")
def manual_service(tmp_path_factory):
    """What the examples call: two environments and a judge, and a good and a poor episode of the run `baseline`."""
    with FakeModel(lambda request: '{"reason": "fair", "score": 0.75}') as judge:
        folder, settings = tmp_path_factory.mktemp("manual"), {"judge_url": judge.url, "judge_model": "fake"}
        with Service(folder, ["aegis", "cloudarena", MOODY], **settings) as running, Client(running.url) as client:
            aegis = load_environment("aegis")
            good = play(aegis, aegis.oracle(), "triage", seed=0).actions
            for actions in (good, [{"action_type": "FLAG" if good[-1].action_type == "APPROVE" else "APPROVE"}]):
                with client.create("aegis", task="triage", seed=0, labels={"run": "baseline"}) as session:
                    assert [session.step(action) for action in actions][-1].done
            yield running


@pytest.fixture
def hosted(manual_service, tmp_path, monkeypatch):
    """The service, as a reader has it: found by default, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVHOST_URL", manual_service.url)
    return manual_service
