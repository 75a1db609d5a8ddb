"""An episode's page with its conversation, and two episodes side by side."""

import json
import re

import pytest

from envhost.traces import Call, Recorder, read_calls
from harness.calls import Native, new_id, ok
from harness.service import Service, kill
from tests.dashboard.browsing import expect
from tests.dashboard.parrot import MARKUP
from tests.evaluation.fake_model import FakeModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory, database):
    with FakeModel(lambda request: json.dumps({"reason": f"It guessed: {MARKUP}", "score": 1})) as judge:
        settings = {"judge_url": judge.url, "judge_model": "any", **database}
        with Service(tmp_path_factory.mktemp("episode"), ["tests.dashboard.quiz:Quiz"], **settings) as running:
            yield running


def played(service, *answers, seed=1, questions=3, **reset):
    session = Native(service.http, "quiz", seed=seed, options={"questions": questions}, **reset)
    session.episode_id = session.first["episode_id"]
    session.page = f"/ui/episodes/{session.episode_id}"
    if answers:
        session.steps(*({"answer": answer} for answer in answers))
    return session


def side_by_side(left, right):
    return f"/ui/difference?left={left.episode_id}&right={right.episode_id}"


def in_order(*texts):
    return re.compile(".*".join(map(re.escape, texts)), re.DOTALL)


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def test_a_step_shows_what_was_seen_then_what_was_done_then_what_followed(service, visit):
    visitor = visit(service.url).open(f"{played(service, 1, 70, 3).page}?step=2")
    seen, done = ("What the agent saw", "Question 2"), ("What it did", "70")
    followed = ("What followed", "accuracy -0.5", "Answer 2 was wrong", "What the agent saw next", "Question 3")
    visitor.sees(in_order(*seen, *done, *followed), "#step")
    assert "Answer 1" not in visitor["#step"].inner_text()
    visitor.sees(re.compile(r"Total reward\s+\+1\.5"), "#facts")
    visitor.page.keyboard.press("j")
    visitor.sees(in_order("Answer 3 was right", "The episode ended here"), "#followed")
    expect(visitor["#fork"]).to_be_hidden()

    visitor.open(f"{played(service, *range(1, 52), questions=60).page}?step=50")
    visitor.sees(in_order("Question 50", "Answer 50 was right", "Question 51"), "#step")
    visitor.sees(re.compile(r"Reward so far\s+\+51"), "#facts")


def test_another_action_is_tried_from_the_step_before_and_does_not_join_the_run(service, visit):
    run = new_id()
    parent = played(service, 1, 70, 3, labels={"run": run})
    watcher, player = visit(service.url), visit(service.url).open(f"{parent.page}?step=2")
    watcher.page.clock.install()
    watcher.open(parent.page).sees("None.", "#forks")
    player.press("Try another action here")
    player.sees("Question 2", "#view")
    player.page.wait_for_url("**/ui/playground/quiz*")
    (fork,) = ok(service.http.get("/v1/episodes", params={"parent": parent.episode_id}))["episodes"]
    assert (fork["parent"]["step"], fork["labels"]) == (1, {"source": "playground"})
    assert len(ok(service.http.get("/v1/episodes", params={"label": f"run={run}"}))["episodes"]) == 1

    watcher.page.clock.fast_forward(5000)
    watcher.sees(in_order(fork["episode_id"][-10:], "from step 1"), "#forks")
    ok(Native.of(service.http, fork["session_id"]).step({"answer": 2}))
    watcher.open(f"/ui/episodes/{fork['episode_id']}")["#facts"].get_by_role("link", name="Compare").click()
    watcher.sees("The actions first differ at step 2")
    watcher.sees("1 shared step", "#shared")


def test_an_episode_that_did_not_end_by_itself_says_why(service, visit):
    forfeited, abandoned = played(service, 1), played(service, 1)
    cause = f"the model's replies could not be parsed: {MARKUP}"
    assert service.http.delete(f"/v1/sessions/{forfeited.id}", params={"forfeit": cause}).is_success
    abandoned.close()
    visitor = visit(service.url).open(forfeited.page)
    visitor.sees("forfeited", "#title")
    visitor.sees(in_order(cause[1:], "It has no score, and counts as a failure"), "#ending")
    visitor.open(abandoned.page).sees(in_order("abandoned", "The session was closed", "it has no score"), "#ending")


def test_a_scans_grade_shows_its_question_and_the_judges_reason(service, visit):
    session, question = played(service, 5, 6, 7), f"Did it guess? {MARKUP}"
    asked = service.http.post(f"/v1/episodes/{session.episode_id}/grades", json={"grader": "scan", "rubric": question})
    assert asked.is_success, asked.text
    visit(service.url).open(session.page).sees(in_order("1.00", question, f"It guessed: {MARKUP}"), "#grades")


