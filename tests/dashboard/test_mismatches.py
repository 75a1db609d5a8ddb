import pytest

from tests.dashboard.browsing import expect
from tests.worker.leaky import LEAKY, SET_THE_FLAG
from tests.worker.replaying import ReplayingService

pytestmark = pytest.mark.slow


def test_the_overview_leads_to_a_marked_episode_and_its_step(tmp_path, visit):
    with ReplayingService(tmp_path, [LEAKY]) as service:
        service.play(SET_THE_FLAG, goal=100)
        spoilt = service.play({"do": "rest"}, {})
        visitor = visit(service.url).open("/")
        visitor.sees("1 episode of leaky had different outcomes", "#health")
        visitor["#health"].get_by_role("link", name="See episodes").click()
        expect(visitor["#episodes tbody td:first-child"]).to_have_text([spoilt.episode_id[-10:]])
        visitor.sees("mismatch", "#episodes")
        visitor["#episodes tbody a"].first.click()
        visitor.sees("A replay of this episode differed at step 2", "#mismatch")
        expect(visitor["#mismatch tbody td"]).to_have_text(["reward", "1.0", "0.0"])
        visitor.page.goto("about:blank")
