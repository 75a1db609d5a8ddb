"""The environments' pages, the keys' page, and the words in which pages show errors."""

import json
import re

import pytest

from harness.calls import Native, new_id, ok, refused
from harness.service import COUNTER, Service, eventually
from tests.dashboard.awkward import AWKWARD, TEXT
from tests.dashboard.browsing import expect
from tests.dashboard.examples import CLIENTS, example, run
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted
from tests.support.keys import bearer, client_with_new_key, with_admin

pytestmark = pytest.mark.slow

API_WORDING = re.compile(r"\b(GET|POST|PUT|DELETE)\b|/v1|openapi|bearer|route|pattern|Input should|[a-z]_[a-z]|`")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with with_admin(Service(tmp_path_factory.mktemp("connect"), [AWKWARD, COUNTER], access="keys")) as it:
        it.public = it.second_gateway(access="public")[0]
        yield it


@pytest.fixture
def signed_in(service, visit):
    def make(key=service.admin_key, path="/ui/keys", url=service.url, **options):
        visitor = visit(url, **options)
        visitor.page.goto(path)
        visitor.sign_in(key)
        return visitor.ready()

    return make


def played_by(service, owner):
    """The owner's one episode that has a step."""
    listed = ok(service.http.get("/v1/episodes", params={"owner": owner}))["episodes"]
    episodes = [ok(service.http.get(f"/v1/episodes/{each['episode_id']}")) for each in listed]
    [played] = [each for each in episodes if len(each["steps"]) > 1]
    return played


def test_a_visitor_reads_what_an_environment_is_and_goes_on_to_play_it(service, visit, tmp_path):
    visitor = visit(service.public).open("/ui/envs")
    expect(visitor["#envs h2 a"]).to_have_text(["awkward", "counter"])
    visitor.page.get_by_role("link", name="awkward", exact=True).click()
    for place in ("#description", "#instructions", "#tasks"):
        visitor.sees(TEXT, place)
    expect(visitor["main b"]).to_have_count(0)
    visitor.sees("huge is left out. It does not fit.", "#tasks")
    visitor.sees("whole number from 3; required", "#options")
    visitor.sees("replay", "#graders")
    expect(visitor["#versions td"]).to_have_text(["2", "New episodes", "1"])
    visitor["#tools summary"].click()
    visitor.sees("optional whole number; by default 3", "#tools")
    expect(visitor["#links a"]).to_have_text(["Connect", "Play"])
    paths = ("", "/envs/awkward", "/envs/awkward/mcp")
    expect(visitor["#addresses code"]).to_have_text([service.public + path for path in paths])
    assert not any("ENVHOST_API_KEY" in example(visitor, client) for client in CLIENTS)
    assert json.loads(run("curl", example(visitor, "curl"), tmp_path).splitlines()[1])["reward"] == 0.75

    visitor["#tasks"].get_by_role("link", name="test 2").click()
    expect(visitor["[name=task]"]).to_have_value(TEXT)
    expect(visitor["[name=split]"]).to_have_value("test")


def test_every_example_runs_as_it_stands_and_names_stay_text(service, signed_in, tmp_path):
    visitor = signed_in(path="/ui/envs/awkward")
    visitor["#example-choices"].get_by_label("Task").select_option(index=1)
    visitor.sees("Replace <remark> with your own.", "#example")
    for client in CLIENTS:
        with client_with_new_key(service) as http:
            text = example(visitor, client)
            assert service.admin_key not in text
            assert "0.75" in run(client, text, tmp_path, http.key)
            episode = played_by(service, http.owner)
            assert (episode["task"], episode["split"], episode["options"]) == (TEXT, "test", {"level": 3})
            assert episode["steps"][1]["action"] == {
                "mark": TEXT,
                "count": 6,
                "share": 0.25,
                "places": [{"at": [1, False], "note": None}],
                "colour": "#fff",
                "remark": "<remark>",
            }
            eventually(lambda http=http: ok(http.get("/v1/sessions"))["sessions"] == [])
    assert not (tmp_path / "struck").exists()


