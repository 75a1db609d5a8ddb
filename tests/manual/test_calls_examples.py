"""The guide to calling a model from an environment."""

import subprocess
import sys

import pytest

from harness.calls import Native, ok
from harness.service import Service
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import changed, runs

PAGE = "docs/guides/writing/model-calls.md"


@pytest.mark.slow
@runs(PAGE, "python", "# apology.py", name="module")
@runs(PAGE, "python", "from apology", name="test")
@runs(PAGE, "toml", name="config")
def test_an_environment_with_a_simulated_customer(module, test, config, tmp_path, monkeypatch):
    (tmp_path / "apology.py").write_text(module)
    subprocess.run([sys.executable, "-c", test], cwd=tmp_path, check=True)
    monkeypatch.setenv("CUSTOMER_API_KEY", "a-key-for-the-test")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with FakeModel(lambda request: "Accepted.") as model:
        (tmp_path / "envhost.toml").write_text(changed(config, ("http://127.0.0.1:8080/v1", model.url)))
        with Service(tmp_path, ["apology:Apology"], config=tmp_path / "envhost.toml") as service:
            assert ok(Native(service.http, "apology").step({"text": "I am sorry."}))["score"] == 1
    assert [each["authorization"] for each in model.requests] == ["Bearer a-key-for-the-test"]
