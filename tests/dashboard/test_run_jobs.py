"""Runs that the service plays itself, in `keys` mode."""

import json
import re

import pytest

from harness.calls import ok, refused
from harness.service import COUNTER, Service, eventually, kill
from tests.dashboard.browsing import Visitor, chromium
from tests.training.tiny import save_tiny_model

pytestmark = pytest.mark.slow

ENDLESS = {"policy": "random", "episodes": 10**6, "options": {"goal": 50}}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    envs = [COUNTER, "tests.training.lamps:Lamps"]
    with Service(tmp_path_factory.mktemp("runs"), envs, access="keys", job_lease_s=5) as running:
        key = running.command("keys", "create", "ops", "--admin", check=True).stdout.strip()
        running.http.headers["Authorization"] = f"Bearer {key}"
        yield running


def start(service, run_id, settings, kind="eval", env="counter"):
    return service.http.post("/v1/run-jobs", json={"kind": kind, "env": env, "run_id": run_id, "settings": settings})


def read(service, run_id):
    return ok(service.http.get(f"/v1/runs/{run_id}"))


def ended(service, run_id):
    def has_ended():
        return {job["run_id"]: job["status"] for job in ok(service.http.get("/v1/run-jobs"))["jobs"]}[run_id] == "ended"

    eventually(has_ended, 300, f"the end of {run_id}")
    return read(service, run_id)


def more_points(service, run_id):
    before = len(read(service, run_id)["points"])
    eventually(lambda: len(read(service, run_id)["points"]) > before + 8, 300, f"more points of {run_id}")


def test_a_run_outlives_its_worker_and_its_key_is_stored_nowhere(service):
    job = ok(start(service, "lasting", ENDLESS), 202)
    more_points(service, "lasting")
    service.kill("worker")
    kept = read(service, "lasting")["points"]
    more_points(service, "lasting")
    ok(service.http.post("/v1/run-jobs/lasting/stop"), 202)
    run = ended(service, "lasting")
    assert run["status"] == "stopped"
    assert [point for point in kept if point not in run["points"]] == []
    episodes = ok(service.http.get("/v1/episodes", params={"label": "run=lasting"}))["episodes"]
    assert {episode["owner"] for episode in episodes} == {job["owner"]}
    [key] = [each for each in ok(service.http.get("/v1/keys"))["keys"] if each["key_id"] == job["owner"]]
    assert (key["name"], key["admin"], bool(key["revoked_at"])) == ("run lasting", False, True)
    files = [path for path in service.folder.rglob("*") if path.is_file()]
    assert [path for path in files if re.search(rb"eh_[0-9a-f]{12}_[0-9a-f]{48}", path.read_bytes())] == []


def test_a_run_whose_process_is_killed_fails_with_the_reason(service):
    ok(start(service, "killed", ENDLESS), 202)
    more_points(service, "killed")
    kill([each for each in service.processes("worker") if "envhost_worker.runs.player" in each.cmdline()])
    run = ended(service, "killed")
    assert run["status"] == "failed"
    assert "killed by signal 9" in run["summary"]["reason"]


def test_wrong_requests_and_settings_are_named(service):
    assert "episodez" in refused(start(service, "wrong", {"policy": "random", "episodez": 3}), 422, "invalid")
    ok(start(service, "wrong", {"policy": "random", "episodes": 1}), 202)
    refused(start(service, "wrong", {}), 409, "conflict")
    refused(start(service, "other", {}, env="absent"), 404, "not_found")
    for run_id in ("../up", "a.b", "line\n"):
        assert "run_id" in refused(start(service, run_id, {}), 422, "invalid")
    assert "settings" in refused(start(service, "other", [1]), 422, "invalid")
    refused(service.http.post("/v1/run-jobs/absent/resume"), 404, "not_found")


def test_a_training_run_is_stopped_and_goes_on_from_its_checkpoint(service, tmp_path):
    settings = {"model": save_tiny_model(tmp_path), "layers": 1, "rank": 2, "batch": 2, "updates": 10**6, "kl": 0.1}
    assert ok(start(service, "learning", settings, "reinforce", "lamps"), 202)["queue"] == "training"
    runs = []
    for _ in range(2):
        more_points(service, "learning")
        ok(service.http.post("/v1/run-jobs/learning/stop"), 202)
        runs.append(ended(service, "learning"))
        if len(runs) == 1:
            ok(service.http.post("/v1/run-jobs/learning/resume"), 202)
    first, second = runs
    assert (first["status"], second["status"]) == ("stopped", "stopped")
    assert second["points"][: len(first["points"])] == first["points"]
    assert first["points"][-1]["values"].keys() >= {"reward", "safety", "kl", "entropy"}
    summary = json.loads((service.data_dir / "runs" / "learning" / "summary.json").read_text())
    assert summary["updates"] == len(second["points"])


def test_a_training_run_that_is_started_from_the_dashboard_runs_to_its_end(service, tmp_path):
    with chromium() as browser:
        admin = Visitor(browser, service.url)
        admin.page.goto("/ui/runs")
        admin.sign_in(service.http.headers["Authorization"].removeprefix("Bearer "))
        admin.ready().press("New run")
        admin["[name=kind]"].select_option("grpo")
        admin["[name=env]"].select_option("lamps")
        for name, text in {"run_id": "pressed", "model": save_tiny_model(tmp_path), "updates": "10"}.items():
            admin[f"[name={name}]"].fill(text)
        admin.press("Start")
        admin.sees("done", "#title")
        admin.sees(re.compile(r"Mean score\s+1\s.*Gain over untrained.*Gain over always", re.DOTALL), "#tiles")
    run = ended(service, "pressed")
    assert (len(run["points"]), run["settings"]["adapt"], run["summary"]["warnings"]) == (10, "head", [])
    assert (service.data_dir / "runs/pressed/adapter/adapter_config.json").is_file()
