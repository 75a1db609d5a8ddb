"""An environment that prices giving up and shortens its texts, and has a `forfeit` of its own, as a game may."""

from harness.moody import Moody


class Debts(Moody):
    name = "debts"

    def forfeit(self, player):
        return f"{player} resigns"

    def abandonment_reward(self, scenario, state):
        return {7: float("nan"), 8: None}.get(state.total, state.total - scenario[0].goal)

    def text_since(self, previous, observation):
        return f"{observation.total - previous.total:+}"
