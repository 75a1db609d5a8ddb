"""The playground's page and forms: what is in view, what is sent, and what is kept."""

import json

import pytest

from envhost.discovery import load_environment
from harness.calls import Native, ok
from harness.service import MOODY, Service
from tests.dashboard.browsing import expect

pytestmark = pytest.mark.slow

WINDOWS = [{"width": 1280, "height": 720}, {"width": 390, "height": 720}]
CONFIG = '{\n  "town": "Zürich",\n  "port": 80,\n  "debug": false\n}\n'


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    envs = ["aegis", "cloudarena", "configdebug", MOODY, "tests.tools.toys:Till"]
    with Service(tmp_path_factory.mktemp("forms"), envs) as running:
        yield running


def episode(service, episode_id):
    return ok(service.http.get(f"/v1/episodes/{episode_id}"))


def actions(service, episode_id):
    return [step["action"] for step in episode(service, episode_id)["steps"][1:]]


def editor_text(visitor):
    return visitor[".editor textarea"].input_value()


def assert_in_view(visitor, *selectors):
    """Each lies wholly in the window, and nothing covers its middle."""
    is_on_top = """element => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    window = visitor.page.viewport_size
    for selector in selectors:
        box = visitor[selector].first.bounding_box()
        assert 0 <= box["y"] <= box["y"] + box["height"] <= window["height"] + 1, (selector, box)
        assert 0 <= box["x"] <= box["x"] + box["width"] <= window["width"], (selector, box)
        assert visitor[selector].first.evaluate(is_on_top), selector


@pytest.mark.parametrize("window", WINDOWS, ids=["desktop", "phone"])
def test_after_a_step_its_result_reward_and_reason_are_in_view(service, visit, window):
    visitor = visit(service.url, viewport=window)
    visitor.play("aegis", "easy", seed=3)
    visitor.step(action_type="APPROVE")
    visitor.sees("Verdict", "#reasons")
    assert_in_view(visitor, "#rewards", "#reasons .result", "#step")

    visitor.play("configdebug", "task7_nginx", seed=3)
    visitor[".editor textarea"].click()
    visitor.page.keyboard.press("Control+Enter")
    visitor.sees("4 attempts", "#reasons")
    assert_in_view(visitor, "#rewards", "#reasons .result", "#step")

    visitor.play("till")
    for _ in range(4):
        visitor.step(tool="put", item="gold")
    visitor["#history"].scroll_into_view_if_needed()
    visitor.step(item="gold")
    assert_in_view(visitor, "#rewards", "#view :text('Gold is not for sale.')", "#step")

    visitor.play("moody", goal=7)
    visitor.step(add=3)
    visitor.step(add=4)
    expect(visitor["#rewards > *"]).to_have_text(["Step 2", "Reward +4", "Total +7"])
    visitor.sees("added +4", "#reasons")
    assert_in_view(visitor, "#rewards", "#reasons .tag", "#view .facts", "#ending", "#again")


def test_a_checked_target_stays_and_the_form_names_what_it_acts_on(service, visit):
    visitor = visit(service.url)
    episode_id = visitor.play("cloudarena", "medium", seed=3)
    first, second, _, other, *_ = episode(service, episode_id)["steps"][0]["observation"]["resources"]
    visitor.sees(f"{first['id']} ({first['name']})", "#intention")
    visitor.page.get_by_label(f"Pick {other['id']}").check()
    visitor.step(action_type="CHECK_DEPENDENCIES")
    expect(visitor["#act input:checked"]).to_have_count(0)
    visitor.fill_in("#act", {"action_type": "DELETE"})
    visitor.sees(f"Step sends DELETE Target id: {other['id']} ({other['name']})", "#intention")
    visitor.step()
    visitor.sees(f"{other['id']} is now deleted", "#reasons")
    visitor.sees(first["id"], "#intention")
    expect(visitor.page.get_by_label(f"Pick {other['id']}")).to_have_count(0)

    visitor.fill_in("#act", {"action_type": "NOOP", "target_id": ""})
    visitor.sees(first["id"], "#intention")
    visitor.step()
    visitor.sees(second["id"], "#intention")
    expect(visitor.page.get_by_label(f"Pick {second['id']}")).to_be_checked()
    assert [(each["action_type"], each["target_id"]) for each in actions(service, episode_id)] == [
        ("CHECK_DEPENDENCIES", other["id"]),
        ("DELETE", other["id"]),
        ("NOOP", first["id"]),
    ]

    visitor.open(f"/ui/episodes/{episode_id}?step=2").press("Try another action here")
    visitor.press("Discard it")
    visitor.sees(f"Checked {other['id']}", "#reasons")
    visitor.sees(other["id"], "#intention")


def test_no_action_is_chosen_for_the_user_and_a_look_ups_target_does_not_pass_to_the_verdict(service, visit):
    visitor = visit(service.url)
    episode_id = visitor.play("aegis", "expert", seed=3)
    account = episode(service, episode_id)["steps"][0]["observation"]["account_metadata"]["target_id"]
    visitor.press("Step")
    visitor.sees("Choose an action first.", "#refusal")
    visitor.fill_in("#act", {"action_type": "APPROVE"})
    expect(visitor["#refusal"]).to_be_hidden()
    expect(visitor["#act"].get_by_label("Topic")).to_have_count(0)

    row = visitor[f"#view [aria-label^='Pick ']:not([aria-label='Pick {account}'])"].first
    looked_up = row.get_attribute("aria-label").removeprefix("Pick ")
    row.check()
    visitor.step(action_type="REQUEST_INFO")
    visitor.step(action_type="APPROVE")
    assert [(each["action_type"], each["target_id"]) for each in actions(service, episode_id)] == [
        ("REQUEST_INFO", looked_up),
        ("APPROVE", account),
    ]

    episode_id = visitor.play("till")
    visitor.step(tool="put", item="tea")
    visitor.press("Step")
    visitor.sees("Fill in “Item” first.", "#refusal")
    assert len(actions(service, episode_id)) == 1


def test_a_double_click_or_a_held_key_takes_one_step_however_quick_that_is(service, visit):
    visitor = visit(service.url)
    episode_id = visitor.play("moody")
    mouse, keyboard = visitor.page.mouse, visitor.page.keyboard
    visitor.step(add=5)
    visitor["#step"].hover()
    mouse.down(click_count=2)
    mouse.up(click_count=2)

    visitor.fill_in("#act", {"add": 6})
    keyboard.down("Control")
    keyboard.down("Enter")
    expect(visitor["#history li"]).to_have_count(3)
    keyboard.down("Enter")
    keyboard.up("Enter")
    keyboard.up("Control")
    visitor.step(add=7)
    assert actions(service, episode_id) == [{"add": 5}, {"add": 6}, {"add": 7}]


def test_a_reload_or_back_keeps_what_was_chosen_and_typed(service, visit):
    visitor = visit(service.url)
    episode_id = visitor.play("configdebug", "task3_dockerfile", seed=3, difficulty="expert")
    visitor["[name=split]"].select_option("test")
    visitor.type_in_editor("FROM draft\n")

    def assert_kept():
        expect(visitor["#history li"]).to_have_count(1)
        assert (visitor.episode_id, editor_text(visitor)) == (episode_id, "FROM draft\n")
        assert visitor["[name=task] :checked"].inner_text() == "Dockerfile · expert"
        assert [visitor[f"[name={name}]"].input_value() for name in ("split", "seed")] == ["test", "3"]
        visitor.sees("Difficulty expert", "#options summary")

    visitor.page.reload()
    assert_kept()
    visitor.page.get_by_role("link", name="connect a client").click()
    visitor.page.wait_for_url("**/ui/envs/configdebug")
    visitor.ready().page.go_back()
    assert_kept()
    visitor.open("/ui/playground/configdebug")
    assert_kept()

    visitor.press("Reset")
    visitor.sees("has changes in its editor", "#confirm")
    visitor.press("Discard it")
    expect(visitor[".editor"]).not_to_contain_text("draft")

    visitor.play("till")
    visitor.fill_in("#act", {"tool": "put", "item": "tea"})
    visitor.page.reload()
    expect(visitor["#act"].get_by_label("Item", exact=True)).to_have_value("tea")


def test_reset_asks_before_it_discards_a_live_episode_and_not_after_its_end(service, visit):
    visitor = visit(service.url)
    first = visitor.play("moody", goal=3)
    visitor.step(add=1)
    visitor.press("Reset")
    visitor.sees("is at step 1 and has not ended", "#confirm")
    visitor.press("Cancel")
    visitor.step(add=2)
    assert episode(service, first)["status"] == "finished"
    visitor.press("Play again")
    expect(visitor["#history li"]).to_have_count(1)
    assert visitor.episode_id != first


@pytest.mark.parametrize("copied_at", ["/ui/playground/moody", "/ui/jobs"])
def test_a_duplicated_tab_leaves_the_first_tabs_episode_alone(service, visit, copied_at):
    visitor = visit(service.url)
    first = visitor.play("moody")
    visitor.step(add=5)
    with visitor.open(copied_at).page.expect_popup() as opened:
        visitor.page.evaluate("void window.open(location.href)")  # As Duplicate does, this copies the tab's storage.
    copy = opened.value
    copy.locator("html[data-ready]").wait_for(state="attached")
    copy.goto("/ui/playground/moody")
    expect(copy.locator("#welcome")).to_contain_text("This tab is a copy")
    copy.get_by_role("button", name="Reset").click()
    expect(copy.locator("#history li")).to_have_count(1)

    visitor.open("/ui/playground/moody").step(add=2)
    assert actions(service, first) == [{"add": 5}, {"add": 2}]


def test_a_fork_says_so_and_counts_the_reward_that_it_inherits(service, visit):
    session = Native(service.http, task="more", options={"goal": 900})
    for add in (1, 20, 300):
        ok(session.step({"add": add}))
    parent = session.first["episode_id"]
    visitor = visit(service.url).open(f"/ui/episodes/{parent}?step=2")
    visitor.press("Fork from step 2")
    visitor.sees("This is a fork.", "#welcome")
    visitor.step(add=4)
    visitor.sees("Total +25", "#rewards")
    expect(visitor["[name=task]"]).to_have_value("more")
    visitor.sees("Goal 900", "#options summary")
    assert visitor["#welcome a"].get_attribute("href") == f"/ui/episodes/{parent}?step=2"


def test_a_fork_asks_before_it_takes_the_place_of_a_live_episode(service, visit):
    visitor = visit(service.url)
    first = visitor.play("moody")
    visitor.step(add=1)
    visitor.open(f"/ui/episodes/{first}?step=1").press("Try another action here")
    visitor.sees("is at step 1 and has not ended", "#confirm")
    visitor.press("Cancel")
    visitor.open("/ui/playground/moody").step(add=2)
    visitor.open(f"/ui/episodes/{first}?step=2").press("Try another action here")
    visitor.press("Discard it")
    visitor.sees("This is a fork.", "#welcome")
    assert (episode(service, first)["status"], actions(service, visitor.episode_id)) == ("abandoned", [{"add": 1}])

    edited = visitor.play("configdebug", "task3_dockerfile", seed=3)
    visitor.type_in_editor("FROM draft\n")
    visitor.open(f"/ui/episodes/{edited}").press("Fork from step 0")
    visitor.sees("has changes in its editor", "#confirm")


def test_the_editor_indents_undoes_colours_and_keeps_line_endings(service, visit):
    text = "# The town\r\ntown:\r\n  name: 'Bern'\r\n  port: [80\r\n"
    session = Native(service.http, "configdebug", options={"file_type": "yaml", "broken_config": text})
    visitor = visit(service.url).open(f"/ui/episodes/{session.first['episode_id']}")
    visitor.press("Fork from step 0")
    expect(visitor["#history li"]).to_have_count(1)
    coloured = [visitor[f".editor .code-{kind}"].all_text_contents() for kind in ("comment", "keyword", "string")]
    assert coloured == [["# The town"], ["town", "name", "port"], ["'Bern'"]]

    def after(*keys):
        for key in keys:
            visitor[".editor textarea"].press(key)
        lines = editor_text(visitor).split("\n")
        assert visitor[".editor-copy > div"].all_text_contents() == lines
        assert visitor[".editor-numbers"].text_content().split() == [str(n + 1) for n in range(len(lines))]
        return lines[3:]

    assert after("Control+End", "ArrowLeft", "]", "Enter", "a") == ["  port: [80]", "  a", ""]
    assert after("Shift+ArrowUp", "Control+]") == ["    port: [80]", "    a", ""]
    assert after("Control+z") == ["  port: [80]", "  a", ""]
    assert after("Control+End", "ArrowLeft", "Control+[", ":") == ["  port: [80]", "a:", ""]
    visitor.step()
    assert actions(service, visitor.episode_id) == [{"fixed_config": text.replace("[80", "[80]\r\na:")}]
    visitor.type_in_editor("a\n" * 40)
    after("Enter", "Enter")
    expect(visitor[".editor-copy > div"].last).to_be_in_viewport()

    # A large indentation is one edit. Inserting it line by line would freeze the page.
    visitor[".editor textarea"].evaluate("""area => {
        area.value = "a\\n".repeat(600);
        area.dispatchEvent(new Event("input"));
        window.edits = 0;
        area.addEventListener("input", () => window.edits++);
    }""")
    assert after("Control+a", "Control+]") == ["  a"] * 597 + [""]
    assert visitor.page.evaluate("window.edits") == 1


def test_a_link_chooses_the_task_split_and_seed_or_says_why_not(service, visit):
    visitor = visit(service.url).open("/ui/playground/moody?task=more&split=test&seed=0")
    visitor.press("Reset")
    played = episode(service, visitor.episode_id)
    assert (played["task"], played["split"], played["seed"]) == ("more", "test", 0)
    visitor.open("/ui/playground/moody?task=less&seed=-1").sees("moody has no task “less”", "#setup-problem")
    visitor.sees("no seed “-1”", "#setup-problem")
    visitor.open("/ui/playground/configdebug").sees("With no task chosen", "#reset")


def test_options_are_chosen_from_a_list_loaded_from_a_file_or_taken_from_an_example(service, visit):
    def load(content):
        upload = {"name": "app.json", "mimeType": "application/json", "buffer": content}
        visitor["#options"].get_by_label("Config, from a file", exact=True).set_input_files(upload)

    visitor = visit(service.url).open("/ui/playground/configdebug")
    visitor["#options summary"].click()
    config = visitor["#options"].get_by_label("Config", exact=True)
    description = load_environment("configdebug").options_type.model_fields["config"].description
    expect(config).to_have_accessible_description(description)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        config.clear()
        load(CONFIG.replace("\n", "\r\n").encode(encoding))
        expect(config).to_have_value(CONFIG)
    for content, cause in ((CONFIG.encode("cp1252"), "not text in UTF-8"), (b" " * (2**23 + 1), "larger than 8 MiB")):
        load(content)
        visitor.sees(cause, "#options")
    visitor.press("Reset")
    visitor.sees("File type: say what kind", "#setup-problem")
    visitor.expects_errors("422")
    visitor["#options"].get_by_label("File type").select_option("json")
    visitor.press("Reset")
    assert episode(service, visitor.episode_id)["options"] == {"config": CONFIG, "file_type": "json"}

    visitor.open("/ui/playground/cloudarena")["#options summary"].click()
    visitor.press("Use an example")
    fleet = json.loads(visitor["#options"].get_by_label("Fleet", exact=True).input_value())
    visitor.press("Reset")
    visitor.sees(fleet["resources"][0]["id"], "#view")


def test_a_text_too_long_for_the_browser_to_keep_is_still_sent(service, visit):
    visitor = visit(service.url).open("/ui/playground/moody")
    visitor["#options summary"].click()
    visitor.page.evaluate("sessionStorage.setItem('ballast', 'x'.repeat(5_230_000))")
    visitor.fill_in("#options", {"padding": "y " * 10_000})
    visitor.sees("a reload would lose it", "#unkept")
    visitor.press("Reset")
    assert len(episode(service, visitor.episode_id)["options"]["padding"]) == 20_000
