"""The widgets, as the three environments use them in the playground and on an episode's page."""

import re

import pytest

from envhost import Client
from envhost.discovery import load_environment
from harness.service import Service
from tests.dashboard.browsing import expect

pytestmark = pytest.mark.slow

LAPTOP = {"width": 1280, "height": 800}
TOO_WIDE = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.closest('.card').innerText)"
PLACE = "box => [box.scrollLeft, box.scrollTop]"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("views"), ["aegis", "cloudarena", "configdebug"]) as running:
        yield running


def let_the_oracle_play(service, episode_id, until):
    """It returns the last result."""
    with Client(service.url) as client:
        episode = client.episode(episode_id)
        env, session = load_environment(episode.env), client.resume(episode.session_id)
        oracle = env.oracle()
        while not until(session.result):
            session.step(oracle(env.observation_type.model_validate(session.result.observation)))
        return session.result


def card(visitor, title):
    return visitor["main .card"].filter(has=visitor.page.get_by_role("heading", name=title, level=2)).last


def test_a_right_repair_is_called_solved_and_the_next_file_is_announced(service, visit):
    visitor, env = visit(service.url), load_environment("configdebug")
    episode = service.http.get(f"/v1/episodes/{visitor.play('configdebug', seed=3)}").json()
    visitor.sees("File 1 of 7", "#view")
    visitor.sees("No task was chosen, so there is one file of each format.", "#view")
    seen = env.observation_type.model_validate(episode["steps"][0]["observation"])
    visitor.type_in_editor(env.oracle()(seen).fixed_config)
    visitor.step()
    expect(visitor[".result .good"]).to_contain_text("Solved: the JSON file is repaired. A new file follows: the YAML")
    visitor.sees("File 2 of 7", "#view")
    expect(visitor["#view .bad, .result .bad"]).to_have_count(0)


def test_one_file_shows_its_schema_folded_and_its_attempts_and_fails_without_being_completed(service, visit):
    visitor = visit(service.url)
    visitor.play("configdebug", "task1_json", seed=3)
    schema = card(visitor, "JSON Schema")
    assert '{"' not in visitor["#view"].inner_text()
    expect(schema.locator(".members")).to_have_count(0)
    schema.locator("summary", has_text="properties").press("Enter")
    expect(schema.locator(".members")).to_contain_text("name")
    schema.get_by_role("button", name="Unfold all").click()
    expect(schema.locator("details:not([open])")).to_have_count(0)
    for left in ("4 attempts are", "3 attempts are", "2 attempts are", "1 attempt is"):
        visitor.step()
        expect(visitor[".result"].first).to_contain_text(f"Not solved yet. {left} left.")
    expect(schema.locator(".members").first).to_be_visible()
    visitor.step()
    expect(visitor[".result"].first).to_contain_text("Not solved: the JSON file was not repaired in 5 attempts.")
    expect(visitor["#progress"]).to_contain_text(re.compile("Tasks completed–Tasks failedtask1_json"))
    assert "of 7" not in visitor["#playing"].inner_text()


def test_a_picked_resource_is_acted_on_and_the_table_stays_where_it_was_scrolled(service, visit):
    visitor = visit(service.url, viewport=LAPTOP)
    visitor.play("cloudarena", "hard", seed=3)
    wide = ".view-table table { min-width: 1200px; }"  # So that it scrolls both ways.
    visitor.page.evaluate("rule => document.styleSheets[0].insertRule(rule)", wide)
    table = card(visitor, "Resources")
    under_review = table.locator("tr.marked td").nth(1).inner_text().split()[0]
    visitor.sees(f"Under review: {under_review}", "#view")
    expect(table.locator(".legend")).to_contain_text("Under review.")
    row = table.locator("tbody tr").nth(20)
    row.locator("td").nth(1).click()
    expect(row.get_by_role("radio")).to_be_checked()
    table.locator(".scroll").evaluate("box => box.scrollTo(90, 700)")
    visitor.step(action_type="CHECK_DEPENDENCIES")
    expect(visitor[".result"]).to_contain_text(f"Checked {row.locator('td').nth(1).inner_text().split()[0]}.")
    assert table.locator(".scroll").evaluate(PLACE) == [90, 700]
    graph = card(visitor, "Dependencies")
    tones = "all => [...new Set(all.map(each => each.classList[each.classList.length - 1]))].sort()"
    assert graph.locator(".swatch").evaluate_all(tones) == graph.locator(".graph g").evaluate_all(tones) != []


def test_cloudarenas_ending_gives_one_saving(service, visit):
    visitor = visit(service.url)
    ended = let_the_oracle_play(service, visitor.play("cloudarena", "easy", seed=3), lambda result: result.done)
    result, bill = ended.observation["result"], ended.observation["monthly_bill_usd"]
    visitor.open("/ui/playground/cloudarena")
    visitor.sees(f"Saved ${result['saving_usd']:,.2f} in 90 days")
    expect(card(visitor, "Bill").locator("p")).to_have_text(f"${bill:,.0f} a month at the start.")
    assert len(re.findall("saved", visitor["#playing"].inner_text(), re.IGNORECASE)) == 1


