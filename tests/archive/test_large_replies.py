"""Episodes that are read in several pieces, and replies that are too large to be sent in one."""

import contextlib
import json

import httpx
import pytest

from envhost import Client
from envhost_gateway import limits
from envhost_store.journal import layout
from harness.calls import new_id, ok
from tests.archive.playing import archived, listed, play, read

LARGE = {"extra": {"text": "x" * (limits.PIECE_BYTES // 4)}}


def counted_to(service, count, **reset):
    session = play(service, env="counter", goal=count + 1, **reset)
    ok(service.http.post("/v1/batch", json={"ops": [{"op": "step", "session_id": session.id, "action": {}}] * count}))
    return session


def test_every_range_of_a_long_episode_has_each_step_once(service):
    session = counted_to(service, 150)

    def check():
        for first, last in [(0, 15), (0, 16), (0, 79), (0, 80), (1, 150), (70, 999), (150, 150), (151, 999)]:
            steps = read(service, session.episode_id, first=first, last=last)["steps"]
            assert [(each["step"], each["observation"]["count"]) for each in steps] == [
                (number, number) for number in range(first, min(last, 150) + 1)
            ]

    check()
    session.close()
    archived(service, session.episode_id)
    check()


@pytest.mark.parametrize("limit", [2, 100])
def test_a_list_mixes_long_and_short_episodes(service, limit):
    label = new_id()
    sessions = [counted_to(service, count, labels={"test": label}) for count in (1, 64, 63, 2, 100, 65)]
    for session in sessions[::2]:
        session.close()
        archived(service, session.episode_id)
    wanted = [read(service, each) for each in sorted((session.episode_id for session in sessions), reverse=True)]
    assert listed(service, label=f"test={label}", full=True, limit=limit) == wanted


def test_the_client_and_the_export_get_all_of_a_streamed_episode(service):
    label = new_id()
    session = play(service, *[LARGE] * 5, labels={"test": label})
    path = f"/v1/episodes/{session.episode_id}"
    assert "content-length" in service.http.get(path, params={"last": 3}).headers
    assert "content-length" not in service.http.get(path, params={"last": 4}).headers
    with Client(service.url) as client:
        assert [step.action for step in client.episode(session.episode_id).steps] == [None, *[LARGE] * 5]
    [line] = service.command("export", "--label", f"test={label}").stdout.splitlines()
    assert [json.loads(step["action"]) for step in json.loads(line)["steps"]] == [None, *[LARGE] * 5]


def test_a_failure_part_of_the_way_never_looks_like_a_whole_episode(service):
    session = play(service, *[LARGE] * 4, *[{}] * 20, goal=99)
    path, key = f"/v1/episodes/{session.episode_id}", layout.episode_key(session.episode_id)
    with service.redis() as redis, contextlib.ExitStack() as afterwards:
        afterwards.callback(redis.lset, key, 20, redis.lindex(key, 20))
        redis.lset(key, 20, '["step",10,"a later format"]')
        with pytest.raises(httpx.TransportError):
            service.http.get(path)
        assert service.http.get(path, params={"first": 2}).status_code == 503
    assert len(read(service, session.episode_id)["steps"]) == 25
