"""Which labels a fork has."""

from harness.calls import Native, ok, refused


def labels_of(service, reply):
    (fork,) = ok(reply, 201)["sessions"]
    return ok(service.http.get(f"/v1/episodes/{fork['episode_id']}"))["labels"]


def test_a_fork_inherits_labels_unless_it_asks_not_to(service):
    session, own = Native(service.http, labels={"run": "night"}), {"source": "hand"}
    assert labels_of(service, session.fork(labels=own)) == {"run": "night", "source": "hand"}
    assert labels_of(service, session.fork(labels=own, inherit_labels=False)) == own
    by_episode = service.http.post(f"/v1/episodes/{session.first['episode_id']}/fork", json={"inherit_labels": False})
    assert labels_of(service, by_episode) == {}


def test_a_repeated_fork_must_ask_for_the_same_labels(service):
    session = Native(service.http, labels={"run": "night"})
    first = ok(session.fork(request_id="usual"), 201)
    assert ok(session.fork(request_id="usual", inherit_labels=True), 201) == first
    refused(session.fork(request_id="usual", inherit_labels=False), 409, "conflict")
    bare = ok(session.fork(request_id="bare", inherit_labels=False), 201)
    assert ok(session.fork(request_id="bare", inherit_labels=False), 201) == bare
