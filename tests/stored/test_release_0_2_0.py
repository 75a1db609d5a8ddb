"""The kinds of record that `format-2` lacks, as release 0.2.0 stored them. Every later release must open them."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import msgspec
import pytest

from envhost_cli.local.inventory import read_inventory
from envhost_gateway.episodes.failures import FailedStep
from envhost_store.blobs import layout, open_blobs
from envhost_store.journal.layout import failures_key
from harness.calls import Native, ok
from harness.service import eventually
from tests.archive.playing import job_when, read
from tests.evaluation.fake_model import FakeModel
from tests.stored.deck import Deck
from tests.stored.record_0_2_0 import ASK_TWICE, WithoutPrograms, answer, evaluate_in, import_chores, service_of
from tests.stored.test_stored import trimmed_to
from tests.stored.tutor import TUTOR_TWO

SAVED = Path(__file__).with_name("release-0.2.0")
EXPECTED = json.loads((SAVED / "expected.json").read_text())

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    with FakeModel(lambda request: answer(request, "Now.")) as running:
        yield running


@pytest.fixture(scope="module")
def deck():
    server = Deck()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def service(tmp_path_factory, model, deck):
    """The service on a copy of the folder. Its `reads` are the responses from before any test has changed anything."""
    folder = tmp_path_factory.mktemp("release")
    data_dir = shutil.copytree(SAVED / "data", folder / "data")
    assert len(deck.url) == len(EXPECTED["deck"]), "Redis's log states the length of each value"
    for log in data_dir.glob("redis/appendonlydir/*.aof"):
        log.write_bytes(log.read_bytes().replace(EXPECTED["deck"].encode(), deck.url.encode()))
    blobs = open_blobs(str(data_dir / "blobs"))
    blobs.put(b"unneeded")
    for path in (data_dir / "blobs").rglob("*"):
        os.utime(path, (1e9, 1e9))
    # With this share, only the episode that is already queued is replayed.
    with service_of(folder, TUTOR_TWO, model, replay_share=1e-12) as running:
        http = running.http
        http.headers["Authorization"] = f"Bearer {EXPECTED['key']}"
        eventually(lambda: all(http.get(f"/envs/{env}/health").is_success for env in ("chores", "deck")))
        running.reads = {path: ok(http.get(path)) for path in EXPECTED["reads"]}
        yield running


def test_episodes_traces_forfeits_totals_marks_scans_runs_and_registrations_are_whole(service, deck):
    expected = json.loads(json.dumps(EXPECTED["reads"]).replace(EXPECTED["deck"], deck.url))
    assert trimmed_to(service.reads, expected) == expected


def test_an_episode_that_two_versions_ran_is_finished_and_forked(service):
    for session in (Native.of(service.http, "upgrading"), *Native.of(service.http, "upgraded").forks(step=2)):
        episode = read(service, ok(session.step())["episode_id"])
        assert (episode["env_version"], episode["status"]) == ("1", "finished")
        assert [(each["env_version"], each["reward"]) for each in episode["steps"][1:]] == [
            ("1", 1),
            ("2", 2),
            ("2", 2),
        ]


def test_a_proxied_call_is_the_trace_of_the_next_step(service):
    episode_id = ok(Native.of(service.http, "proxying").step())["episode_id"]
    assert [each["content"] for each in read(service, episode_id)["steps"][1]["trace"]["messages"]] == [
        "Help?",
        "Then.",
    ]


def test_an_interrupted_step_reuses_the_result_of_its_first_call(service):
    assert ok(Native.of(service.http, "asking").step(**ASK_TWICE))["observation"] == {"text": "Then. Now."}


def test_a_failed_step_is_decoded_although_it_is_too_old_to_be_listed(service):
    with service.redis() as redis:
        [failure] = [msgspec.json.decode(each, type=FailedStep) for each in redis.lrange(failures_key("tutor"), 0, -1)]
    assert (failure.session_id, failure.step, failure.code) == ("failing", 1, "environment_failed")


def test_a_third_party_episode_continues_after_its_earlier_resets_and_with_its_settings(service):
    last = ok(Native.of(service.http, "dealt").step())
    assert (last["observation"], last["truncated"], last["score"]) == ({"card": 3}, True, 0.75)


def test_the_queued_scan_replay_and_run_are_done(service):
    [scan] = read(service, EXPECTED["waiting"])["grades"]
    job = job_when(service, scan["job_id"])
    assert (job["value"], job["details"]["reason"]) == (0.75, "Now.")
    assert eventually(lambda: read(service, EXPECTED["waiting"])["mismatch"])["step"] == 1
    eventually(lambda: ok(service.http.get("/v1/run-jobs"))["jobs"][0]["status"] == "ended", 180)
    run = ok(service.http.get("/v1/runs/queued"))
    assert (run["status"], run["summary"]["episodes"], run["summary"]["mean_reward"]) == ("done", 2, 6)


async def test_an_evaluation_is_extended_without_playing_its_episodes_again(service, model, tmp_path):
    folder = shutil.copytree(SAVED / "evaluation", tmp_path / "evaluation")
    before = json.loads((folder / "report.json").read_text())
    report = await evaluate_in(folder, service, EXPECTED["key"], model, 3)
    assert (report.run_id, report.status, report.episodes, report.tokens["prompt"]) == (before["run_id"], "done", 3, 90)
    assert [each.episode_id for each in report.results[:2]] == [each["episode_id"] for each in before["results"]]


def test_an_imported_task_is_served_and_the_collector_keeps_its_image(service, tmp_path):
    blobs = service.data_dir / "blobs"
    unneeded = blobs / layout.data_name(hashlib.sha256(b"unneeded").hexdigest())
    eventually(lambda: not unneeded.exists(), what="a pass of the collector")
    assert {each.name for each in blobs.glob("data/*/*")} >= {each.name for each in SAVED.glob("data/blobs/data/*/*")}

    saved = ok(Native.of(service.http, "sweeping").latest())
    assert Native(service.http, "chores", task="sweep").first["observation"] == saved["observation"]
    report = import_chores(tmp_path, service.data_dir, WithoutPrograms())
    assert (report.imported, report.built) == (["sweep"], 0)


def test_the_inventory_and_a_blob_that_was_set_aside_are_read(tmp_path):
    data_dir = shutil.copytree(SAVED / "data", tmp_path / "data")
    inventory = read_inventory(data_dir)
    assert inventory.has_archive and inventory.has_blobs
    assert inventory.log_bytes == {each.name: each.stat().st_size for each in data_dir.glob("redis/*/*.aof")}
    assert open_blobs(str(data_dir / "blobs")).get(EXPECTED["aside"]) == b"set aside"
