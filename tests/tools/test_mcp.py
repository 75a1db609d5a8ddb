"""Tools over MCP, and a URL that withholds rewards."""

import json
import re

import pytest

from harness.calls import Native, ok, refused, socket
from tests.mcp.test_wire import request

pytestmark = pytest.mark.slow
PAYMENT = re.compile(r"reward|score|success|0\.125|0\.875")


async def test_the_sdks_client_gets_the_same_tools_and_reads_its_mistakes(toys):
    from mcp import Client

    [listed] = [env["tools"] for env in ok(toys.http.get("/v1/envs"))["envs"] if env["name"] == "till"]
    async with Client(f"{toys.url}/envs/till/mcp") as client:
        offered = (await client.list_tools()).tools[: len(listed)]
        functions = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in offered]
        assert functions == [tool["function"] for tool in listed]
        for name, arguments, expected in [("put", {}, "item: Field required"), ("fly", {}, "there is no tool 'fly'")]:
            mistake = await client.call_tool(name, arguments)
            assert mistake.is_error and expected in mistake.content[0].text
        assert not (await client.call_tool("observe")).is_error
        await client.call_tool("put", {"item": "tea"})
        paid = await client.call_tool("pay", {"words": "Bye."})
    assert json.loads(paid.content[1].text) == {"step": 4, "reward": 0.875, "done": True, "score": 0.875}


@pytest.mark.parametrize("query", ["", "?rewards=shown", "?rewards=hidden"])
async def test_a_bound_url_shows_rewards_unless_it_hides_them(toys, query):
    from mcp import Client

    session = Native(toys.http, env="tagged")
    async with Client(f"{toys.url}/envs/tagged/sessions/{session.id}/mcp{query}") as client:
        calls = [("add", {"amount": 7}), ("observe", {}), ("stop", {}), ("observe", {})]
        results = [await client.call_tool(*each) for each in calls]
    assert [bool(PAYMENT.search(each.model_dump_json())) for each in results] == ["hidden" not in query] * 4
    last = results[-1]
    assert (json.loads(last.content[0].text)["total"], last.structured_content["observation"]["total"]) == (7, 7)
    assert (last.structured_content["done"], ok(session.latest())["score"]) == (True, 0.875)


def test_rewards_stay_hidden_in_openenvs_dialect_and_on_the_socket(toys):
    session = Native(toys.http, env="tagged")
    path = f"/envs/tagged/sessions/{session.id}/mcp?rewards=hidden"
    posted = ok(
        toys.http.post(path, json=request("tools/call", name="add", arguments={"amount": 7}, session_id=session.id))
    )
    with socket(toys, path) as opened:
        asked = opened.ask(request("tools/call", name="stop"))
    assert [each["result"]["data"]["step"] for each in (posted, asked)] == [1, 2]
    assert not PAYMENT.search(json.dumps([posted, asked]))


def test_a_url_that_hides_rewards_begins_no_session(toys):
    session = Native(toys.http, env="tagged")
    path = f"/envs/tagged/sessions/{session.id}/mcp?rewards=hidden"
    assert "result" in ok(toys.http.post(path, json=request("initialize")))
    session.close()
    assert ok(toys.http.post(path, json=request("initialize")))["error"]["data"]["code"] == "not_found"
    refused(session.latest(), 404, "not_found")


def test_a_url_that_would_not_hide_rewards_as_it_asks_is_refused(toys):
    from websockets import InvalidStatus

    for query in ("rewards=no", "reward=hidden", "hide_Rewards=1"):
        refused(toys.http.post(f"/envs/tagged/mcp?{query}", json=request("ping")), 422, "invalid")
    for path in ("/envs/tagged/mcp?rewards=", "/envs/tagged/sessions/any/ws?rewards=hidden"):
        with pytest.raises(InvalidStatus, match="422"), socket(toys, path):
            pass
