"""Redis stores a commit, and its answer never comes. The request must succeed, and be applied once."""

import pytest

from harness.calls import Native, ok
from tests.support.relay import LossyRelay


@pytest.fixture(scope="module")
def relay(service):
    relay = LossyRelay(service.redis_url.removeprefix("unix://"))
    url, gateway = service.second_gateway(journal_url=f"redis://127.0.0.1:{relay.port}")
    relay.url = url
    warm = Native(service.http, url=url)  # A script's first run is refused, and is no commit.
    ok(warm.step())
    warm.close()
    yield relay
    gateway.kill()
    relay.close()


@pytest.fixture
def losing(relay):
    before = relay.lost
    yield relay.lose_the_reply_to
    assert relay.lost == before + 1


@pytest.mark.parametrize("goal", [1000, 77], ids=["ordinary", "last"])
def test_an_unnumbered_step(service, relay, losing, goal):
    session = Native(service.http, url=relay.url, options={"goal": goal})
    losing(b'{"add":77}')
    result = ok(session.step({"add": 77}))
    assert (result["step"], ok(session.latest())) == (1, result)


@pytest.mark.parametrize("goal", [1000, 80], ids=["ordinary", "last"])
def test_unnumbered_steps_in_a_row(service, relay, losing, goal):
    session = Native(service.http, url=relay.url, options={"goal": goal})
    losing(b'{"add":78}')
    results = session.steps({"add": 78}, {}, {})
    assert [(each["step"], each["observation"]["total"]) for each in results] == [(1, 78), (2, 79), (3, 80)]
    assert ok(session.latest()) == results[-1]


def test_steps_whose_commit_is_in_doubt_are_not_run_again(service, relay, losing):
    url, gateway = service.second_gateway(journal_url=f"redis://127.0.0.1:{relay.port}", outage_patience_s=0.000001)
    session = Native(service.http, url=url)
    losing(b'{"add":79}')
    results = session.steps({"add": 79}, {}, {})
    gateway.kill()
    assert results[0]["error"]["code"] == "unavailable"
    assert [each["step"] for each in results[1:]] == [2, 3]
    assert ok(session.through("").latest())["observation"]["total"] == 81


def test_a_create(service, relay, losing):
    losing(b"marker")
    session = Native(service.http, url=relay.url, labels={"marker": ""})
    assert ok(session.latest()) == session.first


def test_a_reset_without_a_request_id(service, relay, losing):
    session = Native(service.http, url=relay.url)
    losing(b"once")
    result = ok(session.reset(labels={"once": session.id}))
    episodes = ok(service.http.get("/v1/episodes", params={"label": f"once={session.id}"}))["episodes"]
    assert [episode["episode_id"] for episode in episodes] == [result["episode_id"]]


def test_a_fork_without_a_request_id(service, relay, losing):
    session = Native(service.http, url=relay.url)
    losing(b"twice")
    forks = ok(session.fork(count=2, labels={"twice": session.id}), 201)["sessions"]
    episodes = ok(service.http.get("/v1/episodes", params={"label": f"twice={session.id}", "forks": True}))["episodes"]
    assert {episode["episode_id"] for episode in episodes} == {fork["episode_id"] for fork in forks}
