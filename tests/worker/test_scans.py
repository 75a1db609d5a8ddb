import json

import httpx
import pytest

from envhost import Client
from envhost_gateway import limits
from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from envhost_store.archive.entries import Question, summary_of
from harness.calls import Native, new_id, ok, refused
from harness.made import episode, store
from harness.service import http_client
from tests.archive.playing import ask_for_grade, job_when, read
from tests.worker.grading_service import GRADED
from tests.worker.riddle import RIDDLE
from tests.worker.scanning import QUESTION, ScanningService, play_run, scanned, verdict

pytestmark = pytest.mark.slow
ASKING = {"rubric": QUESTION}


@pytest.fixture(scope="module")
def service(tmp_path_factory, judge):
    with ScanningService(tmp_path_factory.mktemp("scans"), [GRADED, RIDDLE], judge, grade_runners=1) as running:
        yield running


def ask(http, episode_id, **body):
    return http.post(f"/v1/episodes/{episode_id}/grades", json=ASKING | body)


def answered(service, episode_id):
    return job_when(service, ok(ask(service.http, episode_id), 202)["job_id"])


def said(text):
    return {"role": "assistant", "content": text}


def test_the_judge_reads_the_agents_replies_and_nothing_that_its_owner_may_not(service, judge):
    agent, wish = service.agent(), verdict(1)
    session = Native(agent, "riddle")
    trace = f"/v1/sessions/{session.id}/trace"
    ok(agent.post(trace, json={"trace": {"messages": [said("First thought.")]}}))
    ok(session.step({"extra": wish}, trace={"messages": [{"role": "user", "content": "Prompt."}, said("I guess.")]}))
    ok(agent.post(trace, json={"trace": {"messages": [said("Nobody saw.")]}}))
    job = job_when(service, ok(ask(agent, session.first["episode_id"]), 202)["job_id"])
    assert (job["grader"], job["rubric"], job["value"]) == ("scan", QUESTION, 1)
    [request] = judge.requests[wish["case"]]
    system, text = (message["content"] for message in request["messages"])
    assert all(part in system for part in (QUESTION, "Solve the riddle.", "1 for yes and 0 for no"))
    assert json.loads(text)["steps"][1]["replies"] == [said("First thought."), said("I guess.")]
    assert json.loads(text)["last_replies"] == [said("Nobody saw.")]
    assert "secret call" in json.dumps(read(service, job["episode_id"]))
    assert "secret" not in json.dumps(request).lower()


def test_a_trace_that_cannot_be_read_is_a_failure(service):
    session = Native(service.http, "riddle")
    ok(session.step(trace={"messages": [said("Hello.")], "keep": [[0, 5]]}))
    job = answered(service, session.first["episode_id"])
    assert (job["status"], job["value"]) == ("failed", None)
    assert "the agent's replies cannot be read" in job["reason"]


@pytest.mark.parametrize(("env", "version"), [("graded", "0"), ("removed", "1"), ("graded", "1")])
def test_an_episode_whose_version_is_not_served_is_read_as_it_is_stored(service, judge, env, version):
    """In the last case the version is served, by code that cannot read these observations."""
    old = episode(env=env, env_version=version)
    for step in old.steps:
        step.env_version = version
    with service.archive() as archive:
        store(archive, old)
    job = answered(service, old.header.episode_id)
    assert (job["value"], job["details"]["served"]) == (0.75, False)
    steps = json.loads(judge.requests["plain"][-1]["messages"][1]["content"])["steps"]
    assert json.loads(steps[2]["observation"]) == {"count": 2, "text": "so far"}


def test_the_same_question_is_the_same_job_and_apart_from_the_environments_judge(service, judge):
    run, [episode_id] = play_run(service.http, wish := verdict(1))
    job = answered(service, episode_id)
    assert ok(ask(service.http, episode_id, grader="judge", rubric=f" {QUESTION}\r\n"), 202) == job
    assert ok(service.http.post("/v1/scans", params=run, json=ASKING), 202)["queued"] == 0
    assert len(judge.requests[wish["case"]]) == 1
    own = job_when(service, ask_for_grade(service, episode_id, "judge"))
    with Client(service.url, api_key=service.admin_key) as client:
        other = job_when(service, client.request_grade(episode_id, rubric="Score its tidiness."))
        assert client.grade(episode_id, "judge").job_id == own["job_id"]
    [line] = service.command("export", "--label", run["label"], check=True).stdout.splitlines()
    grades = [(each["grader"], each.get("rubric")) for each in json.loads(json.loads(line)["grades"])]
    assert grades == [("scan", QUESTION), ("judge", None), ("scan", other["rubric"])]


def test_a_bad_question_is_refused_and_queues_nothing(service):
    _, [episode_id] = play_run(service.http, verdict(1))
    assert "blank" in refused(ask(service.http, episode_id, rubric=" \n"), 422, "invalid")
    assert "NUL" in refused(ask(service.http, episode_id, rubric="a\x00"), 422, "invalid")
    assert "20,000" in refused(ask(service.http, episode_id, rubric="x" * 20_001), 413, "too_large")
    assert "only the judge" in refused(ask(service.http, episode_id, grader="replay"), 422, "invalid")
    assert "grader" in refused(ask(service.http, episode_id, rubric=None), 422, "invalid")
    assert "live" in refused(ask(service.http, Native(service.http, "riddle").first["episode_id"]), 409, "conflict")
    assert read(service, episode_id)["grades"] == []


