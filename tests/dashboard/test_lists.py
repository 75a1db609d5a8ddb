"""The lists of episodes and sessions, the statistics, and what the pages say when the gateway is frozen."""

import json
import re

import pytest

from harness.calls import new_id, ok
from harness.service import Service, http_client
from tests.archive.playing import archived
from tests.dashboard.browsing import expect
from tests.dashboard.parrot import MARKUP
from tests.support.groups import LOSE, SCRIPTED, WIN, play, play_known_run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory, database):
    with Service(tmp_path_factory.mktemp("lists"), [SCRIPTED], **database) as running:
        yield running


@pytest.fixture(scope="module")
def run(service):
    return play_known_run(service.http)


def follow(visitor, name):
    with visitor.page.expect_navigation():
        visitor["main"].get_by_role("link", name=name, exact=True).click()
    return visitor.ready()


def submit(visitor, button="Filter"):
    with visitor.page.expect_navigation():
        visitor.press(button)
    return visitor.ready()


def column(visitor, title):
    return visitor[f"td[data-title='{title}']"]


def test_the_statistics_page_shows_the_known_shares_and_exports_the_scenarios(service, run, visit):
    visitor = visit(service.url).open("/ui/stats")
    visitor.fill_in("#filters", {"label": run})
    submit(visitor)
    expect(visitor["#groups dt"]).to_have_text(["All failed", "Mixed", "All solved", "No spread in reward"])
    expect(visitor["#groups .figure"]).to_have_text(["37.5%", "25%", "37.5%", "50%"])
    visitor.sees("with 1 forfeit as failed", "#tiles")
    visitor.sees("with no penalty for a forfeit", "#tiles")
    visitor.sees("leave out 2 abandoned or lost", "#tiles")
    first_period = {name: shares[0] for name, shares in visitor.chart("#group-shares").items()}
    assert first_period == {"All failed": 3 / 7, "Mixed": 1 / 7, "All solved": 3 / 7, "No spread in reward": 4 / 7}
    assert visitor.chart("#rewards")["fine"] == [-1 / 16, 0]
    assert visitor.chart("#lengths")["Steps"] == [1.25, 1]
    assert visitor.chart("#failures")["Forfeited"] == [0, 0.2]
    expect(column(visitor, "Pass rate")).to_have_text(["0%"] * 3 + ["50%"] * 2 + ["100%"] * 4)
    with visitor.page.expect_download() as download:
        visitor.press("Export scenarios")
    rows = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert rows == ok(service.http.get("/v1/stats", params={"label": run, "by": "scenario", "options": True}))["rows"]
    follow(follow(visitor, "Tasks"), "Easiest first")
    expect(column(visitor, "Pass rate")).to_have_text(["72.7%", "25%"])
    follow(visitor, "10 episodes").sees("11 episodes", "#count")  # One is live.


def test_a_link_keeps_every_filter_and_shows_it(service, visit):
    labels = {"a": new_id(), "b": "x&y"}
    parent = play(service.http, WIN, labels=labels, split="test")
    live, ended, closed = parent.forks(step=0, count=3)
    ok(ended.step(LOSE))
    closed.close()
    parent.forks(step=0, labels={"b": "other"})
    play(service.http, labels=labels, split="test")
    link = f"label=a={labels['a']}&label=b=x%26y&status=live&status=finished&split=test&parent={parent.episode_id}"
    visitor = visit(service.url).open(f"/ui/episodes?{link}")
    tags = ["Split test", "Status live", "Status finished", f"Label a={labels['a']}", "Label b=x&y", "Forks of"]
    for _ in ("as linked", "after the form has been sent"):
        expect(visitor["#in-force a"]).to_contain_text(tags)
        assert sorted(column(visitor, "Status").all_inner_texts()) == ["finished", "live"]
        submit(visitor)
    follow(visitor, "Label b=x&y ✕").sees("3 episodes", "#count")
    live.close()