def test_anothers_server_shows_its_warnings(service, signed_in):
    puppet = Puppet()
    try:
        with hosted(service.http, url=puppet.url) as name:
            visitor = signed_in(path=f"/ui/envs/{name}")
            visitor.sees("begins in the same way for different seeds", "#warnings")
            visitor.sees("It lists no tasks.", "#tasks")
            assert f'client.create("{name}")' in example(visitor, "Python")
        visitor.sees("It is no longer listed.", "#warnings")
    finally:
        puppet.stop()


def test_a_new_key_is_copied_without_the_clipboard_api_and_its_example_runs(service, signed_in, tmp_path):
    """The gateway is the browser's proxy, so that the page has a host name that is not a loopback one."""
    admin = signed_in(url="http://envhost.test", proxy={"server": service.url})
    assert admin.page.evaluate("navigator.clipboard") is None
    admin.fill_in("#create", {"name": "  copied "})
    admin.press("Create key")
    admin.press("Copy the key")
    admin.sees("Copied", "#secret")
    admin["[name=title]"].press("Control+V")
    key = admin["[name=title]"].input_value()
    me = ok(service.http.get("/v1/me", headers=bearer(key)))
    assert me["name"] == "copied"

    run("curl", admin["#secret pre"].text_content().replace(admin.url, service.url), tmp_path)
    assert played_by(service, me["owner"])["env"] == "counter"


def test_the_form_refuses_a_blank_or_taken_name_which_the_api_accepts(service, signed_in):
    admin, before = signed_in(), ok(service.http.get("/v1/keys/names"))
    for name, problem in [("", "Give the key"), (" Boss ", "already named “boss”"), (" \u200b ", "Give the key")]:
        admin.fill_in("#create", {"name": name})
        admin.press("Create key")
        admin.sees(problem, "#create-problem")
    assert ok(service.http.get("/v1/keys/names")) == before

    for name in ("twin", "twin", " "):
        service.http.delete(f"/v1/keys/{ok(service.http.post('/v1/keys', json={'name': name}), 201)['key_id']}")
    admin.fill_in("#create", {"name": "twin"})
    admin.press("Create key")
    admin.sees("Copy the key for “twin” now.", "#secret")
    newest = ok(service.http.get("/v1/keys?revoked=true&limit=2"))["keys"]
    assert [key["name"] for key in newest] == ["twin", " "]
    expect(admin["#keys tr"].filter(has_text="twin")).to_have_count(1)
    admin["#revoked"].check()
    expect(admin["#keys tr"].filter(has_text="twin")).to_have_count(3)


def test_revoking_ones_own_key_or_the_last_admins_is_warned_of(service, signed_in):
    def ask_to_revoke(visitor, name):
        visitor["#keys tr"].filter(has_text=name).get_by_role("button", name="Revoke").click()
        expect(visitor["#confirm"]).to_be_visible()
        question = visitor["#confirm-question"].inner_text()
        return "You are signed in with it" in question, "It is the last admin key" in question

    with client_with_new_key(service, admin=True) as http:
        second = signed_in(http.key)
        assert ask_to_revoke(second, "boss") == (False, False)
        second.press("Cancel")
        assert ask_to_revoke(second, http.name) == (True, False)
        second.press("Revoke it")
        second.sees("You revoked the key that you had signed in with.", "#sign-in-problem")
        second.errors[:] = [each for each in second.errors if "401" not in each]  # A refresh may have been under way.
    assert ask_to_revoke(signed_in(), "boss") == (True, True)


