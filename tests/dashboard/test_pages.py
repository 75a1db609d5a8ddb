import re

import pytest

from harness.calls import Native, ok
from harness.service import COUNTER, eventually, kill
from tests.dashboard.browsing import expect
from tests.dashboard.parrot import MARKUP
from tests.worker.grading_service import GRADED, GradingService

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    envs = (GRADED, COUNTER, "tests.dashboard.parrot:Parrot")
    with GradingService(tmp_path_factory.mktemp("pages"), envs, train_runners=0) as running:
        yield running


def test_an_empty_page_says_what_to_do_next(service, visit):
    visitor = visit(service.url)
    advice = {"/": "Play one", "/ui/episodes": "Play one", "/ui/jobs": "press Grade", "/ui/runs": "Press New run"}
    for path, words in (advice | {"/ui/keys": "press Create key", "/ui/playground": "Press Reset"}).items():
        visitor.open(path).sees(words, ".empty")


def test_the_overview_draws_steps_and_says_when_an_environment_stops(service, visit):
    visitor = visit(service.url).open("/")
    visitor.sees("All is well", "#health")
    session = Native(service.http, "counter")
    for _ in range(15):
        ok(session.step())
    eventually(lambda: round(5 * sum(filter(None, visitor.chart("#steps")["counter"]))) == 15)
    supervisor = service.processes()[0]
    supervisor.suspend()
    try:
        kill(service.processes(COUNTER))
        visitor.sees("The environment counter does not answer", "#health")
        expect(visitor["#envs tr"].filter(has_text="counter")).to_contain_text("down")
    finally:
        supervisor.resume()
    visitor.sees("All is well", "#health")


def test_episodes_are_filtered_and_the_link_keeps_the_filter(service, visit):
    wanted = Native(service.http, "graded", task="more", options={"goal": 1}, labels={"batch": "a&b"})
    others = [Native(service.http, "graded", task="add", options={"goal": 1}, labels={"batch": "a&b"})]
    others.append(Native(service.http, "graded", task="more", options={"goal": 1}, labels={"batch": "c"}))
    for session in (wanted, *others):
        ok(session.step())
    Native(service.http, "graded", task="more", labels={"batch": "a&b"})
    visitor = visit(service.url).open("/ui/episodes")
    for name, value in {"env": "graded", "task": "more", "status": "finished"}.items():
        visitor[f"[name={name}]"].select_option(value)
    visitor.fill_in("#filters", {"label": "batch=a&b", "score_from": 0.5})
    visitor.press("Filter")
    visitor.page.wait_for_url(re.compile("min_score"))
    other = visit(service.url).open(visitor.page.url)
    expect(other["#episodes tbody td:first-child"]).to_have_text([wanted.first["episode_id"][-10:]])
    expect(other["[name=task]"]).to_have_value("more")
    other.open("/ui/episodes?env=graded&max_score=0.5").sees("No episode matches")


def test_a_live_episode_is_followed_past_a_page_of_steps_and_ended(service, visit):
    session = Native(service.http, "counter")
    visitor = visit(service.url).open(f"/ui/episodes/{session.first['episode_id']}")
    ok(service.http.post("/v1/batch", json={"ops": [{"op": "step", "session_id": session.id, "action": {}}] * 120}))
    visitor.sees("Step 120", "#step")
    visitor["#pager"].get_by_text("Earlier").click()
    visitor.sees("Step 99", "#step")
    visitor.page.keyboard.press("j")
    visitor.sees("Step 100", "#step")
    visitor.sees(re.compile(r"Count\s+100"), "#view")
    visitor.press("End session")
    visitor.press("End it")
    visitor.sees("This episode was abandoned")
    assert session.latest().status_code == 404


def test_a_failed_grade_shows_its_reason_and_is_retried(service, visit):
    session = Native(service.http, "graded", options={"goal": 1})
    ok(session.step({"extra": {"gate": "retried"}}))
    (gate := service.folder / "retried").write_text("refuse")
    visitor = visit(service.url).open(f"/ui/episodes/{session.first['episode_id']}")
    visitor["[name=grader]"].select_option("gated")
    visitor.press("Grade")
    visitor.sees("the gate says no", "#grades")
    visitor.open("/").sees("1 grading job failed in the last hour", "#health")
    gate.write_text("pass")
    visitor.open("/ui/jobs?status=failed").sees("the gate says no")
    visitor.press("Retry")
    visitor.sees("No job is failed")
    visitor.open("/ui/jobs").sees(re.compile(r"done.*0\.50", re.DOTALL), "#jobs")


def test_a_run_is_started_stopped_resumed_and_compared(service, visit):
    visitor = visit(service.url).open("/ui/runs")
    visitor.press("New run")
    visitor["[name=kind]"].select_option("grpo")
    visitor.sees(re.compile(r"No worker can train.*pip install"), "#capacity")
    visitor["[name=kind]"].select_option("eval")
    visitor["[name=env]"].select_option("counter")
    visitor["[name=run_id]"].fill("long")
    visitor["[name=episodes]"].fill("1000000")
    visitor["[name=more]"].fill('{"options": {"goal": 40}}')
    visitor.press("Start")
    expect(visitor["#curves canvas"].first).to_have_attribute("aria-label", re.compile(r"Reward: long, latest \d"))
    visitor.press("Stop")
    visitor.sees("stopped", "#title")
    played = len(ok(service.http.get("/v1/runs/long"))["points"])
    visitor.press("Resume")
    eventually(lambda: len(ok(service.http.get("/v1/runs/long"))["points"]) > played)
    visitor.press("Stop")
    visitor.sees("stopped", "#title")

    ok(service.http.put("/v1/runs/trained", json={"kind": "grpo", "env": "counter", "status": "done"}))
    points = [{"step": n, "values": {"reward": n, "safety": 0, "kl": n / 4, "entropy": 1}} for n in (1, 2, 3)]
    ok(service.http.post("/v1/runs/trained/points", json={"points": points}))
    visitor.open("/ui/runs")
    for name in ("long", "trained"):
        visitor.page.get_by_label(f"Compare {name}").check()
    visitor.press("Compare")
    expect(visitor["#curves h2"]).to_contain_text(["Reward", "Safety", "KL divergence", "Entropy"])
    rewards = visitor.chart("#curves")
    assert (rewards.keys(), rewards["trained"]) == ({"long", "trained"}, [1, 2, 3])