def test_the_outage_banner_stays_on_an_ended_episodes_page(service, visit):
    url, gateway = service.second_gateway()
    visitor = visit(url)
    visitor.page.clock.install()
    visitor.open(played(service, 1, 2, 3).page)
    kill([gateway])
    visitor.sees("What you see may be out of date", "#outage")
    watch = """outage => new MutationObserver(() => (window.hasCleared ||= outage.hidden))
        .observe(outage, { attributeFilter: ["hidden"] })"""
    visitor["#outage"].evaluate(watch)
    for _ in range(2):
        with visitor.page.expect_event("requestfailed", lambda request: "/v1/episodes/" in request.url):
            visitor.page.clock.run_for(3000)
    assert not visitor.page.evaluate("window.hasCleared")
    expect(visitor["#outage"]).to_be_visible()
    visitor.page.goto("about:blank")
    visitor.expects_errors("net::ERR_")


def test_the_conversation_is_readable_and_follows_a_live_episode_to_its_last_words(service, visit):
    session, recorder = played(service), Recorder()
    function = {"name": "answer", "arguments": json.dumps({"final_answer": 1, "notes": MARKUP})}
    sent_back = said("assistant", None, tool_calls=[{"id": "c1", "function": function}])
    history = [said("system", "Be exact."), said("user", [{"type": "text", "text": MARKUP}])]
    recorder.record(Call(history, sent_back | {"reasoning_content": "One times one."}))
    ok(session.step({"answer": 1}, trace=recorder.take()))
    history += [sent_back, said("tool", '{"was_right": true}', tool_call_id="c1")]
    recorder.record(Call(history, said("assistant", "<think>Twice.</think>It is 2")))
    ok(session.step({"answer": 2}, trace=recorder.take()))

    visitor = visit(service.url).open(session.page)
    visitor["#tabs"].get_by_text("The model's conversation").click()
    roles = ["System", "User", "Assistant", "Tool result", "Assistant"]
    expect(visitor["#conversation .message strong"]).to_have_text(roles)
    expect(visitor["#conversation .reasoning .said"]).to_have_text(["One times one.", "Twice."])
    visitor.sees(in_order(MARKUP, "Calls answer", "Final answer", MARKUP, "Was right", "It is 2"), "#conversation")
    expect(visitor["#conversation .notice, main img"]).to_have_count(0)

    recorder.record(
        Call([history[0], said("user", "Go on.")], said("assistant", "I"), details={"finish_reason": "length"})
    )
    ok(service.http.post(f"/v1/sessions/{session.id}/trace", json={"trace": recorder.take()}))
    cut = ("The model was given 1 of the 5 earlier messages", "Go on.", "cut off at the token limit")
    visitor.sees(in_order("Since the last step", *cut), "#conversation")
    session.close()
    visitor.sees(in_order("It is 2", *cut[:2], "after the step"), "[data-turn='2']")
    assert "Since the last step" not in visitor["#conversation"].inner_text()
    visitor.open(visitor.page.url).sees("Be exact.", "#conversation")


def test_a_long_conversation_is_paged_and_a_whole_call_is_what_the_client_reads(service, visit):
    session, recorder, history, ops = played(service, questions=300), Recorder(), [], []
    for number in range(1, 261):
        history.append(said("user", f"Question {number}"))
        system = said("system", f"🙂 Turn {number}. " + "Be exact. " * 60 + f"🙂 {number} notes.")
        recorder.record(Call([system, *history[-5:]], reply := said("assistant", f"It is {number}")))
        history.append(reply)
        ops.append({"op": "step", "session_id": session.id, "action": {"answer": number}, "trace": recorder.take()})
    ok(service.http.post("/v1/batch", json={"ops": ops}))
    *_, last = read_calls(each.get("trace") for each in ok(service.http.get(f"/v1{session.page[3:]}"))["steps"])

    visitor = visit(service.url).open(f"{session.page}?step=260&tab=conversation")
    expect(visitor["#conversation .reply .said"]).to_have_text([f"It is {number}" for number in range(250, 261)])
    visitor.sees(in_order("given 5 of the 7 earlier messages", "Message 1 was changed"), "[data-turn='260']")
    visitor["[data-turn='260']"].get_by_text("The whole call").click()
    expect(visitor[".whole-call .said"]).to_have_text([each["content"] for each in (*last.messages, last.reply)])
    visitor["#pager"].get_by_text("First").click()
    expect(visitor["#conversation .reply"]).to_have_count(49)
    visitor["#conversation-end a"].click()
    visitor.sees("It is 50", "[data-turn='50']")


