"""Saves the kinds of record of release 0.2.0 that `format-2` lacks: `python -m tests.stored.record_0_2_0 FOLDER`.

`release-0.2.0` was saved in this way, and is never changed. Its `checkpoint.safetensors` was added from a run of 20
updates with the settings of the test that resumes it, in `tests/training/test_resume.py`.
"""

import asyncio
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import create_engine

from envhost import AsyncClient
from envhost_agents.evaluation import ModelSettings, Settings, evaluate
from envhost_cli.local.inventory import take_inventory
from envhost_store.archive.replays import queue_replays
from envhost_store.blobs import layout, open_blobs
from harness.calls import Native, ok
from harness.service import Service, eventually
from tests.archive.playing import archived, listed, read
from tests.evaluation.fake_model import FakeModel
from tests.harbor.making import WithoutDocker, import_tasks, write_task
from tests.stored.deck import Deck
from tests.stored.tutor import TUTOR, TUTOR_TWO

SETTLED = {"state": "settled"}
"""The labels of the episodes that no queued job changes."""
RUBRIC = {"rubric": "Did it learn?"}
ASK_TWICE = {"action": {"do": "ask twice"}, "step": 1}


def service_of(folder, env, model, **settings):
    """Returns a service in which `model` is the judge and the teacher."""
    (config := folder / "envhost.toml").write_text(
        f'[models.teacher]\nurl = "{model.url}"\nmodel = "m"\nproxy = true\n'
    )
    judge = {"judge_url": model.url, "judge_model": "m"}
    return Service(folder, [env], access="keys", config=config, processes=1, session_idle_s=1e9, **judge, **settings)


def answer(request, word):
    """Replies to the judge with a verdict, to an evaluation with an action, and to anything else with `word`."""
    first = request["messages"][0]
    if first["role"] != "system":
        return word
    return json.dumps({"reason": word, "score": 0.75} if RUBRIC["rubric"] in first["content"] else {"do": ""})


async def evaluate_in(folder, service, key, model, episodes):
    settings = Settings(env="tutor", policy="llm", episodes=episodes, model=ModelSettings(name="m", base_url=model.url))
    async with AsyncClient(service.url, key) as client:
        return await evaluate(client, settings, folder=folder)


class WithoutPrograms(WithoutDocker):
    """An image has only the files of its context. A shell is too large to save, so no command can run in it."""

    def store(self, images, blobs, scratch):
        return {key: replace(each, layers=(blobs.put(self._layers[key]),)) for key, each in images.items()}


def import_chores(folder, data_dir, engine):
    write_task(folder / "sweep", environment__notes_txt="In the image.\n", solution__solve_sh="touch done")
    return import_tasks(folder, data_dir, "chores", engine)


def tutor(service, name, *actions, labels=SETTLED):
    session = Native(service.http, "tutor", session_id=name, seed=1, labels=labels)
    for action in actions:
        ok(session.step({"do": action}))
    return session


def on_version_one(service):
    """Saves a mismatch, and begins two episodes that version 2 continues."""
    marked = tutor(service, "marked", "read the clock", "", "").first["episode_id"]
    eventually(lambda: read(service, marked)["mismatch"])
    for name in ("upgraded", "upgrading"):
        tutor(service, name, "")


def on_version_two(service, deck):
    http = service.http
    Native.of(http, "upgraded").steps({}, {})
    ok(Native.of(http, "upgrading").step())
    tutor(service, "forfeited", "")
    http.delete("/v1/sessions/forfeited", params={"forfeit": "no answer"}).raise_for_status()
    assert tutor(service, "failing").step({"do": "exit"}).status_code == 500
    for name, actions in {"proxied": ["", "", ""], "proxying": []}.items():
        session, request = tutor(service, name), {"model": "m", "messages": [{"role": "user", "content": "Help?"}]}
        ok(http.post(f"/v1/sessions/{name}/openai/teacher/v1/chat/completions", json=request))
        for action in actions:
            ok(session.step({"do": action}))
    Native(http, "chores", session_id="sweeping", task="sweep", labels=SETTLED)

    source = {"url": [deck.url], "instructions": "Draw.", "options": {"suit": 1}, "max_steps": 2, "score": [0, 8]}
    http.put("/v1/foreign/deck", json=source).raise_for_status()
    dealt = Native(http, "deck", session_id="dealt", seed=1, labels=SETTLED)
    for seed in (2, 3):
        ok(dealt.reset(seed=seed, labels=SETTLED))
    assert ok(dealt.step())["reward"] == 3

    with service.redis() as redis:
        eventually(lambda: not redis.keys("*:outbox"))
    scanned = {"env": "tutor", "label": "state=settled"}
    version = http.post("/v1/scans", params=scanned, json=RUBRIC).json()["version"]
    eventually(lambda: ok(http.get("/v1/scans", params=scanned))["scans"][0]["done"] == 4)
    return f"/v1/scans/{version}?env=tutor&label=state=settled"


