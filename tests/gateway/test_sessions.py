import pytest

from harness.calls import Native, new_id, ok, outcome, refused


def test_an_episode_from_reset_to_its_end(service):
    session = Native(service.http, options={"goal": 3})
    assert (session.first["step"], session.first["reward"], session.first["score"]) == (0, None, None)
    middle, last = ok(session.step({"add": 2})), ok(session.step())
    assert (middle["step"], middle["reward"], middle["done"], middle["score"]) == (1, 2.0, False, None)
    assert (last["step"], last["done"], last["truncated"], last["score"], last["success"]) == (2, True, False, 1, True)
    assert ok(session.latest()) == last
    assert "reset" in refused(session.step(), 409, "episode_over")
    assert ok(session.step(step=2)) == last


def test_the_host_cuts_an_episode_at_its_step_limit(service):
    session = Native(service.http)
    ops = [{"op": "step", "session_id": session.id, "action": {"add": 0}}] * 201
    *_, last, extra = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
    assert (last["step"], last["done"], last["truncated"], last["score"], last["success"]) == (
        200,
        True,
        True,
        0,
        False,
    )
    assert extra["error"]["code"] == "episode_over"


def test_a_seed_gives_the_same_episode_and_a_split_another(service):
    def first(**reset):
        return Native(service.http, **reset).first["observation"]

    assert first(seed=5) == first(seed=5, split="train", task="add")
    assert first(seed=5) not in (first(seed=6), first(seed=5, split="test"), first(seed=5, task="more"))
    assert first() != first()


def test_a_step_sent_again_returns_the_stored_result(service):
    session = Native(service.http)
    results = [ok(session.step({"add": add, "do": ""}, step=add)) for add in (1, 2, 3)]
    assert [ok(session.step({"do": "", "add": add}, step=add)) for add in (3, 1, 2)] == [results[i] for i in (2, 0, 1)]
    assert ok(session.latest())["observation"]["total"] == 6


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"action": {"add": 5}, "step": 1}, "different action"),
        ({"action": {"add": True}, "step": 1}, "different action"),
        ({"step": 3}, "the next is 2"),
        ({"step": 2, "episode_id": "0" * 32}, "has been reset"),
    ],
)
def test_conflicts_change_nothing(service, fields, cause):
    session = Native(service.http)
    first = ok(session.step({"add": 1}))
    assert cause in refused(session.step(**fields), 409, "conflict")
    assert ok(session.latest()) == first


def test_a_create_sent_again_returns_its_first_result(service):
    body = {"env": "moody", "session_id": new_id()}
    first = ok(service.http.post("/v1/sessions", json=body), 201)
    session = Native.of(service.http, body["session_id"])
    ok(session.step())
    later = ok(session.reset())
    assert ok(service.http.post("/v1/sessions", json=body), 201) == first
    refused(service.http.post("/v1/sessions", json=body | {"seed": 1}), 409, "conflict")
    assert ok(session.latest()) == later


def test_a_create_with_a_request_id_makes_one_session(service):
    request_id = new_id()
    assert Native(service.http, request_id=request_id).first == Native(service.http, request_id=request_id).first


def test_a_reset_sent_again_returns_its_first_reply_even_after_another(service):
    session = Native(service.http)
    first = ok(session.reset(request_id="one"))
    stepped = ok(session.step())
    assert ok(session.reset(request_id="one")) == first
    assert ok(session.latest()) == stepped
    second = ok(session.reset(request_id="two"))
    assert ok(session.reset(request_id="one")) == first
    refused(session.reset(request_id="one", seed=1), 409, "conflict")
    refused(session.fork(request_id="one"), 409, "conflict")
    assert ok(session.latest()) == second


def test_forks_of_any_step_go_on_alone_after_their_parent_is_deleted(service):
    parent = Native(service.http, seed=1, options={"padding": "x" * 5000})
    played = [parent.first, *(ok(parent.step({"add": add})) for add in (1, 2, 3))]
    forks = {step: parent.forks(step=step, count=2) for step in range(4)}
    assert parent.close().status_code == 204
    for step, (one, other) in forks.items():
        assert outcome(ok(one.latest())) == outcome(played[step])
        assert ok(other.step({"add": 100}))["observation"]["total"] == played[step]["observation"]["total"] + 100
        assert [outcome(ok(one.step({"add": add}, step=add))) for add in (1, 2, 3)] == list(map(outcome, played[1:]))
        assert outcome(ok(one.forks(step=1)[0].latest())) == outcome(played[1])


def test_a_fork_sent_again_makes_no_more_sessions(service):
    parent = Native(service.http)
    first = ok(parent.fork(count=3, request_id="f"), 201)
    ok(parent.step())
    ok(Native.of(service.http, first["sessions"][0]["session_id"]).step())
    assert ok(parent.fork(count=3, request_id="f"), 201) == first
    assert len({each["session_id"] for each in first["sessions"]}) == 3
    assert "step" in refused(parent.fork(step=2), 422, "invalid")


def test_a_fork_of_the_last_step_is_over(service):
    parent = Native(service.http, options={"goal": 1})
    ok(parent.step())
    refused(parent.forks()[0].step(), 409, "episode_over")


def test_a_closed_session_is_an_error_and_never_a_fresh_episode(service):
    session = Native(service.http)
    ok(session.step())
    assert [session.close().status_code, session.close().status_code] == [204, 204]
    for response in (session.step(), session.reset(), session.fork(), session.latest()):
        refused(response, 404, "not_found")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"options": {"gaol": 3}}, "options.gaol"),
        ({"options": [1]}, "options"),
        ({"task": "nothing"}, "add, more"),
        ({"split": "dev"}, "split"),
        ({"seed": 2**53}, "seed"),
        ({"seed": -1}, "seed"),
        ({"sead": 1}, "sead"),
        ({"labels": {"a": 1}}, "labels"),
        ({"labels": {"a": "\0"}}, "labels"),
        ({"labels": {"a": "b\n"}}, "labels"),
        ({"graders": ["nobody"]}, "replay"),
        ({"session_id": "a/b"}, "session_id"),
        ({"session_id": "a\n"}, "session_id"),
    ],
)
def test_a_bad_reset_names_the_field(service, body, named):
    assert named in refused(service.http.post("/v1/sessions", json={"env": "moody", **body}), 422, "invalid")


def test_a_refused_reset_or_action_leaves_the_episode(service):
    session = Native(service.http)
    refused(session.reset(task="nothing"), 422, "invalid")
    assert "thirteen is unlucky" in refused(session.step({"add": 13}), 422, "invalid")
    assert "action.ad" in refused(session.step({"ad": 1}), 422, "invalid")
    assert ok(session.step(step=1, episode_id=session.first["episode_id"]))["step"] == 1


def test_unknown_things_get_the_apis_error(service):
    refused(service.http.post("/v1/sessions", json={"env": "nowhere"}), 404, "not_found")
    refused(service.http.get("/v2"), 404, "not_found")
    refused(service.http.post("/v1/sessions", content=b"{"), 400, "unreadable")


def test_the_list_of_environments(service):
    moody = next(env for env in ok(service.http.get("/v1/envs"))["envs"] if env["name"] == "moody")
    assert (moody["version"], moody["replicas"], [task["id"] for task in moody["tasks"]]) == ("1", 1, ["add", "more"])
    observation = {"total": 1, "luck": 2, "padding": 3}
    rendered = ok(service.http.post("/v1/envs/moody/render", json={"observations": [observation]}))
    assert rendered == {"rendered": ['{"total":1,"luck":2,"padding":3}']}
