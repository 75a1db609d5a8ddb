import sys

import pytest

from envhost.discovery import load_environment
from harness.service import Service


@pytest.fixture(scope="package")
def toys(tmp_path_factory):
    envs = [f"tests.tools.toys:{name}" for name in ("Till", "Tagged", "Untagged")]
    with Service(tmp_path_factory.mktemp("toys"), envs) as running:
        yield running


@pytest.fixture
def load(monkeypatch):
    """Loads a subclass of `base` with those attributes, as a replica would."""

    def loaded(base, **body):
        class Made(base):
            name = "made"

        for name, value in body.items():
            setattr(Made, name, value)
        monkeypatch.setattr(sys, "path", [*sys.path])
        monkeypatch.setitem(sys.modules, "made", type("made", (), {"Made": Made}))
        return load_environment("made:Made")

    return loaded
