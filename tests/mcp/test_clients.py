import json
import subprocess
from pathlib import Path

import pytest

from harness.calls import Native, ok
from harness.service import eventually
from harness.tools import openenv_script
from tests.mcp.test_wire import request

ACTIONS = ["noop", "check_dependencies", "resize", "stop", "delete"]


def assert_one_finished_episode_and_no_session(service, results):
    ((session_id, episode_id),) = {(result["session_id"], result["episode_id"]) for result in results}
    episode = ok(service.http.get(f"/v1/episodes/{episode_id}"))
    assert (episode["status"], episode["task"], episode["seed"]) == ("finished", "easy", 3)
    assert [step["reward"] for step in episode["steps"][1:]] == [result["reward"] for result in results]
    eventually(lambda: Native.of(service.http, session_id).latest().status_code == 404)


async def test_the_sdks_client_finishes_an_episode(full_service):
    from mcp import Client

    async with Client(f"{full_service.url}/envs/cloudarena/mcp") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [*ACTIONS, "observe", "new_episode"]
        first = await client.call_tool("new_episode", {"task": "easy", "seed": 3})
        assert first.content[0].text.startswith("The bill is $")
        assert (await client.call_tool("noop", {"action_type": "DELETE"})).is_error
        results = [(await client.call_tool("check_dependencies")).structured_content]
        while not results[-1]["done"]:
            results.append((await client.call_tool("noop", {})).structured_content)
        assert (await client.call_tool("noop", {})).is_error
    assert_one_finished_episode_and_no_session(full_service, results)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.3.0", "0.10.0"])
def test_openenvs_client_finishes_an_episode(full_service, version):
    script = Path(__file__).with_name("openenv_player.py")
    command = openenv_script(script, f"{full_service.url}/envs/cloudarena", version=version)
    played = subprocess.run(command, capture_output=True, text=True)
    assert played.returncode == 0, played.stderr
    seen = json.loads(played.stdout.splitlines()[-1])
    assert seen["tools"] == [*ACTIONS, "observe"]
    assert "colour" in seen["refusal"]
    assert_one_finished_episode_and_no_session(full_service, seen["results"])


@pytest.mark.parametrize(
    ("env", "name", "arguments"),
    [("configdebug", "act", {"fixed_config": "{}"}), ("aegis", "approve", {}), ("cloudarena", "noop", {})],
)
def test_no_released_environment_shows_a_hidden_reward(full_service, env, name, arguments):
    session = Native(full_service.http, env=env, seed=1)
    path = f"/envs/{env}/sessions/{session.id}/mcp?rewards=hidden"
    shown = ok(full_service.http.post(path, json=request("tools/call", name=name, arguments=arguments)))["result"]
    assert shown["structuredContent"]["step"] == 1 and "reward" not in json.dumps(shown)
