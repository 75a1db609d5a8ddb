"""The pages of runs, in `keys` mode, with evaluations that the service plays against a fake model."""

import contextlib
import itertools
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from msgspec import Raw

from envhost import Client
from envhost.wire import encode
from envhost_store.archive.archive import Archive
from envhost_store.archive.entries import Run
from harness.calls import ok, refused
from harness.service import COUNTER, Service, eventually
from tests.dashboard.browsing import expect
from tests.evaluation.conftest import SUMS
from tests.evaluation.fake_model import FakeModel, right_answer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory, database):
    with Service(tmp_path_factory.mktemp("runs"), [SUMS, COUNTER], access="keys", **database) as running:
        running.key = running.command("keys", "create", "ops", "--admin", check=True).stdout.strip()
        running.http.headers["Authorization"] = f"Bearer {running.key}"
        running.database = database.get("database_url") or f"sqlite:///{running.data_dir}/archive.sqlite"
        yield running


@pytest.fixture
def admin(service, visit):
    visitor = visit(service.url)
    visitor.page.goto("/ui/runs")
    visitor.sign_in(service.key)
    return visitor.ready()


@pytest.fixture
def model():
    with FakeModel() as running:
        yield running


def only_for(episodes, otherwise):
    """Right answers in so many one-step episodes, and `otherwise` in the rest."""
    asked = itertools.count()
    return lambda request: right_answer(request) if next(asked) < episodes else otherwise


def submit(admin, run_id, base_url, **more):
    if not admin["#starting"].is_visible():
        admin.press("New run")
    admin["[name=env]"].select_option("sums")
    admin["[name=policy]"].select_option("llm")
    more = json.dumps({"options": {"rounds": 1}, "model": {"retries": 0}} | more)
    fields = {"run_id": run_id, "episodes": "12", "model_name": "fake", "base_url": base_url, "more": more}
    for name, text in fields.items():
        admin[f"[name={name}]"].fill(text)
    admin.press("Start")


def play(service, run_id, env="sums", **settings):
    job = {"kind": "eval", "env": env, "run_id": run_id, "settings": {"policy": "random", "episodes": 12} | settings}
    ok(service.http.post("/v1/run-jobs", json=job), 202)


def ended(service, *run_ids):
    def have_ended():
        jobs = ok(service.http.get("/v1/run-jobs"))["jobs"]
        return all(job["status"] == "ended" for job in jobs if job["run_id"] in run_ids)

    eventually(have_ended, 120, "the end of the runs")


def test_a_run_whose_model_failed_says_why_and_resume_plays_those_episodes_again(service, admin, model):
    model.answer = only_for(3, 503)
    submit(admin, "outage", model.url)
    admin.sees("degraded", "#title")
    admin.sees(re.compile(r"Episodes played\s+3\s+of 12; 9 failed"), "#tiles")
    admin.sees(re.compile(r"9 failed\s+the model at \S+ answered 503"), "#reasons")

    record = ok(service.http.get("/v1/runs/outage"))
    as_released = {name: record[name] for name in ("kind", "env", "settings", "summary")} | {"status": "done"}
    for name in ("reasons", "crashed", "mean_score_floor"):
        del as_released["summary"][name]
    ok(service.http.put("/v1/runs/outage", json=as_released))
    ok(service.http.put("/v1/runs/by-hand", json=as_released))
    admin.open("/ui/runs/by-hand").sees(re.compile(r"again, run the same command.*--out"), "#notices")
    admin.open("/ui/runs").sees(re.compile(r"outage.*degraded\s+3 of 12 played.*Resume", re.DOTALL), "#runs")
    admin.open("/ui/runs/outage").sees("degraded", "#title")
    admin.sees(re.compile(r"9 failed\s+This run did not record why"), "#reasons")

    model.answer, asked = right_answer, len(model.requests)
    admin.press("Resume")
    admin.sees("done", "#title")
    admin.sees(re.compile(r"Episodes played\s+12\s+of 12\s+Mean score\s+1\s"), "#tiles")
    assert len(model.requests) - asked == 9
    expect(admin["#reasons"]).to_be_empty()
    expect(admin["#controls"]).to_have_text("Delete")


def test_unusable_replies_are_counted_and_lead_to_their_episodes(admin, model):
    model.answer = only_for(2, "Lovely weather.")
    submit(admin, "chatty", model.url)
    admin.sees("done", "#title")
    admin.sees("30 replies could not be used, and 10 episodes were forfeited", "#notices")
    admin.sees(re.compile(r"10 forfeited\s+the reply at step 1 could not be used"), "#reasons")
    admin.sees("which include any that failed in an outage", "#notices")
    admin.page.get_by_role("link", name="See the unfinished episodes").click()
    expect(admin["main tbody tr"]).to_have_count(10)
    admin.sees("Status abandoned or forfeited", "#in-force")
    admin.page.go_back()
    admin["#reasons a"].first.click()
    admin.sees("reply at step 1 could not be used")


