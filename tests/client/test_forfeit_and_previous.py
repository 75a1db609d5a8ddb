"""`abandonment_reward` and `text_since`, from an environment through the gateway to the client and to MCP."""

import json

import pytest

from envhost import Client, EnvhostError
from envhost.description import Description
from harness.calls import ok, refused
from harness.service import MOODY, Service
from tests.mcp.test_wire import request

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("debts"), ["tests.client.debts:Debts", MOODY]) as running:
        yield running


def played(client, env="debts"):
    session = client.create(env)
    return [session.result.observation, *(session.step({"add": add}).observation for add in (2, 3))]


def test_a_forfeit_prices_the_present_state_and_changes_nothing(client, service):
    session = client.create("debts", options={"goal": 10, "padding": "x" * 2000})
    assert session.forfeit() == -10
    session.step({"add": 4})
    with pytest.raises(EnvhostError, match="as asked"):
        session.step({"do": "raise"})
    others = [*session.fork(0), client.resume(session.id), client.create("moody")]
    with client.batch() as batch:
        prices = [batch.forfeit(each) for each in (session, *others)]
    assert [each.result() for each in prices] == [-6, -10, -6, -1000]
    assert ok(service.http.get(f"/v1/sessions/{session.id}/forfeit")) == {"reward": -6}
    last = session.step({"add": 7})
    assert (last.step, last.done, session.forfeit(), others[1].forfeit()) == (2, True, 0, 0)
    refused(service.http.get("/v1/sessions/nobody/forfeit"), 404, "not_found")


@pytest.mark.parametrize("total", [7, 8])
def test_a_price_that_is_no_number_gives_way_to_the_default_with_a_warning(client, total, caplog):
    session = client.create("debts")
    session.step({"add": total})
    assert session.forfeit() == -1000
    assert "which is not a finite number" in caplog.text


def test_a_session_is_closed_as_a_forfeit_with_its_cause(client, service):
    by_client, by_route, plain, over = sessions = [client.create("debts", options={"goal": 10}) for _ in range(4)]
    client.resume(by_client.id).close(forfeit="it said\n\ud800" + "x" * 600)
    for cause in ("", "x" * 501, "a\0"):
        refused(service.http.delete(f"/v1/sessions/{by_route.id}", params={"forfeit": cause}), 422, "invalid")
    assert service.http.delete(f"/v1/sessions/{by_route.id}", params={"forfeit": "no action"}).status_code == 204
    plain.close()
    over.step({"add": 10})
    service.http.delete(f"/v1/sessions/{over.id}", params={"forfeit": "too late"})
    assert [(each.status, each.reason) for each in (client.episode(each.result.episode_id) for each in sessions)] == [
        ("abandoned", "forfeited: it said  " + "x" * 491),
        ("abandoned", "forfeited: no action"),
        ("abandoned", "the session was closed"),
        ("finished", None),
    ]


def test_a_text_leaves_out_what_the_previous_observation_said(client):
    shown = played(client)
    whole = client.render("debts", shown)
    assert client.render("debts", shown, previous=[None, *shown[:-1]]) == [whole[0], "+2", "+3"]
    many = client.render("debts", shown * 400, previous=[None, shown[0], shown[0]] * 400)
    assert many == [whole[0], "+2", "+5"] * 400
    assert client.render("moody", shown, previous=[None, *shown[:-1]]) == whole


def test_a_gateway_that_lists_neither_method_is_sent_nothing_that_it_would_refuse(proxy, client, monkeypatch):
    """A released gateway drops the fields of a description that it does not know."""

    def as_released(listed, read=Description.model_validate):
        return read({name: value for name, value in listed.items() if not name.startswith("has_")})

    monkeypatch.setattr(Description, "model_validate", as_released)
    shown, session = played(client), client.create("debts", options={"goal": 10})
    assert client.render("debts", shown, previous=[None, *shown[:-1]]) == client.render("debts", shown)
    assert session.forfeit() == -1000
    session.close(forfeit="it gave up")
    assert "close" in str(proxy.messages) and "forfeit" not in str(proxy.messages)


def test_previous_observations_that_do_not_fit_are_refused_by_name(service):
    with Client(service.url) as client:
        shown = played(client)
        for form, previous in [("text", [None]), ("view", shown), ("text", [{"total": "many"}] * 3), ("text", [1] * 3)]:
            with pytest.raises(EnvhostError, match="previous"):
                client.render("debts", shown, form, previous=previous)
            body = {"observations": shown, "form": form, "previous": previous}
            assert "previous" in service.http.post("/v1/envs/debts/render", json=body).json()["error"]["message"]


@pytest.mark.parametrize("query", ["observations=new", "observations=new&rewards=hidden", "observations=whole"])
def test_an_mcp_url_may_ask_for_only_what_is_new(client, service, query):
    path = f"/envs/debts/sessions/{client.create('debts').id}/mcp?{query}"
    calls = [("act", {"add": 2}), ("act", {"add": 3}), ("observe", {})]
    first, second, looked = (
        ok(service.http.post(path, json=request("tools/call", name=name, arguments=arguments)))["result"]
        for name, arguments in calls
    )
    assert [json.loads(each["content"][0]["text"])["total"] for each in (first, looked)] == [2, 5]
    shown = second["content"][0]["text"], second["structuredContent"]["observation"]
    whole = looked["content"][0]["text"], looked["structuredContent"]["observation"]
    assert shown == (("+3", "+3") if "new" in query else whole)
    refused(service.http.post("/envs/debts/mcp?observations=few", json=request("ping")), 422, "invalid")
