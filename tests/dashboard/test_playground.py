import json

import pytest

from envhost.discovery import load_environment
from harness.calls import Native, ok
from tests.dashboard.browsing import expect
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted

pytestmark = pytest.mark.slow


def episode(service, episode_id):
    return ok(service.http.get(f"/v1/episodes/{episode_id}"))


@pytest.mark.parametrize(
    ("name", "reset", "titles"),
    [
        ("configdebug", {}, ["Description", "Error", "The broken file", "Your changes", "7 of 7"]),
        ("aegis", {"task": "medium", "cases": 2}, ["Case", "Transactions", "Rules retrieved", "Customer file"]),
        ("cloudarena", {"task": "easy"}, ["Bill", "Resources", "Usage of", "Dependencies, as far as checked"]),
    ],
)
def test_an_environment_is_played_to_its_end(full_service, visit, name, reset, titles):
    visitor, env = visit(full_service.url), load_environment(name)
    episode_id, oracle, seen = visitor.play(name, seed=3, **reset), env.oracle(), ""
    while (played := episode(full_service, episode_id))["status"] == "live":
        action = oracle(env.observation_type.model_validate(played["steps"][-1]["observation"]))
        fields = action.model_dump(mode="json", exclude_defaults=True)
        if "fixed_config" in fields:
            visitor.type_in_editor(fields.pop("fixed_config"))
            expect(visitor[".diff"]).to_be_visible()
        named_by_the_form = {"target_id"} & (type(action).model_fields.keys() - fields.keys())
        seen += visitor["#view"].inner_text()
        visitor.step(**fields, **dict.fromkeys(named_by_the_form, ""))
        sent = type(action).model_validate(episode(full_service, episode_id)["steps"][-1]["action"])
        assert sent.model_dump(exclude=named_by_the_form) == action.model_dump(exclude=named_by_the_form)
    assert played["success"]
    assert [title for title in titles if title not in seen] == []
    visitor.sees(f"The episode is over. Score {played['score']:.2f}", "#ending")
    expect(visitor["#step"]).to_be_hidden()


def test_a_wide_graph_fits_its_card_and_an_owner_stands_beside_its_company(full_service, visit):
    visitor = visit(full_service.url, viewport={"width": 1400, "height": 900})
    played = episode(full_service, visitor.play("aegis", "expert", seed=3))
    stakes = played["steps"][0]["observation"]["case_file"]["stakes"]
    assert visitor[".graph"].evaluate("graph => graph.parentNode.scrollWidth <= graph.parentNode.clientWidth")
    read = "boxes => boxes.map(box => [box.firstChild.textContent.split(' ')[0], +box.children[1].getAttribute('x')])"
    places = dict(visitor[".graph g"].evaluate_all(read))
    columns = {id: sorted(set(places.values())).index(x) for id, x in places.items()}
    assert max(columns.values()) >= 3
    for owner in places.keys() - {each["company"] for each in stakes}:
        assert columns[owner] == min(columns[each["company"]] for each in stakes if each["owner"] == owner) - 1


def test_two_visitors_do_not_disturb_each_other(full_service, visit):
    first, second = visit(full_service.url), visit(full_service.url)
    first.play("moody")
    second.play("moody")
    first.step(add=5)
    second.step(add=70)
    second.press("Reset")
    second.press("Discard it")
    expect(second["#history li"]).to_have_count(1)
    first.page.reload()
    expect(first["#history li"]).to_have_count(2)
    first.step(add=2)
    for visitor, total in ((first, 7), (second, 0)):
        visitor.press("Get State")
        assert json.loads(visitor["#state pre"].inner_text())["total"] == total


def test_a_past_step_is_forked_into_the_playground(full_service, visit):
    session = Native(full_service.http)
    for add in (1, 20, 300):
        ok(session.step({"add": add}))
    parent = session.first["episode_id"]
    visitor = visit(full_service.url).open(f"/ui/episodes/{parent}")
    visitor["#steps a"].nth(2).click()
    visitor.sees("added +20", "#step")
    assert visitor.page.url.endswith(f"{parent}?step=2")
    visitor.press("Fork from step 2")
    expect(visitor["#history li"]).to_have_count(3)
    visitor.step(add=4)
    fork = episode(full_service, visitor.episode_id)
    assert (fork["parent"], fork["steps"][-1]["observation"]["total"]) == ({"episode_id": parent, "step": 2}, 25)
    assert ok(session.latest())["observation"]["total"] == 321
    visitor.open(f"/ui/episodes/{parent}").sees(f"{fork['episode_id'][-10:]} from step 2", "#forks")


