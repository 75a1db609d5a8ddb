"""The dashboard in the `keys` and `public` modes."""

import httpx
import pytest

from harness.calls import Native, ok, refused
from harness.service import COUNTER, Service
from tests.dashboard.browsing import expect

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("access"), [COUNTER], access="keys") as running:
        running.admin_key = running.command("keys", "create", "ops", "--admin", check=True).stdout.strip()
        running.http.headers["Authorization"] = f"Bearer {running.admin_key}"
        yield running


def client_with(service, key):
    return httpx.Client(base_url=service.url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=90)


def test_an_agent_signs_in_and_sees_only_its_own_episodes_until_an_admin_revokes_it(service, visit):
    admin = visit(service.url)
    admin.page.goto("/ui/keys")
    expect(admin["#page"]).to_be_hidden()
    admin.sign_in("eh_wrong")
    admin.sees("This key is unknown", "#sign-in-problem")
    admin.expects_errors("401")
    admin.sign_in(service.admin_key)
    admin.ready().fill_in("#create", {"name": "trainer", "most_sessions": 4})
    admin.press("Create key")
    key = admin["#secret code"].inner_text()

    theirs = Native(service.http, "counter").first["episode_id"]
    agent = visit(service.url)
    agent.page.goto("/ui/playground")
    agent.sign_in(key)
    agent.ready()
    own = agent.play("counter")
    expect(agent.open("/ui/episodes")["#episodes tbody td:first-child"]).to_have_text([own[-10:]])
    expect(agent.open("/")["#latest tbody td:first-child"]).to_have_text([own[-10:]])
    expect(agent.open("/ui/runs")["#new, #nav-keys"].filter(visible=True)).to_have_count(0)
    agent.open(f"/ui/episodes/{theirs}").sees("Not found")
    agent.expects_errors("404")

    row = admin["#keys tr"].filter(has_text="trainer")
    expect(row).to_contain_text("1 of 4")
    row.get_by_role("button", name="Revoke").click()
    admin.press("Revoke it")
    expect(row).to_have_count(0)
    agent.page.goto("/ui/episodes")
    expect(agent["#sign-in"]).to_be_visible()
    agent.expects_errors("401")


def test_only_an_admin_ends_anothers_session_or_steers_runs(service):
    owner, stranger = (
        client_with(service, ok(service.http.post("/v1/keys", json={"name": name}), 201)["key"]) for name in "ab"
    )
    with owner, stranger:
        session = Native(owner, "counter")
        path = f"/v1/episodes/{session.first['episode_id']}/session"
        refused(stranger.delete(path), 404, "not_found")
        ok(session.step())
        assert service.http.delete(path).status_code == 204
        refused(session.step(), 404, "not_found")
        for method, route in (("GET", ""), ("POST", ""), ("POST", "/any/stop"), ("POST", "/any/resume")):
            refused(owner.request(method, f"/v1/run-jobs{route}"), 403, "forbidden")
        assert owner.get("/metrics").status_code == 200


def test_a_link_lets_another_visitor_read_and_fork_but_only_the_player_end_the_session(service, visit):
    url, _ = service.second_gateway(access="public")
    player = visit(url)
    episode = player.play("counter", goal=9)
    player.step(inc=2)
    session_id = player.page.evaluate("sessionStorage.getItem('envhost.session.counter')")

    reader, requests = visit(url), []
    reader.page.on("requestfinished", lambda request: requests.append(request))
    reader.open(f"/ui/episodes/{episode}").sees("live", "#title")
    expect(reader["#end"]).to_be_hidden()
    texts = [each.response().text() for each in list(requests) if "/v1/" in each.url]
    assert any(episode in text for text in texts)
    assert not any(session_id in text for text in [*texts, reader.page.content()])
    reader.press("Fork from step 1")
    expect(reader["#history li"]).to_have_count(2)
    reader.step(inc=3)
    expect(reader.open(f"/ui/episodes/{episode}")["#end"]).to_be_hidden()

    player.step(inc=1)
    player["#episode-link"].click()
    player.press("End session")
    player.press("End it")
    player.sees("abandoned", "#title")
    assert player.errors == reader.errors == []


def test_a_visitor_gets_the_playground_and_nothing_of_anyone_elses(service, visit):
    url, _ = service.second_gateway(access="public")
    keyed = Native(service.http, "counter").first["episode_id"]
    visitor = visit(url).open("/")
    expect(visitor[".rail nav a"]).to_have_text(["Environments", "Playground", "API reference"])
    visitor.play("counter", goal=2)
    visitor.step(inc=2)
    visitor["#episode-link"].click()
    visitor.sees("finished", "#title")
    assert visitor.ready().errors == []
    for page in ("episodes", "jobs", "runs", "keys"):
        visitor.open(f"/ui/{page}").sees("This page is not open to you")
    visitor.expects_errors("403")
    visitor.open(f"/ui/episodes/{keyed}").sees("Not found")
    visitor.expects_errors("404")
    for path in ("/v1/overview", "/metrics", "/v1/run-jobs"):
        refused(service.http.get(url + path), 403, "forbidden")