def test_owners_are_shown_by_their_names(service, signed_in):
    def names(visitor, *owners):
        look_up = """async (ids) => {
            const { loadOwners, ownerName } = await import("/ui/static/owners.js");
            await loadOwners(await (await import("/ui/static/api.js")).get("/v1/me"));
            return ids.map(ownerName);
        }"""
        return visitor.page.evaluate(look_up, list(owners))

    with client_with_new_key(service) as mine, client_with_new_key(service) as other:
        agent, admin = signed_in(mine.key, "/ui/envs"), signed_in()
        agent.sees(f"Agent: {mine.name}", "#who")
        assert names(agent, mine.owner, other.owner) == [mine.name, other.owner]
        refused(mine.get("/v1/keys/names"), 403, "forbidden")
        ok(service.http.post("/v1/keys", json={"name": other.name}), 201)
        assert names(admin, mine.owner, other.owner) == [mine.name, f"{other.name} ({other.owner})"]


def test_a_page_says_what_is_wrong_in_plain_words(service, signed_in, visit):
    def says(visitor, path, words):
        visitor.open(path).sees(words)
        assert not API_WORDING.search(visitor["main"].inner_text()), path

    with client_with_new_key(service) as http:
        agent, unknown = signed_in(http.key, "/ui/envs"), new_id()
        for path, words in {
            f"/ui/episodes/{unknown}": f"There is no episode '{unknown}'. It may have been deleted.",
            "/ui/envs/nothing": "This service has no environment 'nothing'.",
            "/ui/nothing/here": "The dashboard has no page at this address.",
            "/ui/keys": "This needs an admin's key.",
            "/ui/episodes?owner=local": "Only an admin may see what belongs to another key.",
            "/ui/episodes?min_score=high": "Min score: it should be a number.",
            "/ui/episodes?parent=x": "Parent: it is not in the right form.",
            "/ui/episodes?status=over": "Status: it should be 'live', 'finished', 'truncated', 'abandoned' or 'lost'.",
            "/ui/stats?seed=one": "Seed: it should be a whole number.",
        }.items():
            says(agent, path, words)
        assert "GET /v1/episodes lists them" in refused(http.get(f"/v1/episodes/{unknown}"), 404, "not_found")

        service.http.delete(f"/v1/keys/{http.owner}")
        agent.page.goto("/ui/envs")
        agent.sees("The key that you signed in with no longer works.", "#sign-in-problem")
        for status in ("401", "403", "404", "422"):
            agent.expects_errors(status)

    visitor = visit(service.public)
    says(visitor, "/ui/episodes", "A public demo shows only the episodes that you have a link to.")
    visitor.expects_errors("403")


def test_what_a_button_may_meet_is_in_plain_words_too(service, signed_in):
    """Such as a job that was deleted, or a session that expired, after the page had shown it."""
    session, unknown = Native(service.http, "counter"), new_id()
    refusals = {
        f"There is no job '{unknown}'.": ("GET", f"/v1/jobs/{unknown}", None),
        "No key has that id.": ("DELETE", "/v1/keys/abc", None),
        "This session was closed or has expired. Begin a new episode.": ("GET", "/v1/sessions/gone", None),
        "Owner: no key has the id 'abc'.": ("GET", "/v1/sessions?owner=abc", None),
        "This page has no filter 'colour'.": ("GET", "/v1/episodes?colour=red", None),
        "Inc: it should be a whole number.": ("POST", f"/v1/sessions/{session.id}/step", {"action": {"inc": "x"}}),
        "Level: it is needed.": ("POST", "/v1/sessions", {"env": "awkward"}),
        "Max sessions: it should be a whole number of at least 0.": (
            "POST",
            "/v1/keys",
            {"name": "a", "max_sessions": -1},
        ),
    }
    admin = signed_in()
    ask = """async ([method, path, body]) => (await import("/ui/static/api.js"))
        .call(method, path, body ?? undefined).catch((error) => error.message)"""
    assert [admin.page.evaluate(ask, list(request)) for request in refusals.values()] == list(refusals)
    admin.expects_errors("Failed to load resource")
