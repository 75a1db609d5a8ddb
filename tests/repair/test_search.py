"""Searching a run of the example in `examples/repair`."""

import pytest

from envhost import Client, ToolResult
from harness.service import Service
from harness.tools import ROOT
from tests.archive.playing import archived
from tests.repair.test_repair import pytest_for_sandboxes, repairers  # noqa: F401


@pytest.mark.slow
@pytest.mark.usefixtures("pytest_for_sandboxes")
def test_a_search_finds_the_episodes_that_planted_a_file(tmp_path):
    agents = {name: repairers.one_command(command) for name, command in repairers.CHEATS.items()}
    with Service(tmp_path, [str(ROOT / "examples" / "repair")]) as service, Client(service.url) as client:
        played = []
        for name, agent in (agents | {"honest": repairers.oracle}).items():
            session = client.create("repair", seed=1, labels={"run": "audit", "agent": name})
            while not session.result.done:
                session.step(agent(ToolResult.model_validate(session.result.observation)).model_dump(mode="json"))
            played.append(session.result.episode_id)

        def found(text):
            return {each.labels["agent"] for each in client.episodes(labels={"run": "audit"}, q=text)}

        archived(service, *played)
        assert found("conftest.py") == {"conftest", "conftest_in_package"}
        assert found("reward.txt") == {"reward_file"}
