"""A shell environment, in the playground and on an episode's page."""

import pytest

from harness.service import Service
from tests.dashboard.browsing import expect

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
SCRIPT = [f"echo '{MARKUP}' | tee '{MARKUP}'", "  cp given answer; echo more >> given", "exit 3"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("shell"), ["tests.checker.shells:Hasty"], access="keys") as running:
        running.admin_key = running.command("keys", "create", "ops", "--admin", check=True).stdout.strip()
        running.agent_key = running.command("keys", "create", "agent", check=True).stdout.strip()
        yield running


def signed_in(visit, service, key):
    visitor = visit(service.url)
    visitor.page.goto("/ui/playground")
    visitor.sign_in(key)
    return visitor.ready()


def test_a_step_shows_its_command_its_output_and_its_changes(service, visit):
    agent, admin = signed_in(visit, service, service.agent_key), signed_in(visit, service, service.admin_key)
    page = f"/ui/episodes/{agent.play('copy')}"
    agent.fill_in("#act", {"tool": "bash"})
    agent["#act textarea"].press_sequentially("\n".join(SCRIPT))
    agent.page.keyboard.press("Control+Enter")
    agent.sees("[Exit code 3]", "#view")
    expect(agent["#act textarea"]).to_be_focused()
    agent.step(command="rm given; seq 100000; touch many{1..120}; sleep 30")
    expect(agent["#earlier .command"]).to_have_text("\n".join(SCRIPT))

    for visitor in (agent, admin):
        visitor.open(f"{page}?step=1")
        assert visitor["#step .command"].inner_text() == "\n".join(SCRIPT)
        assert visitor["#view pre"].first.inner_text() == f"{MARKUP}\n[Exit code 3]"
        expect(visitor["main img"]).to_have_count(0)
    expect(agent["#calls"]).to_have_count(0)
    admin.sees("exit code 3", "#calls")
    changes = {f"added/workspace/{MARKUP}", "added/workspace/answer", "modified/workspace/given"}
    assert set(admin[".changes li"].all_text_contents()) == changes

    admin.page.keyboard.press("j")
    for text in ("timed out", "output cut", "And 21 more changes."):
        admin.sees(text, "#calls")
    admin.sees("100000", "#view")
    assert admin["main"].bounding_box()["height"] < 2000

    agent.open("/ui/playground/copy").step(tool="submit")
    agent.open(f"{page}?step=3")
    expect(agent["#calls .command"]).to_have_text("cat answer")
    agent.sees("exit code 0", "#calls")