def test_a_run_with_samples_has_groups_and_its_list_fits_with_the_owners(service, admin):
    admin.press("New run")
    admin["[name=env]"].select_option("sums")
    for name, text in {"run_id": "sampled", "episodes": "6", "samples": "3"}.items():
        admin[f"[name={name}]"].fill(text)
    admin.press("Start")
    admin.sees("done", "#title")
    admin["#links"].get_by_role("link", name="Statistics").click()
    admin.sees("2 groups", "#group-count")
    admin.open("/ui/episodes?label=run=sampled").sees("run sampled", "#episodes")
    assert admin["#episodes .scroll"].evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_comparison_agrees_with_the_command_and_warns_of_what_differs(service, admin, model):
    model.answer = only_for(9, '{"answer": 0}')
    play(service, "guess", options={"rounds": 1})
    play(service, "model", options={"rounds": 1}, policy="llm", model={"name": "fake", "base_url": model.url})
    ended(service, "guess", "model")
    variables = service.variables | {"ENVHOST_API_KEY": service.key}
    printed = json.loads(service.command("compare", "guess", "model", "--json", env=variables, check=True).stdout)
    assert ok(service.http.get("/v1/runs/guess/comparison?against=model"))["comparison"] == printed
    admin.open("/ui/runs/guess?against=model").sees("model scores higher than guess", "#comparison")
    low, high = printed["ci95"]
    admin.sees(
        re.compile(rf"\+0\.750\s+95% interval \+{low:.3f} to \+{high:.3f}.*Pairs\s+12\s", re.DOTALL), "#comparison"
    )

    guess = ok(service.http.get("/v1/runs/guess"))

    def against_a_copy(env="sums", summary=None, **settings):
        summary = guess["summary"] | {"run_id": "copy", "env": env} | (summary or {})
        record = {"kind": "eval", "env": env, "status": "done", "settings": guess["settings"] | settings}
        ok(service.http.put("/v1/runs/copy", json=record | {"summary": summary}))
        ok(service.http.post("/v1/runs/copy/points", json={"points": guess["points"]}))
        return ok(service.http.get("/v1/runs/guess/comparison?against=copy"))

    same = against_a_copy()
    assert (same["differences"], same["comparison"]["verdict"]) == ([], "These episodes do not tell the scores apart.")
    assert "no task and seed in common" in against_a_copy(seed=100)["problem"]
    parity = {"by_task": {"parity": guess["summary"]["by_task"]["add"]}}
    for change, warning in [
        ({"summary": {"env_version": "2"}}, "The versions differ"),
        ({"tasks": ["parity"], "summary": parity}, "The tasks differ: guess has add, and copy has parity"),
        ({"split": "train"}, "The splits differ"),
        ({"options": {}}, 'The options differ: guess has {"rounds": 1}, and copy has none'),
        ({"env": "counter"}, "The environments differ: guess has sums, and copy has counter"),
    ]:
        found = against_a_copy(**change)
        assert ([warning in each for each in found["differences"]], found["comparison"]) == ([True], None)
    admin.open("/ui/runs/guess?against=copy")
    admin.sees(re.compile(r"The environments differ.*There is no verdict", re.DOTALL), "#comparison")
    expect(admin["#comparison .tile"]).to_have_count(0)


def test_links_and_the_search_keep_to_the_owner_who_is_shown_by_name(service, admin):
    owners = {}
    for name in ("ada", "bob"):
        key = ok(service.http.post("/v1/keys", json={"name": name}), 201)
        with Client(service.url, key["key"]) as client:
            client.save_run("shared", kind="grpo", env="counter", status="done")
            client.create("counter", labels={"run": "shared"}).close()
            owners[name] = client.run("shared").owner
    admin.open("/ui/runs")
    admin["#runs tr"].filter(has_text="ada").get_by_role("link").click()
    admin.sees("by ada", "#about")
    filters = {"label": ["run=shared"], "owner": [owners["ada"]]}
    for text, page in {"Its episodes": "episodes", "Statistics": "stats", "Ask the judge": "scan"}.items():
        link = urlsplit(admin["#links"].get_by_text(text).get_attribute("href"))
        assert (link.path, parse_qs(link.query)) == (f"/ui/{page}", filters)
    admin["#links"].get_by_text("Its episodes").click()
    expect(admin["main tbody tr"]).to_have_count(1)
    admin.page.go_back()
    admin.ready().page.get_by_label("Search its actions and traces").fill("a&b")
    admin.press("Search")
    admin.page.wait_for_url("**/ui/episodes?*")
    assert parse_qs(urlsplit(admin.page.url).query) == filters | {"q": ["a&b"]}