def test_a_note_is_looked_up_by_its_row_and_a_verdict_stands_apart_from_the_next_case(service, visit):
    visitor = visit(service.url)
    visitor.play("aegis", "expert", seed=3)
    visitor.fill_in("#act", {"action_type": "REQUEST_INFO"})
    row = card(visitor, "Staff notes").locator("tbody tr").first
    note = row.locator("td").nth(1).inner_text()
    row.get_by_role("radio").press("Space")
    visitor.step()
    expect(visitor[".result"]).to_contain_text(f"{note}. Its records are now with the case.")
    visitor.step(action_type="APPROVE")
    expect(visitor[".result"]).to_contain_text("Verdict on the case just closed")
    assert "The right decision was" not in visitor["#view"].inner_text()


@pytest.mark.parametrize(("name", "steps"), [("cloudarena", 14), ("aegis", 3)])
def test_an_expert_tasks_tables_and_graph_fit_a_laptop(service, visit, name, steps):
    visitor = visit(service.url, viewport=LAPTOP)
    episode_id = visitor.play(name, "expert", seed=3)
    let_the_oracle_play(service, episode_id, lambda result: result.step == steps)
    for page in (f"/ui/playground/{name}", f"/ui/episodes/{episode_id}?step={steps}"):
        visitor.open(page)
        expect(visitor[".scroll:has(.graph) + .legend"].first).to_contain_text("→")
        assert visitor[".view-table .scroll, .scroll:has(.graph)"].evaluate_all(TOO_WIDE) == []


def test_no_column_of_a_case_is_out_of_sight_on_a_phone(service, visit):
    visitor = visit(service.url, viewport={"width": 390, "height": 800})
    for seed in range(3):
        visitor.play("aegis", "triage", seed=seed)
        expect(card(visitor, "Case under review")).to_be_visible()
        assert visitor[".view-table .scroll"].evaluate_all(TOO_WIDE) == []


def test_a_table_stays_where_it_was_scrolled_from_one_step_of_an_episode_to_the_next(service, visit):
    visitor = visit(service.url, viewport=LAPTOP)
    episode_id = visitor.play("cloudarena", "hard", seed=3)
    let_the_oracle_play(service, episode_id, lambda result: result.step == 3)
    visitor.open(f"/ui/episodes/{episode_id}?step=2")
    box = visitor["#seen .view-table .scroll"]
    expect(box.get_by_text("not checked", exact=True)).to_have_count(39)
    box.evaluate("box => box.scrollTo(0, 700)")
    visitor.page.keyboard.press("j")
    expect(box.get_by_text("not checked", exact=True)).to_have_count(38)
    assert box.evaluate(PLACE) == [0, 700]


def test_an_arrow_of_a_short_branch_passes_behind_no_box(service, visit):
    visitor = visit(service.url)
    nodes = [{"id": each, "label": each, "tone": "plain"} for each in "abcdxy"]
    drawn = {
        "kind": "graph",
        "title": "Branches",
        "nodes": nodes,
        "edges": [*map(list, ["ab", "bc", "cd", "xy", "yd"])],
    }
    visitor.page.route("**/render", lambda route: route.fulfill(json={"rendered": [[drawn]]}))
    visitor.play("aegis", "triage")
    expect(visitor[".graph rect"]).to_have_count(6)
    a, b, c, d, x, y = visitor[".graph rect"].evaluate_all("boxes => boxes.map(box => box.x.baseVal.value)")
    assert a < b == x < c == y < d


def test_the_widgets_of_a_released_replica_are_drawn(service, visit):
    visitor = visit(service.url)
    released = [
        {"kind": "text", "title": "Note", "text": "As released.", "code": False, "tone": "plain"},
        {"kind": "table", "title": "Rows", "columns": ["Id"], "rows": [["a"], ["b"]], "highlight": 1},
    ]
    visitor.page.route("**/render", lambda route: route.fulfill(json={"rendered": [released]}))
    visitor.play("aegis", "triage")
    visitor.sees("As released.", "#view")
    expect(visitor["#view tr.marked"]).to_have_text("b")
    expect(visitor["#view input, #view .legend"]).to_have_count(0)


def test_lists_inside_a_list_are_shown_apart(service, visit):
    visitor = visit(service.url)
    ledger = {"kind": "table", "columns": ["Entries"], "rows": [[[["Ada", 27], ["Bo", 58], []]], [["Ada", "Bo"]]]}
    visitor.page.route("**/render", lambda route: route.fulfill(json={"rendered": [[ledger]]}))
    visitor.play("aegis", "triage")
    expect(visitor["#view td"]).to_have_text(["[Ada, 27], [Bo, 58], []", "Ada, Bo"])
