import pytest

from harness.calls import ok
from tests.dashboard.browsing import Visitor, chromium, expect

pytestmark = pytest.mark.slow


def test_each_tool_has_a_form_of_its_own(toys):
    def actions():
        return [step["action"] for step in ok(toys.http.get(f"/v1/episodes/{visitor.episode_id}"))["steps"][1:]]

    with chromium() as browser:
        visitor = Visitor(browser, toys.url)
        visitor.play("till")
        visitor.fill_in("#act", {"tool": "put"})
        visitor.sees("Put something in the basket.", "#act")
        visitor.step(item="gold")
        visitor.sees("Gold is not for sale.", "#view")
        visitor.step(tool="quote", lines='[{"item": "tea"}]')
        expect(visitor["#act"].get_by_label("Item", exact=True)).to_have_count(0)
        visitor.step(tool="pay", words="<b>Bye</b>")
        visitor.sees("You said: <b>Bye</b>", "#view")
        visitor.sees("Start Buy tea. 1. put Gold is not for sale. 2. quote 1", "#earlier")
        visitor.sees("put · gold", "#history")
        assert actions()[1:] == [
            {"tool": "quote", "arguments": {"lines": [{"item": "tea"}]}},
            {"tool": "pay", "arguments": {"words": "<b>Bye</b>"}},
        ]
        visitor.play("tagged")
        visitor.step(kind="add", amount=7)
        visitor.step(kind="stop")
        assert actions() == [{"kind": "add", "amount": 7}, {"kind": "stop"}]
        visitor.play("untagged")
        visitor.step(tool="set_total", amount=7, reason="It is the goal.")
        visitor.step(tool="give_up")
        visitor.sees("Score 0.88", "#ending")
    assert visitor.errors == []