def test_wrong_settings_are_refused_beside_the_form(service, admin, model):
    for base_url, more, refusal in [
        ("http://ada:hunter2@127.0.0.1:1/v1", {}, re.compile("The model's URL is not valid.*OPENAI_API_KEY")),
        (model.url, {"episodez": 3}, "The setting 'episodez' is unknown. Did you mean 'episodes'?"),
        (model.url, {"options": {"rounds": 9}}, "The options are not valid for sums: rounds"),
    ]:
        submit(admin, "wrong", base_url, **more)
        admin.sees(refusal, "#refusal")
    admin.expects_errors("422")
    llm = {"policy": "llm", "model": {"name": "m", "base_url": f"{model.url}?key=hunter2"}}
    for kind, settings, words in [
        ("eval", llm, "no password and no query"),
        ("eval", {"policy": "random", "tasks": ["ad"]}, "no task 'ad'; choose from add, parity"),
        ("eval", {"policy": "random", "episodes": 0}, "'episodes' is not valid"),
        ("eval", {"policy": "oracle"}, "cannot play the oracle"),
        ("eval", {"policy": "llm"}, "needs a model"),
        ("eval", {}, "'policy' is missing"),
        ("grpo", {"task": "ad"}, "no task 'ad'"),
        ("grpo", {"adapt": "head"}, "names no actions to choose from"),
        ("reinforce", {"dataset": "https://ada:hunter2@127.0.0.1/rows"}, "leave out the password"),
    ]:
        job = {"kind": kind, "env": "sums", "run_id": "wrong", "settings": settings}
        message = refused(service.http.post("/v1/run-jobs", json=job), 422, "invalid")
        assert words in message and "hunter2" not in message
    refused(service.http.get("/v1/runs/wrong"), 404, "not_found")


def test_a_password_is_neither_stored_nor_shown_from_an_old_record(service, admin):
    settings = {"model": {"name": "m", "base_url": "http://ada:hunter2@127.0.0.1:1/v1?k=hunter2"}}
    ok(service.http.put("/v1/runs/new", json={"kind": "eval", "env": "sums", "settings": settings}))
    archive = Archive(service.database)
    with contextlib.closing(archive.database):
        assert b"hunter2" not in bytes(archive.runs.newest(1, run_id="new")[0].settings)
        archive.runs.save(Run("old", "local", "eval", "sums", "failed", Raw(encode(settings)), Raw(b"{}"), 1, 1))
    admin.open("/ui/runs/old").sees("http://[secret]@127.0.0.1:1/v1?[secret]", "#settings")
    assert "hunter2" not in service.http.get("/v1/runs").text


def test_a_run_is_deleted_once_it_has_stopped_and_its_name_starts_afresh(service, admin):
    play(service, "doomed", "counter", episodes=10**6, options={"goal": 50})
    admin.open("/ui/runs/doomed")
    expect(admin["#curves canvas"].first).to_be_visible()
    owner = ok(service.http.get("/v1/runs/doomed"))["owner"]
    assert "Stop it" in refused(service.http.delete("/v1/runs/doomed", params={"owner": owner}), 409, "conflict")
    admin.press("Stop")
    admin.press("Delete")
    admin.sees(re.compile("Its episodes.*stay"), "#confirm")
    admin.press("Delete the run")
    admin.page.wait_for_url("**/ui/runs")
    assert ok(service.http.get("/v1/sessions", params={"owner": owner}))["sessions"] == []
    assert ok(service.http.get("/v1/episodes", params={"owner": owner}))["episodes"]
    admin.open("/ui/runs/doomed").sees("It was deleted, or it has not been recorded yet")
    admin.expects_errors("404")
    play(service, "doomed", episodes=1)
    ended(service, "doomed")
    run = ok(service.http.get("/v1/runs/doomed"))
    assert (run["status"], len(run["points"])) == ("done", 1)


def test_only_a_silent_run_of_ones_own_is_deleted_and_its_process_goes_on(service):
    key = ok(service.http.post("/v1/keys", json={"name": "trainer"}), 201)["key"]
    as_trainer = {"Authorization": f"Bearer {key}"}
    ok(service.http.put("/v1/runs/the-admins", json={"kind": "grpo", "env": "sums", "status": "done"}))
    refused(service.http.delete("/v1/runs/the-admins", headers=as_trainer), 404, "not_found")
    with Client(service.url, key) as client:
        client.save_run("alive", kind="grpo", env="sums")
        refused(service.http.delete("/v1/runs/alive", headers=as_trainer), 409, "conflict")
        client.save_run("alive", kind="grpo", env="sums", summary={"heartbeat_s": 1e-6})
        client.add_points("alive", [{"step": 1, "values": {"reward": 1}}])
        refused(service.http.delete("/v1/runs/alive"), 404, "not_found")
        assert service.http.delete("/v1/runs/alive", headers=as_trainer).status_code == 204
        client.add_points("alive", [{"step": 2, "values": {"reward": 2}}])
        assert [point.step for point in client.run("alive").points] == [2]


def test_the_list_says_when_it_is_cut(service, admin):
    expect(admin["#cut"]).to_be_empty()
    for number in range(201):
        ok(service.http.put(f"/v1/runs/many-{number}", json={"kind": "grpo", "env": "sums", "status": "done"}))
    admin.open("/ui/runs").sees("These are the newest 200 runs, and there are more", "#cut")
    expect(admin["#runs tbody tr"]).to_have_count(200)