def test_a_score_filter_says_what_it_hides(service, run, visit):
    visitor = visit(service.url).open(f"/ui/episodes?label={run}&max_score=0.5")
    visitor.sees("8 episodes", "#count")
    visitor.sees("hides 4 episodes without a score", "#unscored")
    follow(visitor, "See them")
    assert sorted(column(visitor, "Status").all_inner_texts()) == ["abandoned", "abandoned", "forfeited", "live"]


def test_the_list_is_sorted_counted_and_paged_both_ways(service, visit):
    label = {"run": new_id()}
    played = [
        play(service.http, {"pay": (number * 7 % 110) / 20, "end": "lose"}, labels=label) for number in range(110)
    ]
    archived(service, *(each.episode_id for each in played))
    visitor = follow(visit(service.url).open(f"/ui/episodes?label=run={label['run']}"), "Highest score")
    for link, best in (("Next", 59), ("Next", 9), ("Previous", 59), ("Previous", 109)):
        follow(visitor, link).sees("110 episodes", "#count")
        expect(column(visitor, "Reward").first).to_have_text(f"+{best / 20}")
    expect(visitor["#pager a"]).to_have_text(["Next"])
    for part in (played[3].episode_id[:20], played[3].episode_id[-10:]):
        visitor.page.get_by_label("Episode id").fill(part)
        expect(column(submit(visitor, "Find"), "Episode")).to_have_text([played[3].episode_id[-10:]])


def test_a_search_shows_where_it_found_its_text(service, visit):
    label = {"run": new_id()}
    wanted = play(service.http, {}, {"say": f"so {MARKUP} it is"}, WIN, labels=label)
    play(service.http, {"say": "nothing"}, WIN, labels=label)
    visitor = visit(service.url).open(f"/ui/episodes?label=run={label['run']}")
    visitor.fill_in("#filters", {"contains": MARKUP.upper()})
    expect(submit(visitor)["#episodes mark"]).to_have_text([MARKUP])
    follow(visitor, "Step 2, action")
    expect(visitor.page).to_have_url(re.compile(rf"{wanted.episode_id}\?step=2$"))


def test_an_admin_sees_owners_by_name_and_closes_their_sessions(service, visit):
    admin, agent = (
        ok(service.http.post("/v1/keys", json={"name": name, "admin": name == "ops"}), 201) for name in ("ops", "sweep")
    )
    url, _ = service.second_gateway(access="keys")
    with http_client(url, headers={"Authorization": f"Bearer {agent['key']}"}) as http:
        one, *others = (play(http, {}, labels={"job": job}) for job in "aaab")
        visitor = visit(url)
        visitor.page.goto("/ui/episodes?label=job=b")
        visitor.sign_in(admin["key"])
        expect(column(visitor.ready(), "Owner")).to_have_text(["sweep"])
        follow(visitor, "Open sessions").fill_in("#filters", {"label": "job=a"})
        submit(visitor).sees("Choose an owner", "#count")
        visitor["tr"].filter(has_text=one.id).get_by_role("button", name="Close").click()
        visitor.press("Close it")
        visitor.sees("2 sessions", "#count")
        visitor["[name=owner]"].select_option(label="sweep")
        submit(visitor).press("Close all that match")
        visitor.sees("the sessions of sweep that match", "#confirm")
        visitor.press("Close them")
        visitor.sees("Closed 2 sessions")
        assert [each.latest().status_code for each in (one, *others)] == [404, 404, 404, 200]
        assert ok(http.get("/v1/stats"))["episodes"] == 3


def test_the_overview_stops_saying_that_all_is_well_when_its_gateway_is_frozen(service, visit):
    url, gateway = service.second_gateway()
    visitor = visit(url).open("/")
    visitor.sees("All is well", "#health")
    service.freeze([gateway])
    try:
        visitor.sees("health is unknown", "#health")
        visitor.sees("has not answered for 10 s", "#outage")
    finally:
        gateway.resume()
    visitor.sees("All is well", "#health")
    expect(visitor["#outage"]).to_be_hidden()
