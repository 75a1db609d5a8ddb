"""A task with a data set, behind a real service."""

import base64
import json

import pytest
from msgspec import Raw

from envhost import wire
from envhost_store.journal import layout
from harness.calls import Native, new_id, ok, refused, socket
from harness.service import eventually
from tests.datasets.quiz import rows
from tests.support.keys import bearer, client_with_new_key

pytestmark = pytest.mark.slow


def episode(http, session):
    return ok(http.get(f"/v1/episodes/{ok(session.latest())['episode_id']}"))


def stored_header(quiz, session):
    with quiz.redis() as redis:
        return redis.lindex(layout.episode_key(session.first["episode_id"]), 0)


def test_only_tasks_with_a_data_set_have_sizes(quiz):
    [env] = ok(quiz.http.get("/v1/envs"))["envs"]
    assert [task.get("sizes", "none") for task in env["tasks"]] == [
        {"train": 10, "validation": 10, "test": 10},
        {"train": 7, "validation": 0, "test": 3},
        "none",
    ]


def test_openenvs_routes_list_each_row_once(quiz):
    def ask(route, **body):
        return quiz.http.post(f"/envs/quiz/quiz/{route}", json=body)

    counts = [ok(ask("num_tasks", split=split))["num_tasks"] for split in ("train", "validation", "test")]
    assert counts == [1017, 1010, 1013]
    listed = ok(ask("tasks", split="test"))["tasks"]
    for task, size in {"file": 10, "split": 3, "endless": 1000}.items():
        assert [each["seed"] for each in listed if each["task"] == task] == list(range(size))
    assert ok(ask("task_range", split="test", start=8, stop=12))["tasks"] == listed[8:12]
    assert ok(ask("task", split="test", index=1012))["task"] == listed[-1]
    refused(ask("task", split="test", index=1013), 400, "unreadable")


def test_a_long_list_of_tasks_comes_in_parts(quiz):
    try:
        quiz.serve(rows(99_001))  # The other tasks have 1,000 entries in this split.
        refused(quiz.http.post("/envs/quiz/quiz/tasks", json={"split": "validation"}), 413, "too_large")
        listed = ok(quiz.http.post("/envs/quiz/quiz/task_range", json={"split": "validation", "start": 1}))["tasks"]
        assert (len(listed), listed[-1]) == (100_000, {"task": "file", "split": "validation", "seed": 99_000})
    finally:
        quiz.serve(rows(10))


def test_a_seed_is_reduced_and_recorded_so(quiz):
    body = {"env": "quiz", "seed": 23, "session_id": new_id()}
    session = Native(quiz.http, **body)
    assert session.first["observation"] == {"question": "What is word 3?"}
    assert ok(quiz.http.post("/v1/sessions", json=body), 201) == session.first
    refused(quiz.http.post("/v1/sessions", json=body | {"seed": 3}), 409, "conflict")
    assert [episode(quiz.http, each)["seed"] for each in (session, *session.forks())] == [3, 3]
    drawn = Native(quiz.http, "quiz", task="split", split="test")
    assert drawn.first["observation"] == {"question": f"What is word {episode(quiz.http, drawn)['seed']}?"}


def test_an_empty_split_is_refused_by_name(quiz):
    reply = quiz.http.post("/v1/sessions", json={"env": "quiz", "task": "split", "split": "validation"})
    assert "no rows in validation; use train or test" in refused(reply, 422, "invalid")


def test_a_task_with_no_data_set_is_stored_and_sent_as_released(quiz):
    plain, with_row = (Native(quiz.http, "quiz", task=task, seed=23) for task in ("endless", "file"))
    headers = [json.loads(stored_header(quiz, each)) for each in (plain, with_row)]
    assert [(each["format"], each["seed"], "row" in each) for each in headers] == [(1, 23, False), (2, 3, True)]
    assert wire.encode(wire.Spec("endless", "train", 23, Raw(b"{}"))) == b'["endless","train",23,{}]'
    assert "has no row" in refused(quiz.http.get(f"/v1/episodes/{plain.first['episode_id']}/row"), 404, "not_found")