def test_a_run_that_lost_episodes_or_was_killed_does_not_look_like_a_clean_one(service, visit):
    figures = {"episodes": 8, "crashed": 6, "failed": 0, "mean_score": 1.0, "mean_score_floor": 0.25}
    record = {"kind": "eval", "env": "counter"}
    ok(service.http.put("/v1/runs/sore", json=record | {"status": "degraded", "summary": figures}))
    ok(service.http.put("/v1/runs/killed", json=record | {"summary": {"heartbeat_s": 0.001}}))
    values = [{"failed": 1, "prompt_tokens": 30}, {"under_way": 1, "prompt_tokens": 12}]
    points = [{"step": step, "values": each} for step, each in enumerate(values)]
    ok(service.http.post("/v1/runs/killed/points", json={"points": points}))
    visitor = visit(service.url).open("/ui/runs")
    visitor.sees(re.compile(r"degraded.*6 crashed, floor 0\.25", re.DOTALL), "#runs")
    visitor.open("/ui/runs/sore").sees("of 8, 6 crashed", "#notices")
    visitor.sees(re.compile(r"Score floor\s*0\.25"), "#tiles")
    visitor.open("/ui/runs/sore?against=killed").sees(re.compile(r"tokens\.prompt\D*42"), "#results")
    for words in ("sore lost episodes", "killed was interrupted", "of 1, 1 failed"):
        visitor.sees(words, "#notices")


def test_markup_is_shown_as_text_on_every_page_even_without_the_policy(service, visit):
    visitor = visit(service.url, bypass_csp=True, viewport={"width": 380, "height": 800})

    def shows_text(*places):
        for place in places:
            expect(visitor[place].first).to_contain_text(MARKUP)
        assert visitor["main img, main script"].count() == 0
        assert visitor.page.evaluate("window.struck") is None
        assert visitor.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "too wide for the window"

    visitor.play("parrot")
    shows_text("#about", "#instructions", "[name=task]", "#view h2", "#view p", "#view pre", "#view th", "#view td")
    shows_text(".editor", ".diff", ".graph title")
    assert visitor.chart("#view") == {MARKUP: [1, None, 3]}
    assert visitor[".diff span:nth-child(3)"].all_text_contents() == [" ", "-", "+", " ", " ", "+"]
    visitor.step(say=MARKUP)
    shows_text("#history", "#progress")

    session = Native(service.http, "parrot", labels={"note": MARKUP}, graders=["refuse"])
    ok(session.step({"say": MARKUP}))
    visitor.open(f"/ui/episodes/{session.first['episode_id']}?step=1")
    shows_text("#facts", "#steps", "#step", "#view", "#grades")
    ok(service.http.put("/v1/runs/<img src=x>", json={"kind": MARKUP, "env": MARKUP, "settings": {MARKUP: MARKUP}}))
    ok(service.http.post("/v1/runs/<img src=x>/points", json={"points": [{"step": 0, "values": {MARKUP: 1}}]}))
    ok(service.http.post("/v1/keys", json={"name": MARKUP}), 201)
    pages = {"/": "#latest", "/ui/episodes": "#episodes", "/ui/jobs": "#jobs", "/ui/runs": "#runs", "/ui/keys": "#keys"}
    for path, place in (pages | {"/ui/runs/<img src=x>": "#settings"}).items():
        visitor.open(path)
        shows_text(place)


def test_the_policy_forbids_inline_scripts_and_those_of_another_origin(service, visit):
    visitor = visit(service.url).open("/ui/jobs")
    add = """fields => new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective), { once: true });
        document.head.append(Object.assign(document.createElement("script"), fields));
    })"""
    ours_by_another_name = f"http://localhost:{service.port}/ui/static/theme.js"
    for script in ({"text": "window.struck = 1"}, {"src": ours_by_another_name}):
        assert visitor.page.evaluate(add, script) == "script-src-elem"
    assert visitor.page.evaluate("window.struck") is None
    visitor.context.close()
    visitor.errors.clear()


def test_the_theme_follows_the_system_until_it_is_chosen(service, visit):
    visitor = visit(service.url, color_scheme="dark").open("/")
    expect(visitor["html"]).to_have_css("color-scheme", "dark")
    visitor.press("Light / dark")
    expect(visitor.open("/ui/jobs")["html"]).to_have_css("color-scheme", "light")


def test_a_page_says_when_it_loses_the_gateway_and_recovers(service, visit):
    visitor = visit(service.url).open("/ui/jobs")
    visitor.context.set_offline(True)
    visitor.sees("What you see may be out of date", "#outage")
    visitor.context.set_offline(False)
    expect(visitor["#outage"]).to_be_hidden()
    visitor.expects_errors("ERR_INTERNET_DISCONNECTED")
