"""A hosted server plays the game that it plays directly, or envhost says that it may not."""

import pytest

from harness.calls import Native, ok, refused, socket
from harness.service import eventually
from tests.foreign.servers import described, entry_of, episode_of, grade

pytestmark = pytest.mark.slow
WRONG = {"add": -1}


def replays(service, name):
    return entry_of(service.http, name)["replays"]


def card(result):
    return result["observation"]["total"]


def labels_of(service, result):
    return ok(service.http.get(f"/v1/episodes/{result['episode_id']}"))["labels"]


def test_a_server_that_is_known_to_differ_is_not_forked(service, host):
    session = Native(service.http, name := host("shuffled"))
    assert "cannot be forked" in refused(session.fork(), 409, "conflict")
    refused(service.http.post(f"/v1/episodes/{session.first['episode_id']}/fork"), 409, "conflict")
    assert "not deterministic" in described(service.http, name)["warnings"][0]
    assert ok(session.step())["step"] == 1


def test_forks_of_a_hidden_secret_are_marked_and_wrong_guesses_never_make_it_the_same(service, host):
    parent = Native(service.http, name := host("secret"), labels={"fork": "mine"})
    ok(parent.step(WRONG))
    reply = ok(parent.fork(count=10), 201)
    [batched] = ok(service.http.post("/v1/batch", json={"ops": [{"op": "fork", "session_id": parent.id}]}))["results"]
    assert "unverified" in reply["warning"] and batched["warning"] == reply["warning"]
    assert labels_of(service, reply["sessions"][0]) == {"fork": "mine", "envhost.fork": "unverified"}
    for each in reply["sessions"]:
        assert Native.of(service.http, each["session_id"]).steps(WRONG, WRONG)[1]["done"]
    for _ in range(2):
        ok(parent.step(WRONG))
    assert (grade(parent)["value"], replays(service, name)) == (1, "unknown")

    ok(Native.of(service.http, batched["sessions"][0]["session_id"]).step({"trick": "peek"}))
    eventually(lambda: replays(service, name) == "different")
    refused(parent.fork(step=0), 409, "conflict")


def test_an_episode_that_goes_on_by_luck_on_a_random_server_says_so(service, dice, host):
    session = Native(service.http, host("secret", deterministic=False))
    marks = [ok(session.step(WRONG))["metadata"]]
    for _ in range(2):
        dice.crash()
        marks.append(ok(session.step(WRONG))["metadata"])
    assert marks == [{}, *[{"envhost.unverified_replay": True}] * 2]


def test_a_seeded_secret_is_the_same_once_won_and_lost_episodes_have_been_replayed(service, host):
    parent = Native(service.http, name := host("safe"), seed=4, options={"length": 1})
    for guess in (4, 5):
        assert replays(service, name) == "unknown"
        for fork in parent.forks(count=8):
            assert ok(fork.step({"add": guess}))["reward"] == (guess == 4)
    eventually(lambda: replays(service, name) == "same")
    reply = ok(parent.fork(), 201)
    assert "warning" not in reply and labels_of(service, reply["sessions"][0]) == {}


def test_a_declaration_is_believed_until_a_replay_differs_and_forks_are_then_marked(service, host):
    parent = Native(service.http, name := host("random", deterministic=True))
    ok(parent.step())
    reply = ok(parent.fork(), 201)
    assert "warning" not in reply
    refused(Native.of(service.http, reply["sessions"][0]["session_id"]).step(), 409, "episode_lost")
    assert "unverified" in ok(parent.fork(), 201)["warning"]
    assert "a replay of it has differed" in described(service.http, name)["warnings"][0]


def test_seeds_that_change_nothing_are_warned_of(service, host):
    warnings = {
        path: described(service.http, host(path, score=[0, 1], instructions="Play."))["warnings"]
        for path in ("deck", "safe", "dealt")
    }
    assert "every session begins with the same episode" in warnings["deck"][0]
    assert "same way for different seeds" in warnings["safe"][0]
    assert warnings["dealt"] == []


def test_a_server_that_keeps_its_place_moves_on_as_it_does_directly(service, dice, host):
    resets = [{}, {}, {"seed": 9}, {"seed": 9, "jump": 4}, {"seed": 2}, {}]
    played = []
    for server, path in ((dice, "/deck/ws"), (service, f"/envs/{host('deck')}/ws")):
        with socket(server, path) as opened:
            played.append([])
            for data in resets:
                played[-1].append(card(opened.ask({"type": "reset", "data": data | {"length": 1}})["data"]))
                assert opened.ask({"type": "step", "data": {}})["data"]["done"]
    assert played == [[1, 2, 3, 8, 9, 10]] * 2


def test_its_place_outlasts_a_crash_and_is_in_its_forks_and_its_replays(service, dice, host, other):
    session = Native(service.http, host("deck"))
    assert card(ok(session.reset(options={"jump": 2}))) == 4
    dice.crash()
    session.first = ok(session.through(other).reset(request_id="once"))
    assert card(session.first) == card(ok(session.reset(request_id="once"))) == 5
    dice.crash()
    assert card(ok(session.step())) == 6
    [fork] = session.forks()
    assert [card(ok(fork.step())), card(ok(fork.reset())), card(ok(session.reset()))] == [7, 6, 6]
    assert (grade(session)["value"], episode_of(session)["status"]) == (1, "abandoned")


def test_sessions_that_keep_their_places_take_turns_on_one_slot(service, host):
    name = host("single-deck", options={"length": 1}, deterministic=False)
    sessions = []
    for _ in range(2):
        sessions.append(Native(service.http, name))
        assert card(ok(sessions[-1].step())) == 2
    for expected in (2, 3):
        for session in sessions:
            assert [card(ok(session.reset())), ok(session.step())["done"]] == [expected, True]