def test_a_changed_file_strands_no_episode_and_changes_none(quiz):
    long = {"question": "What is word 9? " + "Think. " * 100 + "Go.", "answer": "secret-9"}  # Its key is a digest.
    quiz.serve([*rows(9), long])
    short_row, long_row, ended = (Native(quiz.http, "quiz", seed=seed) for seed in (8, 9, 7))
    long_row.steps(*[{"answer": "", "final": False, "padding": "x" * 9000}] * 10)  # So its forks inherit.
    ok(ended.step({"answer": "secret-7"}))
    old_digest = quiz.file_task()["data_digest"]
    try:
        quiz.file.write_text("")
        assert ok(Native(quiz.http, "quiz", seed=5).step({"answer": "secret-5"}))["reward"] == 1
        quiz.serve(rows(2, "changed"))
        assert quiz.file_task()["sizes"]["train"] == 2
        assert ok(Native(quiz.http, "quiz", seed=9).step({"answer": "changed-1"}))["reward"] == 1
        for session, seed in ((short_row, 8), (long_row, 9)):
            for each in (*session.forks(), session):
                assert ok(each.step({"answer": f"secret-{seed}"}))["reward"] == 1
                assert [episode(quiz.http, each)[name] for name in ("seed", "data_digest")] == [seed, old_digest]
        path = f"/v1/episodes/{ended.first['episode_id']}"
        ended.close()
        with quiz.redis() as redis:
            eventually(lambda: not redis.exists(layout.episode_key(ended.first["episode_id"])), what="the archiving")
        [fork] = ok(quiz.http.post(f"{path}/fork", json={"step": 0}), 201)["sessions"]
        assert ok(Native.of(quiz.http, fork["session_id"]).step({"answer": "secret-7"}))["reward"] == 1
        for grader in ("replay", "again"):
            assert quiz.http.post(f"{path}/grades", json={"grader": grader}).is_success
        eventually(lambda: all(each["status"] in ("done", "failed") for each in ok(quiz.http.get(path))["grades"]))
        assert [each["value"] for each in ok(quiz.http.get(path))["grades"]] == [1, 1]
    finally:
        quiz.serve(rows(10))


def test_only_an_admin_reads_the_reference_answer(quiz):
    with client_with_new_key(quiz) as agent:
        session = Native(agent, "quiz", seed=4)
        path, bound = f"/v1/episodes/{session.first['episode_id']}", {"x-session-id": session.id}
        crashed = session.step({"answer": "crash"})
        assert "ValueError" in refused(crashed, 500, "environment_failed")
        replies = [crashed, session.step({"answer": 4}), session.latest(), session.fork()]
        replies += [agent.get("/envs/quiz/state", headers=bound), session.step({"answer": "no"})]
        routes = ("tasks", "metadata", "info", "schema", "debug", "diagnostics", "validate-graders")
        replies += [agent.get(f"/envs/quiz/{route}") for route in routes]
        replies += [agent.get(route) for route in (path, "/v1/episodes?full=true", "/v1/sessions", "/v1/envs")]
        replies += [agent.post("/envs/quiz/quiz/tasks", json={"split": "test"})]
        seen = [reply.text for reply in replies]
        with socket(quiz, "/envs/quiz/ws", additional_headers=bearer(agent.key)) as opened:
            sent = [("reset", {"seed": 4}), ("state", {}), ("step", {"answer": "crash"}), ("step", {"answer": "no"})]
            seen += [json.dumps(opened.ask({"type": kind, "data": data})) for kind, data in sent]
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "reset", "arguments": {}}}
            seen.append(json.dumps(opened.ask({"type": "mcp", "data": call})))
        assert sum("What is word" in each for each in seen) >= 7
        assert [each for each in seen if "secret-" in each] == []
        refused(agent.get(f"{path}/row"), 403, "forbidden")
    assert "secret-" not in quiz.http.get(path).text
    assert "secret-4" in quiz.log
    assert ok(quiz.http.get(f"{path}/row")) == {
        "index": 4,
        "data_digest": quiz.file_task()["data_digest"],
        "values": {"question": "What is word 4?", "answers": ["secret-4"]},
    }


@pytest.mark.parametrize(
    ("old", "new"), [(b'{"format"', b'#"format"'), (b'"format":2', b'"format":1'), (b'"seed":4', b'"seed":5')]
)
def test_a_damaged_header_shows_its_row_to_an_admin_alone(quiz, old, new):
    with client_with_new_key(quiz) as agent:
        session = Native(agent, "quiz", seed=4)
        path = f"/v1/episodes/{session.first['episode_id']}"
        with quiz.redis() as redis:
            redis.lset(layout.episode_key(path.rpartition("/")[2]), 0, stored_header(quiz, session).replace(old, new))
        assert [ok(agent.get(path))[name] for name in ("status", "options")] == ["lost", {}]
    assert b"secret-4" in base64.b64decode(ok(quiz.http.get(path))["options"]["damaged_header"])
