import json

import pytest

from envhost.calls import retrying
from harness.service import Service
from tests.evaluation.fake_model import FakeModel
from tests.replies.marks import MARKS
from tests.replies.samples import answer_with

RUNNERS = 4


def sample_named_in(request):
    """The judge is sent a transcript whose action names a sample, and `ctx.llm` just the name."""
    said = request["messages"][-1]["content"]
    return json.loads(said)["steps"][1]["action"]["reason"].partition(":")[0] if said.startswith("{") else said


@pytest.fixture(scope="package")
def hosts_model():
    """The service's judge, and its model for `ctx.llm`."""
    with FakeModel(lambda request: answer_with(sample_named_in(request), request)) as server:
        yield server


@pytest.fixture(scope="package")
def host(tmp_path_factory, hosts_model):
    folder = tmp_path_factory.mktemp("replies")
    (config := folder / "envhost.toml").write_text(f'[models.helper]\nurl = "{hosts_model.url}"\nmodel = "m"\n')
    judging = {"judge_url": hosts_model.url, "judge_model": "wise", "grade_runners": RUNNERS}
    with Service(folder, [MARKS], config=config, **judging) as service:
        yield service


@pytest.fixture
def model(monkeypatch):
    """A model for this process, which does not pause between tries."""
    monkeypatch.setattr(retrying, "_LONGEST_PAUSE_S", 0)
    monkeypatch.setattr(retrying, "_PATIENT_PAUSES_S", (0, 0))
    with FakeModel() as server:
        yield server
