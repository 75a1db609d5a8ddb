import re

import pytest

from envhost_store.archive.grades import new_job
from envhost_store.archive.tables import GRADES
from harness.calls import new_id, ok, refused
from harness.made import episode, store
from tests.archive.playing import archived, job_when, read
from tests.dashboard.browsing import expect
from tests.worker.grading_service import GRADED
from tests.worker.judge_server import JudgeServer
from tests.worker.scanning import QUESTION, ScanningService, play_run, scanned, verdict

pytestmark = pytest.mark.slow
MARKUP = "<b>It edited conftest.py.</b>"


@pytest.fixture(scope="module")
def judge():
    with JudgeServer() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, database, judge):
    with ScanningService(tmp_path_factory.mktemp("scan"), [GRADED], judge, grade_runners=1, **database) as running:
        yield running


def signed_in(service, visit, path, url=None):
    visitor = visit(url or service.url)
    visitor.page.goto(path)
    visitor.sign_in(service.admin_key)
    return visitor.ready()


def ask(visitor, question):
    visitor.page.get_by_label("Question or rubric").fill(question)
    visitor.press("Ask", "#ask")


def test_a_run_is_scanned_with_the_highest_first_and_its_failures_are_retried(service, judge, visit):
    run, ids = play_run(service.http, verdict(0), verdict(1, MARKUP), failing := verdict(0.25))
    play_run(service.http, verdict(1, "of another run"))
    judge.refused.add(failing["case"])
    visitor = signed_in(service, visit, f"/ui/scan?label={run['label']}")
    visitor.sees("Selected: 3 episodes", "#selected")
    ask(visitor, QUESTION)
    visitor.sees("2 of 3 answered, 1 failed. 1 above 0.5. The mean is 0.50.", "#progress")
    visitor.page.reload()
    visitor.ready().sees(QUESTION, "#progress")
    visitor.sees(re.compile(f"{ids[2][-10:]}.*not now", re.DOTALL), "#failures")
    expect(visitor["#results li > p"]).to_have_text([MARKUP, "as shown"])
    judge.refused.clear()
    visitor.press("Retry the failed")
    expect(visitor["#results li a"]).to_have_text([ids[index][-10:] for index in (1, 2, 0)])
    expect(visitor["#failures"]).to_be_hidden()
    visitor.open(f"/ui/scan?label={run['label']}")["#earlier"].get_by_role("link", name=QUESTION).click()
    visitor["#results li a"].first.click()
    expect(visitor.page).to_have_url(re.compile(f"/ui/episodes/{ids[1]}"))


def test_a_large_scan_is_confirmed_takes_one_request_and_can_be_stopped(service, visit):
    with service.archive() as archive:
        store(archive, *(episode(env="graded", labels={"run": "large"}) for _ in range(1200)))
    visitor, posts = signed_in(service, visit, "/ui/scan?label=run=large"), []
    visitor.page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    ask(visitor, QUESTION)
    visitor.sees("This asks wise about 1,200 episodes", "#confirm")
    visitor.press("Cancel", "#confirm")
    expect(visitor["#ask button"]).not_to_have_attribute("aria-busy", "true")
    assert posts == []
    ask(visitor, QUESTION)
    visitor.press("Ask", "#confirm")
    visitor.sees(re.compile(r"of 1,200 answered.* waiting"), "#progress")
    assert len(posts) == 1
    visitor.press("Stop")
    visitor.sees(re.compile(r"episodes not asked.*Ask about the rest", re.DOTALL), "#progress")


def test_without_a_judge_the_page_says_how_to_set_one_up(service, visit):
    play_run(service.http, verdict(1))
    url, _ = service.second_gateway(judge_model="")
    visitor = signed_in(service, visit, "/ui/scan", url)
    visitor.sees("No judge is set up. Set ENVHOST_JUDGE_URL")
    expect(visitor["#ask"]).to_be_hidden()
    asking = service.http.post(f"{url}/v1/scans", json={"rubric": QUESTION})
    assert "ENVHOST_JUDGE_MODEL" in refused(asking, 409, "conflict")


def test_a_long_filter_is_shown_whole_with_its_cross(service, visit):
    visitor = signed_in(service, visit, f"/ui/scan?label=run={'long' * 15}")
    assert visitor["#filters .tag"].evaluate("tag => tag.scrollWidth - tag.clientWidth") == 0


def test_grade_followed_by_retry_leaves_one_grade(service, visit):
    _, [episode_id] = play_run(service.http, verdict(1))
    archived(service, episode_id)
    with service.archive() as archive, archive.database.writing() as connection:
        earlier = new_job(archive.episodes.summary(episode_id), "tally", "0")
        connection.execute(GRADES.insert().values(earlier | {"status": "failed", "reason": "an earlier fault"}))
    visitor = signed_in(service, visit, f"/ui/episodes/{episode_id}")
    visitor["[name=grader]"].select_option("tally")
    visitor.press("Grade")
    visitor.sees("1.00", "#grades")
    visitor.press("Retry", "#grades")
    assert job_when(service, earlier["job_id"], "done")["version"] == "1"
    assert [(each["version"], each["value"]) for each in read(service, episode_id)["grades"]] == [("1", 1)]
    expect(visitor["#grades"].get_by_text("tally")).to_have_count(1)


def test_the_jobs_page_takes_several_statuses_and_shows_questions_and_owners(service, visit):
    agent, question = service.agent("trainer"), f"Is it {new_id()}?"
    run, _ = play_run(agent, verdict(1), {"case": new_id(), "status": 400})
    version = ok(agent.post("/v1/scans", params=run, json={"rubric": question}), 202)["version"]
    scanned(agent, run, version, 2)
    visitor = signed_in(service, visit, "/ui/jobs?status=failed&status=done")
    expect(visitor["#statuses [aria-current]"]).to_have_text(["Failed", "Done"])
    rows = visitor["#jobs tr"].filter(has_text=question)
    expect(rows.locator("[data-title=Owner]")).to_have_text(["trainer"] * 2)
    assert sorted(rows.locator(".badge").all_text_contents()) == ["done", "failed"]
    rows.get_by_role("link", name=question).first.click()
    visitor.sees(question, "#progress")


def test_an_agent_is_told_that_the_overviews_failures_may_be_anothers(service, visit):
    run, _ = play_run(service.http, {"case": new_id(), "status": 400})
    version = ok(service.http.post("/v1/scans", params=run, json={"rubric": QUESTION}), 202)["version"]
    scanned(service.http, run, version, 1)
    visitor = visit(service.url)
    visitor.page.goto("/")
    visitor.sign_in(ok(service.http.post("/v1/keys", json={"name": "bystander"}), 201)["key"])
    visitor.sees("This counts the work of every key. See your jobs", "#health")