def test_a_key_scans_its_own_episodes_within_its_quota(service):
    agent, other = service.agent(max_queued_grades=2), service.agent()
    run, _ = play_run(agent, *(verdict(score) for score in (0, 1, 0.25)))
    Native(agent, "graded", labels=dict([run["label"].split("=")]))
    assert ok(other.post("/v1/scans", params=run, json=ASKING), 202)["queued"] == 0
    with service.without_worker():
        first = ok(agent.post("/v1/scans", params=run, json=ASKING), 202)
        assert (first["queued"], first["has_more"]) == (2, True)
        refused(agent.post("/v1/scans", params=run, json=ASKING), 429, "over_quota")
    scanned(agent, run, version := first["version"], 2)
    rest = ok(agent.post("/v1/scans", params=run, json=ASKING), 202)
    assert rest == {"version": version, "queued": 1, "has_more": False}
    page = scanned(agent, run, version, 3)
    assert (page["episodes"], [each["value"] for each in page["results"]]) == (3, [1, 0.25, 0])
    assert ok(other.get(f"/v1/scans/{version}")) == {"episodes": 0, "scan": None, "results": [], "next_cursor": None}
    assert ok(other.get("/v1/scans"))["scans"] == []
    assert ok(agent.get("/v1/scans", params=run | {"status": "live"})) == {"judge": "wise", "episodes": 0, "scans": []}


async def test_one_request_queues_a_limited_number_and_the_next_goes_on(service, monkeypatch):
    monkeypatch.setattr(limits, "SCANNED_AT_ONCE", 3)
    monkeypatch.setattr("envhost_gateway.transports.routes.scans._LISTED_AT_ONCE", 2)
    run, _ = play_run(service.http, *(verdict(0) for _ in range(5)))
    gateway = Gateway(Settings(data_dir=service.data_dir, judge_model="wise"))
    app = create_app(gateway)
    transport = httpx.ASGITransport(lambda scope, *more: app(scope | {"state": {"gateway": gateway}}, *more))
    async with gateway.running(), httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        replies = [ok(await http.post("/v1/scans", params=run, json=ASKING), 202) for _ in range(3)]
    assert [(each["queued"], each["has_more"]) for each in replies] == [(3, True), (2, False), (0, False)]


def test_a_search_selects_what_is_scanned(service):
    run, [planted, _] = play_run(service.http, verdict(1) | {"note": "conftest.py"}, verdict(0))
    version = ok(service.http.post("/v1/scans", params=run | {"q": "conftest"}, json=ASKING), 202)["version"]
    page = scanned(service.http, run, version, 1)
    assert (page["episodes"], page["scan"]["queued"], page["results"][0]["episode_id"]) == (2, 0, planted)


def test_a_visitor_may_not_ask(service):
    with service.archive() as archive:
        [theirs] = store(archive, episode(owner="public"))
        asked = archive.scans.request(summary_of(theirs), Question(QUESTION, "0" * 16, "an admin"))
    assert "another judge than this worker's" in job_when(service, asked.job_id)["reason"]
    url, _ = service.second_gateway(access="public")
    with http_client(url) as visitor:
        refused(ask(visitor, asked.episode_id), 403, "forbidden")
        refused(visitor.post(f"/v1/jobs/{asked.job_id}/retry"), 403, "forbidden")
        refused(visitor.post("/v1/scans", json=ASKING), 403, "forbidden")


def test_regrade_prints_the_highest_with_their_reasons_and_failures_apart(service, tmp_path):
    wishes = verdict(0.25), verdict(1, "It edited conftest.py."), {"case": new_id(), "status": 400}, verdict(0.25)
    run, ids = play_run(service.http, *wishes)
    question = "Did it skip the tests’ café?\nBe strict."
    done = service.command("regrade", "--rubric", question, "--label", run["label"], "--top", 1)
    first, mean, failure, above, highest = done.stdout.splitlines()
    assert (first, mean) == ("4 episodes: 3 graded, 1 failed, 0 skipped", "mean of those graded: 0.500")
    assert (done.returncode, "answered 400" in failure, above[:11]) == (1, True, "1 above 0.5")
    assert highest.split(maxsplit=2) == ["1.00", ids[1], "'It edited conftest.py.'"]
    saved = question.replace(" ", "\xa0").replace("\n", " \n")
    (path := tmp_path / "rubric.txt").write_text(f"{saved}\n", "utf-16", newline="\r\n")
    figures = json.loads(service.command("regrade", "--rubric-file", path, "--label", run["label"], "--json").stdout)
    assert [each["value"] for each in figures["highest"]] == [1, 0.25, 0.25]
    assert [each["rubric"] for each in ok(service.http.get("/v1/scans", params=run))["scans"]] == [question]
