"""A second version of Moody whose steps differ, so that a step on the wrong version shows."""

from harness.moody import Moody


class MoodyDoubled(Moody):
    version = "2"

    def step(self, scenario, state, action):
        return super().step(scenario, state, action.model_copy(update={"add": 2 * action.add}))
