"""What an author looks for in the dashboard: a step's recorded calls, its code, and why it failed."""

import shutil

import pytest

from harness.calls import Native, ok
from harness.tools import ROOT
from tests.dashboard.browsing import expect
from tests.editing.author import AuthorsService, write_env
from tests.evaluation.fake_model import FakeModel
from tests.support.keys import client_with_new_key, with_admin

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    write_env(folder := tmp_path_factory.mktemp("author"), "pay")
    shutil.copytree(ROOT / "tests/deploy/asker", folder / "asker")
    flags = ["--env=pay", "--env=asker", "--only", "--reload"]
    with FakeModel(lambda request: MARKUP) as model:
        (folder / "envhost.toml").write_text(f'[models.echo]\nurl = "{model.url}"\nmodel = "any"')
        with with_admin(AuthorsService(folder, *flags, access="keys")) as running:
            yield running


def signed_in(visit, service, key, path):
    visitor = visit(service.url)
    visitor.page.goto(path)
    visitor.sign_in(key)
    return visitor.ready()


def test_a_step_shows_its_recorded_calls_as_text(service, visit):
    episode_id = ok(Native(service.http, "asker").step({"text": "hello"}))["episode_id"]
    admin = signed_in(visit, service, service.admin_key, f"/ui/episodes/{episode_id}?step=1")
    expect(admin["#calls strong"]).to_have_text(["echo", "count"])
    expect(admin["#calls pre"]).to_have_text([MARKUP, f'{{ "letters": {len(MARKUP)} }}'])
    admin.sees("10 tokens in, 2 out", "#calls")
    admin["#steps [data-step='0']"].click()
    expect(admin["#calls"]).to_have_count(0)


def test_a_traceback_is_one_click_away_for_an_admin_and_nowhere_for_an_agent(service, visit):
    admin = signed_in(visit, service, service.admin_key, "/ui/playground/pay")
    admin.play("pay", seed=0)
    admin.fill_in("#act", {"do": f"raise {MARKUP}"})
    admin.press("Step")
    admin["#refusal"].get_by_role("link", name="See the traceback").click()
    admin.sees("in stumble", "#failures")
    admin.sees(MARKUP, "#failures pre")
    admin.expects_errors("500")

    with client_with_new_key(service) as http:
        session = Native(http, "pay", seed=0)
        session.step({"do": "raise again"})
    page = f"/ui/episodes/{session.first['episode_id']}"
    admin.open(page)["#failures summary"].click()
    admin.sees("ValueError: raise again", "#failures pre")
    agent = signed_in(visit, service, http.key, page)
    agent.sees("Reset", "#step")
    expect(agent["#failures"]).to_be_hidden()


def test_a_step_says_when_other_code_ran_it(service, visit):
    session, module = Native(service.http, "pay", seed=0), service.folder / "pay/pay_env.py"
    digests = [service.described("pay")["code_digest"]]
    for change in ({"PAY": 2}, {"version": "2", "earlier_versions": ["1"]}):
        service.save(module, **change)
        digests.append(service.described("pay")["code_digest"])
        ok(session.step())
    admin = signed_in(visit, service, service.admin_key, f"/ui/episodes/{session.first['episode_id']}?step=1")
    admin.sees(digests[0], "#facts")
    admin.sees(f"This step ran on {digests[1]}", "#step")
    admin["#steps [data-step='2']"].click()
    admin.sees("Version 2 ran this step", "#step")
    later = Native(service.http, "pay", seed=0).first["episode_id"]
    admin.open(f"/ui/difference?left={session.first['episode_id']}&right={later}")
    admin.sees("A began on version 1, and B on 2", "#warnings")


def test_a_step_shows_its_trace_folded_and_as_text_and_only_to_its_owner_and_admins(service, visit):
    trace = {"messages": [{"role": MARKUP, "content": MARKUP}], "token_ids": [1, 2], "loss_mask": [0, 1]}
    late = {"messages": [{"role": "assistant", "content": None, "tool_calls": [MARKUP]}]}
    late["calls"] = [{"id": "a", "messages": [1], "proxied": True, "details": {"capture": "text"}}]
    with client_with_new_key(service) as http, client_with_new_key(service) as stranger:
        session = Native(http, "asker")
        episode_id = ok(session.step({"text": "hello"}, trace=trace))["episode_id"]
        ok(http.post(f"/v1/sessions/{session.id}/trace", json={"trace": late}))
        ok(stranger.get(f"/v1/episodes/{episode_id}"), 404)
        ok(stranger.post(f"/v1/sessions/{session.id}/trace", json={"trace": late, "episode_id": episode_id}), 404)
        session.close()
    admin = signed_in(visit, service, service.admin_key, f"/ui/episodes/{episode_id}?step=1")
    expect(admin["#trace summary"]).to_have_text("Trace: 2 new messages · 2 tokens · 1 sampled · captured: text")
    admin.sees(http.name, "#facts")
    expect(admin["#trace .said"].first).to_be_hidden()
    admin["#trace summary"].click()
    expect(admin["#trace .row"]).to_have_text([MARKUP, "Assistantproxiedafter the step"])
    expect(admin["#trace .said"]).to_have_text([MARKUP, MARKUP])