def test_plain_traces_tell_replies_from_examples_and_keep_apart_from_proxied_calls(service, visit):
    session = played(service, questions=9)
    aside = {"messages": [said("user", "Aside"), said("assistant", "Helper")]}
    traces = [
        {"messages": [said("assistant", "Example", weight=0), said("user", "One"), said("assistant", "1")]},
        aside | {"calls": [{"id": "p", "messages": [2], "proxied": True}]},
        {"messages": [said("user", "Two"), said("assistant", "2")], "keep": [[1, 3]]},
        {"messages": [said("assistant", "3")], "calls": [{"id": "q", "base": "gone", "messages": [[0, 2], 1]}]},
    ]
    for trace in traces:
        ok(session.step({"answer": 1}, trace=trace))
    visitor = visit(service.url).open(f"{session.page}?tab=conversation")
    expect(visitor["#conversation .reply .said"]).to_have_text(["1", "Helper", "2", "3"])
    notices = ["A new conversation", "in step 1", "2 of the 3 earlier messages", "Earlier messages are missing"]
    expect(visitor["#conversation .notice"]).to_contain_text(notices)
    visitor["[data-turn='3']"].get_by_text("The whole call").click()
    expect(visitor[".whole-call .said"]).to_have_text(["One", "1", "Two", "2"])
    visitor.open(f"{played(service, 1).page}?tab=conversation").sees("No conversation was recorded")


def test_the_group_of_a_run_leads_to_two_episodes_side_by_side(service, visit):
    in_run = {"seed": 7, "labels": {"run": new_id()}}
    left, right = played(service, 7, **in_run), played(service, 7, **in_run)
    for session, answer in ((left, 14), (right, 15)):
        trace = {"messages": [said("user", "The prompt"), said("assistant", f"I say {answer} {MARKUP}")]}
        ok(session.step({"answer": answer, "notes": f"So\n{answer}"}, trace=trace))
    ok(left.step({"answer": 21}))
    played(service, 7, seed=7, labels={"run": "another"})
    played(service, **in_run | {"seed": 8})

    visitor = visit(service.url, viewport={"width": 390, "height": 800}).open(left.page)
    expect(visitor["#group .entry"]).to_contain_text([right.episode_id[-10:]])
    expect(visitor["#group .entry"]).to_have_count(1)
    everyone = visitor["#group"].get_by_role("link", name="The group in all runs")
    expect(everyone).to_have_attribute("href", f"/ui/episodes?group_of={left.episode_id}")
    visitor["#group"].get_by_role("link", name="Compare").click()
    visitor.sees("The actions first differ at step 2")
    visitor.sees(in_order("1.00", "+3", "+0.5"), "#sides")
    visitor.sees(in_order(f"I say 14 {MARKUP}", "+1", "Answer 2 was right"), "[data-step='2'] .side.side-a")
    visitor.sees(in_order(f"I say 15 {MARKUP}", "-0.5", "Answer 2 was wrong"), "[data-step='2'] .side.side-b")
    visitor.sees("no further than step 2", "[data-step='3'] .side.side-b")
    expect(visitor[".diff > :is(.good, .bad) span:last-child"]).to_have_text(["14", "15"])
    expect(visitor["#warnings .warning, main img, [data-step='1']"]).to_have_count(0)
    assert visitor.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    visitor["#shared"].get_by_text("What both saw after step 1").click()
    visitor.sees("Question 2", "#shared")


def test_two_episodes_differ_in_an_outcome_in_length_or_not_at_all(service, visit):
    whole, visitor = played(service, 1, 2, 3), visit(service.url)
    visitor.open(side_by_side(whole, played(service, 1, 2, 3))).sees("the same actions, with the same outcomes")
    visitor.open(side_by_side(whole, played(service, 1))).sees("B is just shorter")
    visitor.open(side_by_side(whole, played(service, 1, seed=2, questions=4)))
    visitor.sees("The same action first had different outcomes at step 1", "#finding")
    visitor.sees(in_order("not of one group", "seed (1 and 2) and options"), "#warnings")
    visitor.open(f"/ui/difference?left={whole.episode_id}").sees("This link does not name two episodes")


def test_long_episodes_are_compared_in_pages(service, visit):
    left, right = (played(service, *range(1, 231), *[last] * 12, questions=300) for last in (0, 231))
    visitor = visit(service.url).open(side_by_side(left, right))
    visitor.sees("The actions first differ at step 231", "#finding")
    visitor["#shared"].get_by_text("230 shared steps").click()
    expect(visitor["#shared li"]).to_have_count(50)
    expect(visitor["#rows > section"]).to_have_count(10)
    visitor.press("Show the next steps")
    expect(visitor["#rows > section > h2"]).to_contain_text([f"Step {number}" for number in range(231, 243)])
    expect(visitor["#more"]).to_be_hidden()
