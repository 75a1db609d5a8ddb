"""Data folders that earlier releases wrote. Every later one must open them whole."""

import json
import os
import shutil
from pathlib import Path

import pytest

from envhost.client import Episode
from envhost.traces import read_calls
from envhost_store.blobs import layout, open_blobs
from harness import conversations
from harness.calls import Native, ok
from harness.conversation import CONVERSATION
from harness.service import MOODY, Service, eventually
from tests.archive.playing import ask_for_grade, job_when, listed, read
from tests.stored.ledger import LEDGER, SUBMIT, bash
from tests.stored.viva import VIVA

SAVED = [Path(__file__).with_name(name) for name in ("format-1", "format-2")]


def trimmed_to(found, saved):
    """What was found, less any fields that have been added since."""
    if isinstance(saved, dict) and isinstance(found, dict):
        return {name: trimmed_to(value, saved[name]) for name, value in found.items() if name in saved}
    if isinstance(saved, list) and isinstance(found, list) and len(saved) == len(found):
        return list(map(trimmed_to, found, saved))
    return found


def check_totals(service):
    """These releases stored no group and no total reward."""
    ended = {"status": ["finished", "truncated", "abandoned", "lost"], "rewards": True}
    stats = ok(service.http.get("/v1/stats"))
    assert (stats["episodes"], stats["uncounted"]) == (len(listed(service, **ended)), 0)
    eventually(lambda: None not in [each["reward"] for each in listed(service, **ended)])
    assert ok(service.http.get("/v1/stats")) == stats
    for each in listed(service, **ended):
        steps = read(service, each["episode_id"])["steps"]
        assert each["reward"] == pytest.approx(sum(step["reward"] or 0 for step in steps))


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_a_saved_folder_opens_whole_and_its_episodes_go_on(saved, tmp_path):
    expected = json.loads((saved / "expected.json").read_text())
    shutil.copytree(saved / "data", tmp_path / "data")
    with (
        Service(tmp_path, [MOODY, CONVERSATION, VIVA], access="keys", session_idle_s=1e9) as service,
        service.redis() as redis,
    ):
        http = service.http
        http.headers["Authorization"] = f"Bearer {expected['key']}"
        eventually(lambda: not redis.keys("*:outbox"))
        for path, reply in expected["reads"].items():
            assert trimmed_to(ok(http.get(path)), reply) == reply
        check_totals(service)
        for path, body, reply in expected["repeats"]:
            assert trimmed_to(http.post(path, json=body).json(), reply) == reply
        [fork] = next(reply["sessions"] for _, _, reply in expected["repeats"] if "sessions" in reply)
        assert ok(Native.of(http, "live").step({"add": 4}, step=3))["observation"]["total"] == 7
        assert ok(Native.of(http, fork["session_id"]).step(step=2))["observation"]["total"] == 2
        assert ok(Native.of(http, "ended").forks(step=1)[0].step())["done"]
        sessions = ok(http.get("/v1/sessions", params={"env": "conversation"}))["sessions"]
        live = [each for each in sessions if each["status"] == "live"]
        assert len(live) == (0 if saved.name == "format-1" else 4)
        for each in live:
            assert ok(Native.of(http, each["session_id"]).step({"say": "Hello."}))["step"] == each["last_step"] + 1
        if saved.name != "format-1":  # No model is configured here, so the replay can only use the stored calls.
            for last in (Native.of(http, "examined").latest(), Native.of(http, "examining").step({"text": "007"})):
                assert job_when(service, ask_for_grade(service, ok(last)["episode_id"], "replay"))["value"] == 1


def test_saved_traces_still_mean_the_same_calls():
    episodes = json.loads((SAVED[1] / "expected.json").read_text())["reads"].values()
    (episode,) = [Episode.model_validate(each) for each in episodes if each.get("session_id") == "tracing"]
    assert list(read_calls(episode.traces)) == list(conversations.calls("changing system prompt", 4, tokens=True))


@pytest.mark.slow
@pytest.mark.parametrize("saved", SAVED[1:], ids=lambda path: path.name)
def test_saved_files_are_whole_and_are_not_collected(saved, tmp_path):
    shutil.copytree(saved / "data", tmp_path / "data")
    blobs = open_blobs(str(tmp_path / "data" / "blobs"))
    unneeded = blobs.put(b"unneeded")
    for path in (tmp_path / "data" / "blobs").rglob("*"):
        os.utime(path, (1e9, 1e9))
    with Service(tmp_path, [LEDGER], access="keys", session_idle_s=1e9, outage_patience_s=60) as service:
        service.http.headers["Authorization"] = f"Bearer {json.loads((saved / 'expected.json').read_text())['key']}"
        eventually(lambda: any(blobs.objects.entries(layout.ASIDE)), what="a pass of the collector")
        look = "echo $PWD $NEXT; ls -A; cd ..; stat -c '%n %A' .wh.a *; cat soft hard .wh.a; echo $NEXT >> ledger"
        for session in (Native.of(service.http, "counting"), *Native.of(service.http, "counted").forks(step=2)):
            assert ok(session.step(bash(look)))["observation"]["result"].splitlines() == [
                "/workspace/old 2",
                *(".wh.a -rw-r--r--", "a ----------", "hard -rw-r--r--", "ledger -rw-r--r--", "old drwxr-xr-x"),
                *("pipe prw-r--r--", "soft lrwxrwxrwx", "1", "1", "b"),
            ]
            assert ok(session.step(SUBMIT))["score"] == 1
    assert [unneeded in entry.name for entry in blobs.objects.entries(layout.ASIDE)] == [True]
