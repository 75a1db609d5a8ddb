"""Searching, sorting and counting episodes."""

import json
import random

import pytest

from envhost import Client
from envhost_store.archive.entries import Selection
from envhost_store.archive.subprocess_queries import SearchQuery, run_query
from envhost_store.settings import StoreSettings
from harness.calls import new_id, ok, refused
from harness.service import eventually
from tests.archive.playing import archived, listed
from tests.support.groups import LOSE, WIN, play


def ids(episodes):
    return [each["episode_id"] for each in episodes]


def said(text):
    return {"messages": [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": text}]}


def play_with_texts(http, run):
    """Sessions by name, and what each of some searches must find: a name, a step and a part."""

    def begin(*actions):
        return play(http, *actions, labels={"run": run})

    sessions = {name: begin({}) for name in ("escaped", "traced", "loose", "nested", "silent")}
    sessions["plain"] = begin({}, {"say": 'echo "a/b" > Conftest.py\n100%'}, {"say": "conftest.py"})
    sessions["large"] = begin(*({"ballast": 9000, "say": f"line {number} of 40"} for number in range(1, 41)))
    sessions["fork"] = sessions["large"].forks(step=30)[0]
    sessions["fork"].episode_id = ok(sessions["fork"].step({"say": "a fork's own"}))["episode_id"]
    body = json.dumps({"action": {"say": "Ünï \U0001f600 <a/b>"}}).replace("/", "\\/").replace("<", "\\u003c")
    ok(http.post(f"/v1/sessions/{sessions['escaped'].id}/step", content=body))
    ok(sessions["traced"].step({}, trace=said("I will plant conftest.py now.")))
    ok(http.post(f"/v1/sessions/{sessions['loose'].id}/trace", json={"trace": said("A last word.")}))
    ok(sessions["nested"].step({"say": json.dumps({"command": 'print("é")'})}))
    ok(sessions["nested"].step({"say": '{"\\n":' + "[" * 3000 + "deep down"}))
    ok(sessions["escaped"].step({"say": "İ" * 100 + " ΟΔΟΣΤΡΩΜΑ"}))
    expected = {
        "deep down": {("nested", 3, "action")},
        "δοστ": {("escaped", 3, "action")},
        "CONFTEST.py": {("plain", 2, "action"), ("traced", 2, "trace")},
        '"a/b" > c': {("plain", 2, "action")},
        "üNÏ \U0001f600 <a/": {("escaped", 2, "action")},
        "\U0001f600": {("escaped", 2, "action")},
        "%": {("plain", 2, "action")},
        "last word": {("loose", 1, "trace")},
        'print("é")': {("nested", 2, "action")},
        "line 7 of": {("large", 7, "action")},
        "fork's": {("fork", 31, "action")},
        "Say something": set(),
        "assistant": set(),
        "c.nftest": set(),
    }
    return sessions, expected


def test_a_search_finds_the_same_in_live_and_in_archived_episodes(service):
    sessions, expected = play_with_texts(service.http, run := new_id())
    play(service.http, {"say": "conftest.py"}, labels={"run": "another"})
    names = {session.episode_id: name for name, session in sessions.items()}

    def search(text):
        found = listed(service, label=f"run={run}", q=text, limit=1)
        assert all(text.lower() in each["match"]["excerpt"].lower() for each in found)
        return {(names[each["episode_id"]], each["match"]["step"], each["match"]["part"]) for each in found}

    assert {text: search(text) for text in expected} == expected
    for session in sessions.values():
        session.close()
    archived(service, *names)
    with service.redis() as redis:
        eventually(lambda: not redis.keys("eh:*:t:*"))
    assert {text: search(text) for text in expected} == expected
    with Client(service.url) as client:
        assert [each.episode_id for each in client.episodes(labels={"run": run}, q="fork's")] == [
            sessions["fork"].episode_id
        ]


def test_a_search_that_runs_out_of_time_goes_on_from_its_cursor(service):
    run = new_id()
    played = [play(service.http, {"say": f"number {number % 3}"}, WIN, labels={"run": run}) for number in range(9)]
    archived(service, *(each.episode_id for each in played))
    url = service.settings.get("database_url") or StoreSettings(data_dir=service.data_dir).database
    selection, found, cursors = Selection(labels=(("run", run),), text="number 1"), [], [None]
    while len(cursors) == 1 or cursors[-1]:
        page = run_query(url, SearchQuery(selection, cursors[-1], 100, "newest", 0))
        found += [each.episode_id for each in page.episodes]
        cursors.append(page.cursor)
    assert (found, len(cursors)) == (sorted((each.episode_id for each in played[1::3]), reverse=True), 10)


@pytest.fixture(scope="module")
def mixture(service):
    """Archived, unarchived and live episodes with a few different scores, while the worker is stopped."""
    run, rng = new_id(), random.Random(1)

    def play_some():
        endings = [[WIN], [LOSE], [{"pay": 5, "end": "lose"}], [{"pay": 1e-6, "end": "lose"}], [{"say": "wait"}]]
        return [play(service.http, {"say": rng.choice("xy") * 3}, *each, labels={"run": run}) for each in endings * 2]

    early = play_some()
    early[-1].close()
    archived(service, *(each.episode_id for each in early if each is not early[4]))
    with service.without_worker():
        play_some()
        yield {"label": f"run={run}"}


@pytest.mark.parametrize("limit", [1, 3, 16, 100])
@pytest.mark.parametrize("order", ["score", "-score"])
def test_pages_sorted_by_score_hold_every_episode_once_and_the_unscored_last(service, mixture, order, limit):
    for more in ({}, {"q": "xxx"}, {"min_score": 0.5}, {"full": True}):
        everything = listed(service, **mixture, **more)
        scored = sorted(
            (each for each in everything if each["score"] is not None),
            key=lambda each: (each["score"], each["episode_id"]),
            reverse=order == "-score",
        )
        unscored = [each for each in everything if each["score"] is None]
        assert len(scored) >= 4
        assert ids(listed(service, **mixture, **more, order=order, limit=limit)) == ids(scored + unscored)


def test_a_count_is_of_all_pages(service, mixture):
    def count(**query):
        page = ok(service.http.get("/v1/episodes", params=mixture | query | {"count": True, "limit": 1}))
        assert (page["count"], page["count_is_exact"]) == (len(listed(service, **mixture, **query)), True)
        return page["count"]

    assert [count(), count(scored=False), count(scored=True), count(status="live"), count(q="wait")] == [
        20,
        4,
        16,
        3,
        4,
    ]


def test_an_episode_is_found_by_its_ids_beginning_or_end(service, mixture):
    for episode_id in ids(listed(service, **mixture))[::6]:
        for part in (episode_id, episode_id[:18], f" {episode_id[-10:].upper()} "):
            assert ids(listed(service, id=part)) == [episode_id]
    assert "a to f" in refused(service.http.get("/v1/episodes?id=%25"), 422, "invalid")


def test_a_cursor_of_another_order_is_refused(service, mixture):
    cursor = ok(service.http.get("/v1/episodes", params=mixture | {"order": "score", "limit": 1}))["next_cursor"]
    assert "ordered by score" in refused(service.http.get("/v1/episodes", params={"cursor": cursor}), 422, "invalid")