def leave_work(service):
    """Leaves a queued scan, a queued run and a step that is between its two calls. Returns the scan's episode."""
    http = service.http
    waiting = tutor(service, "waiting", "read the clock", "", "", labels={"state": "waiting"}).first["episode_id"]
    archived(service, waiting)
    service.freeze(service.processes("worker"))
    assert http.post("/v1/scans", params={"label": "state=waiting"}, json=RUBRIC).json()["queued"] == 1
    run = {"kind": "eval", "env": "tutor", "run_id": "queued", "settings": {"policy": "random", "episodes": 2}}
    ok(http.post("/v1/run-jobs", json=run), 202)
    tutor(service, "asking")
    ThreadPoolExecutor().submit(http.post, "/v1/sessions/asking/step", json=ASK_TWICE)  # It never gets a response.
    with service.redis() as redis:
        eventually(lambda: redis.keys("eh:{?}:c:*"))
    return waiting


def compact(redis):
    """Rewrites the log with no key that expires. Pending calls and failures are kept, and leases are dropped."""
    for key in redis.keys("eh:{?}:c:*") + redis.keys("eh:{?}:failures:*"):
        redis.persist(key)
    redis.delete(*(key for key in redis.scan_iter() if redis.ttl(key) >= 0))
    redis.delete(*redis.keys("rq:worker*"), *redis.keys("eh:worker*"), "eh:pulse")  # These describe this machine.
    redis.bgrewriteaof()
    eventually(lambda: not any(redis.info()[f"aof_rewrite_{each}"] for each in ("in_progress", "scheduled")))


def save(data_dir, target, waiting):
    for name in ("redis/appendonlydir", "blobs", "harbor"):
        shutil.copytree(data_dir / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
    with create_engine(f"sqlite:///{data_dir}/archive.sqlite").begin() as connection:
        queue_replays(connection, [waiting])
    with sqlite3.connect(data_dir / "archive.sqlite") as archive:
        archive.execute("VACUUM INTO ?", [str(target / "archive.sqlite")])
    take_inventory(target)


def record(target, folder, model, deck):
    import_chores(folder / "chores", folder / "data", WithoutPrograms())
    blobs = open_blobs(str(folder / "data" / "blobs"))
    aside = blobs.put(b"set aside")
    os.utime(folder / "data" / "blobs" / layout.data_name(aside), (1e9, 1e9))
    first = service_of(folder, TUTOR, model, replay_share=1, retention_days=10_000)
    key = first.command("keys", "create", "saved", "--admin", check=True).stdout.strip()
    second = service_of(folder, TUTOR_TWO, model, replay_share=0)
    first.http.headers["Authorization"] = second.http.headers["Authorization"] = f"Bearer {key}"
    with first as service:
        on_version_one(service)
        eventually(lambda: any(blobs.objects.entries(layout.ASIDE)))
    with second as service, service.redis() as redis:
        eventually(lambda: service.http.get("/envs/chores/health").is_success)
        scan = on_version_two(service, deck)
        asyncio.run(evaluate_in(target / "evaluation", service, key, model, 2))
        episodes = [f"/v1/episodes/{each['episode_id']}" for each in listed(service, label="state=settled")]
        lists = ["/v1/foreign", "/v1/stats?label=state=settled", "/v1/episodes?label=state=settled&mismatch=true"]
        runs = [f"/v1/runs/{each['run_id']}" for each in ok(service.http.get("/v1/runs"))["runs"]]
        reads = {path: ok(service.http.get(path)) for path in (*episodes, *lists, *runs, scan)}
        del reads["/v1/foreign"]["envs"][0]["warnings"], reads[lists[1]]["timeline"]  # These are not stored.
        waiting = leave_work(service)
        compact(redis)
        service.kill_everything()
    save(folder / "data", target / "data", waiting)
    (target / "evaluation" / ".lock").unlink()
    expected = {"key": key, "deck": deck.url, "aside": aside, "waiting": waiting, "reads": reads}
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def answer_all_but_the_second_question(request):
    if request["messages"][-1]["content"] == "Second?":
        time.sleep(60)
    return answer(request, "Then.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, FakeModel(answer_all_but_the_second_question) as fake:
        record(Path(sys.argv[1]), Path(scratch), fake, Deck())