def test_a_refused_action_says_why_and_keeps_what_was_typed(full_service, visit):
    visitor = visit(full_service.url)
    visitor.play("moody")
    visitor.fill_in("#act", {"add": 13, "extra": "{oops"})
    visitor.press("Step")
    visitor.sees("Extra is not JSON", "#refusal")
    visitor.fill_in("#act", {"extra": '{"a": 1}'})
    visitor.press("Step")
    visitor.sees("thirteen is unlucky", "#refusal")
    visitor.expects_errors("422")
    visitor.step(add=12)
    assert episode(full_service, visitor.episode_id)["steps"][1]["action"] == {"add": 12, "extra": {"a": 1}}


def test_an_ended_session_says_so_and_reset_begins_another(full_service, visit):
    visitor = visit(full_service.url)
    first = visitor.play("counter")
    assert full_service.http.delete(f"/v1/episodes/{first}/session").status_code == 204
    visitor.press("Step")
    visitor.sees("Press Reset to begin another", "#refusal")
    visitor.press("Reset")
    expect(visitor["#refusal"]).to_be_hidden()
    visitor.step()
    assert visitor.episode_id != first
    visitor.expects_errors("404")


def test_the_keyboard_alone_plays_a_step_and_is_not_caught_in_the_editor(full_service, visit):
    visitor = visit(full_service.url).open("/ui/playground/configdebug")
    keyboard = visitor.page.keyboard

    def tab_to(selector):
        for _ in range(40):
            keyboard.press("Tab")
            if visitor.page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    tab_to("#reset-button")
    keyboard.press("Enter")
    expect(visitor["#history li"]).to_have_count(1)
    tab_to(".editor textarea")
    keyboard.type("typed")
    keyboard.press("Control+Enter")
    expect(visitor["#history li"]).to_have_count(2)
    visitor.sees("typed", ".diff")
    tab_to("#get-state")
    reset, step = episode(full_service, visitor.episode_id)["steps"]
    assert step["action"] == {"fixed_config": "typed" + reset["observation"]["broken_config"]}


def test_somebody_elses_server_is_played_and_read(full_service, visit):
    puppet, visitor = Puppet(), visit(full_service.url)
    try:
        with hosted(full_service.http, url=puppet.url) as name:
            episode_id = visitor.play(name)
            visitor.step()
            visitor.sees('"count": 1', "#view")
            visitor.open(f"/ui/episodes/{episode_id}?step=1").sees('"count": 1', "#view")
            assert visitor[".notice.warning"].count() == 0
            visitor.open("/").sees(name, "#envs")
            visitor.page.goto("about:blank")
    finally:
        puppet.stop()


def test_a_completed_server_shows_its_instructions_options_ending_and_doubtful_forks(full_service, visit):
    puppet, visitor = Puppet(), visit(full_service.url)
    task = {"type": "observation", "data": {"observation": {"metadata": {"question": "<b>Why?</b>"}}, "reward": None}}
    try:
        with hosted(full_service.http, url=puppet.url, options={"level": 2}, max_steps=2, score=[0, 4]) as name:
            episode_id = visitor.play(name, others='{"mood": "calm"}')
            assert episode(full_service, episode_id)["options"] == {"level": 2, "mood": "calm"}
            expect(visitor["#options"].get_by_label("Level")).to_have_attribute("placeholder", "2")
            expect(visitor["[name=task]"]).to_be_hidden()
            visitor.sees("Say what to say.", "#instructions")
            visitor.sees("begins in the same way for different seeds", "#warnings")
            visitor["#act"].get_by_label("JSON").fill(json.dumps({"say": json.dumps(task)}))
            visitor.step()
            visitor.sees("<b>Why?</b>", "#view")
            visitor.step()
            visitor.sees("A limit ended the episode. Score 0.25.", "#ending")

            visitor.open(f"/ui/episodes/{episode_id}?step=1").sees("<b>Why?</b>", "#view")
            visitor.press("Fork from step 1")
            visitor.sees("This fork is unverified.", "#welcome")
            visitor.open(f"/ui/episodes/{visitor.episode_id}").sees("This fork is unverified.", "#ending")
        with hosted(full_service.http, url=puppet.url, deterministic=False) as name:
            visitor.open(f"/ui/episodes/{visitor.play(name)}").press("Fork from step 0")
            visitor.sees("cannot be forked", "#toast")
            visitor.expects_errors("409")
            visitor.page.goto("about:blank")
    finally:
        puppet.stop()
