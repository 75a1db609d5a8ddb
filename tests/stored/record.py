"""Saves a data folder for `test_stored.py`: `python -m tests.stored.record NAME`. A saved one is never changed."""

import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from envhost.traces import Recorder
from envhost_store.journal import layout
from harness import conversations
from harness.calls import Native, ok
from harness.conversation import CONVERSATION, speech
from harness.service import MOODY, Service, eventually
from tests.evaluation.fake_model import FakeModel
from tests.stored.ledger import LEDGER, SUBMIT, bash
from tests.stored.viva import VIVA


def converse(http):
    """Episodes with deltas and forks that inherit steps, both archived and live."""
    for name in ("archived", "talking"):
        session = Native(http, "conversation", session_id=name)
        session.steps(*({"say": speech(number)} for number in range(20)))
        forks = session.forks(step=18, count=2)
        for each in (session, forks[0]) if name == "archived" else ():
            ok(each.step({"say": "", "goodbye": True}))
    repeat = {"action": {"say": speech(4)}, "step": 5}
    return [("/v1/sessions/talking/step", repeat, ok(session.step(**repeat)))]


def examine(http):
    """Episodes with a row and recorded calls, one archived and one live."""
    for name, answers in {"examined": ["Bond", "007"], "examining": ["Bond"]}.items():
        Native(http, "viva", session_id=name).steps(*({"text": each} for each in answers))


def trace(service):
    """Episodes with every kind of trace, one archived and one live, and a fork of each that shares them."""
    for name in ("traced", "tracing"):
        session, recorder = Native(service.http, session_id=name), Recorder()
        for number, call in enumerate(conversations.calls("changing system prompt", 4, tokens=True)):
            recorder.record(call)
            if number % 2:
                ok(service.http.post(f"/v1/sessions/{name}/trace", json={"trace": recorder.take()}))
            else:
                ok(session.step({"add": 0}, trace=recorder.take()))
        session.forks()
        if name == "traced":
            ok(session.step({"add": 0}, trace={"messages": [{"role": "assistant", "content": "By hand."}]}))
            ok(service.http.post(f"/v1/sessions/{name}/trace", json={"trace": {"messages": [{"role": "user"}]}}))
            session.close()


def use_shell(service):
    """Episodes with files of every kind that a layer can hold, one archived and one live, and a collector's pass."""
    commands = [
        "echo 1 > ledger; ln ledger hard; ln -s ledger soft; mkfifo pipe; echo a > a; echo b > .wh.a; chmod 0 a",
        "rm -r rule old; mkdir old; cd old; export NEXT=2",
    ]
    for name, last in {"counted": [SUBMIT], "counting": []}.items():
        Native(service.http, "ledger", session_id=name).steps(*map(bash, commands), *last)
    with service.redis() as redis:
        eventually(lambda: not redis.keys("*:outbox"))
    service.kill("worker")  # A new one makes a pass at once.
    with sqlite3.connect(service.data_dir / "archive.sqlite") as archive:
        eventually(lambda: archive.execute("SELECT 1 FROM episode_blobs WHERE length(digests) > 0").fetchall())


def damage(service):
    session = Native(service.http, session_id="damaged", seed=5)
    ok(session.step())
    with service.redis() as redis:
        redis.lset(layout.episode_key(session.first["episode_id"]), 1, b"\xff")
        session.close()
        eventually(lambda: not redis.keys("*:outbox"))


def play(service):
    http = service.http
    live = Native(http, session_id="live", seed=1, options={"padding": "x" * 300}, labels={"team": "é"})
    ok(live.step({"add": 2}))
    reset = {"request_id": "again", "seed": 2, "options": {"padding": "x" * 300}}
    repeats = [("/v1/sessions/live/reset", reset, ok(live.reset(**reset)))]
    for number in (1, 2):
        step = {"action": {"add": number}, "step": number}
        repeats.append(("/v1/sessions/live/step", step, ok(live.step(**step))))
    fork = {"step": 1, "request_id": "branch"}
    repeats.append(("/v1/sessions/live/fork", fork, ok(live.fork(**fork), 201)))
    ended = Native(http, session_id="ended", seed=3, options={"goal": 2}, graders=["replay"])
    for number in (1, 2):
        step = {"action": {}, "step": number}
        repeats.append(("/v1/sessions/ended/step", step, ok(ended.step(**step))))
    eventually(lambda: ok(http.get("/v1/jobs", params={"status": "done"}))["jobs"])
    ok(http.put("/v1/runs/run", json={"kind": "eval", "env": "moody", "status": "done", "summary": {"mean_score": 1}}))
    http.post("/v1/runs/run/points", json={"points": [{"step": 0, "values": {"reward": 2}}]}).raise_for_status()
    repeats += converse(http)
    examine(http)
    trace(service)
    use_shell(service)
    damage(service)
    service.freeze(service.processes("worker"))
    unarchived = Native(http, session_id="closed", seed=4)
    unarchived.close()
    episodes = [f"/v1/episodes/{each['episode_id']}" for each in ok(http.get("/v1/episodes"))["episodes"]]
    reads = [*episodes, "/v1/sessions/live", "/v1/sessions/ended", "/v1/runs/run", "/v1/jobs"]
    return {"reads": {path: ok(http.get(path)) for path in reads}, "repeats": repeats}


def record(target, folder, model):
    (config := folder / "envhost.toml").write_text(f'[models.examiner]\nurl = "{model.url}"\nmodel = "m"\n')
    with Service(folder, [MOODY, CONVERSATION, VIVA, LEDGER], access="keys", config=config) as service:
        key = service.command("keys", "create", "saved", "--max-sessions", "50", check=True).stdout.strip()
        service.http.headers["Authorization"] = f"Bearer {key}"
        expected = {"key": key, **play(service)}
        service.kill_everything()
        shutil.copytree(service.data_dir / "redis" / "appendonlydir", target / "data" / "redis" / "appendonlydir")
        shutil.copytree(service.data_dir / "blobs", target / "data" / "blobs")
        with sqlite3.connect(service.data_dir / "archive.sqlite") as archive:
            archive.execute("VACUUM INTO ?", [str(target / "data" / "archive.sqlite")])
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, FakeModel(lambda request: "It is a number.") as examiner:
        record(Path(__file__).with_name(sys.argv[1]), Path(scratch), examiner)
