"""Environments that each break one promise. `breaks` names the check that must fail, and words of its message."""

import dataclasses
import datetime
import math
import random

from pydantic import BaseModel, Field, PrivateAttr

from envhost import Task
from envhost.classifier import Classifier
from tests.checker.sums import Action, Observation, State, Sums, solve

BROKEN = []


def breaks(check, words):
    def note(kind):
        BROKEN.append((check, kind, words))
        return kind

    return note


class Altered(Sums):
    """Passes each outcome through `alter`."""

    def step(self, scenario, state, action):
        state, outcome = super().step(scenario, state, action)
        self.alter(outcome)
        return state, outcome


@breaks("ready_for_a_model", "`instructions` is empty")
class Silent(Sums):
    instructions = ""


@breaks("ready_for_a_model", "field note has no description")
class Undescribed(Sums):
    class Bare(Action):
        note: str = ""

    action_type = Bare


@breaks("ready_for_a_model", "text() returned ''")
class Blank(Sums):
    def text(self, observation):
        return ""


@breaks("ready_for_a_model", "two tasks share an id")
class Twins(Sums):
    tasks = (Sums.tasks[0], Sums.tasks[0])


@breaks("malformed_refused", "Lax accepts a field")
class LaxOptions(Sums):
    class Lax(BaseModel):
        rounds: int = 3

    options_type = Lax


@breaks("malformed_refused", "Lax accepts a field")
class LaxActions(Sums):
    class Lax(BaseModel):
        answer: int = Field(description="The sum.")

    action_type = Lax


@breaks("learner_forms", "feature 0 is")
class WildFeatures(Sums):
    feature_size = 4

    def features(self, observation):
        return observation.numbers


@breaks("learner_forms", "0 features, and feature_size is 4")
class MissingFeatures(Sums):
    feature_size = 4


@breaks("learner_forms", "the choice one is not an action")
class BadChoice(Sums):
    choices = {"one": {"answer": "one"}}


@breaks("learner_forms", "view() must return widgets")
class HtmlView(Sums):
    def view(self, observation):
        return ["<b>numbers</b>"]


@breaks("task_graders", "its grader returned nan")
class NanGrader(Sums):
    tasks = (Task("add", "Add", "easy", grader=lambda: math.nan),)


@breaks("nothing_raises", "played by arbitrary actions: step")
class Fragile(Sums):
    def step(self, scenario, state, action):
        if action.note:
            raise KeyError(action.note)
        return super().step(scenario, state, action)


@breaks("nothing_raises", "the reset raised ZeroDivisionError")
class NeverBegins(Sums):
    def scenario(self, setup):
        return 1 / 0


@breaks("declared_types", "metadata is not JSON")
class SetInMetadata(Altered):
    def alter(self, outcome):
        outcome.metadata["seen"] = {1}


@breaks("declared_types", "counts lists 'slips'")
class Uncounted(Sums):
    counts = ("mistakes", "slips")


@breaks("declared_types", "got a dict in place of a Model")
class DictProgress(Sums):
    def progress(self, scenario, state):
        return {}


@breaks("rewards_in_range", "the reward is 1.0, and reward_range is 0 to 0.5")
class Overpaying(Sums):
    reward_range = (0.0, 0.5)


@breaks("rewards_in_range", "the reward is nan")
class NanReward(Altered):
    def alter(self, outcome):
        outcome.reward = math.nan


@breaks("rewards_explained", "is not the sum of")
class HiddenBonus(Altered):
    def alter(self, outcome):
        outcome.reward += 0.01


@breaks("rewards_explained", "must map names to numbers")
class Unexplained(Altered):
    def alter(self, outcome):
        del outcome.metadata["reward_components"]


@breaks("episodes_end", "not done after max_steps (2)")
class Overlong(Sums):
    max_steps = 2


@breaks("endings_scored", "the score is None")
class Unscored(Altered):
    def alter(self, outcome):
        outcome.score = None


@breaks("endings_scored", "but done is not")
class EarlyScore(Altered):
    def alter(self, outcome):
        outcome.score = 0.5


@breaks("endings_scored", "success is None")
class NoVerdict(Altered):
    def alter(self, outcome):
        outcome.success = None


@breaks("same_again", "metadata.noise was")
class GlobalRandom(Altered):
    def alter(self, outcome):
        outcome.metadata["noise"] = random.random()


@breaks("second_process", "metadata.today was")
class ReadsTheDate(Altered):
    def alter(self, outcome):
        outcome.metadata["today"] = datetime.datetime.now(datetime.UTC).strftime("%A")


@breaks("same_again", "rules rules case 0.")
class NoiseAfterALongPrefix(Sums):
    def text(self, observation):
        return f"{'rules ' * 200}case {random.random()}"


@breaks("second_process", "metadata.order")
class SetOrder(Altered):
    def alter(self, outcome):
        outcome.metadata["order"] = list(set("abcdefghijklmnop"))


class Secretive(State):
    _streak: int = PrivateAttr(0)


@breaks("stored_state", "metadata.streak was 2, then 1")
class PrivateState(Sums):
    state_type = Secretive

    def reset(self, scenario):
        return Secretive(), scenario[0]

    def step(self, scenario, state, action):
        plain, outcome = super().step(scenario, state, action)
        following = Secretive(**plain.model_dump())
        following._streak = outcome.metadata["streak"] = state._streak + 1
        return following, outcome


@breaks("stored_state", "a stored state led to ValidationError")
class UnloadableState(Sums):
    def reset(self, scenario):
        return State.model_construct(round=0, right=0.5), scenario[0]

    def step(self, scenario, state, action):
        return super().step(scenario, State(round=state.round), action)


@breaks("pure_steps", "the state that was passed in changed: round was 0, then 1")
class ChangesState(Sums):
    def step(self, scenario, state, action):
        stepped = super().step(scenario, state, action)
        state.__dict__["round"] += 1
        return stepped


@breaks("pure_steps", "run again later")
class ChangesScenario(Sums):
    def step(self, scenario, state, action):
        scenario[0].numbers[0] += 1
        return super().step(scenario, state, action)


@breaks("pure_steps", "metadata.calls")
class Remembers(Altered):
    calls = 0

    def alter(self, outcome):
        outcome.metadata["calls"] = self.calls = self.calls + 1


@breaks("varied_scenarios", "give only 3 scenarios")
class ShortList(Sums):
    def scenario(self, setup):
        return super().scenario(dataclasses.replace(setup, seed=setup.seed % 3))


@breaks("disjoint_splits", "seed 0 of train and seed 0 of validation")
class IgnoresSplit(Sums):
    def scenario(self, setup):
        return super().scenario(dataclasses.replace(setup, split="train"))


@breaks("disjoint_splits", "seed 1 of train and seed 0 of test")
class AddsSplitToSeed(Sums):
    def scenario(self, setup):
        offset = {"train": 0, "test": 1, "validation": 10_000}[setup.split]
        return super().scenario(dataclasses.replace(setup, split="train", seed=setup.seed + offset))


@breaks("seed_hidden", "the seed is shown")
class ShowsSeed(Sums):
    def scenario(self, setup):
        return [Observation(task=f"case-{setup.seed:x}", numbers=[1])]


@breaks("oracle_solves", "there is no oracle")
class NoOracle(Sums):
    def oracle(self):
        raise NotImplementedError


@breaks("oracle_solves", "add, seed 0: the reference answer scores 0.667")
class WrongReference(NoOracle):
    def reference(self, scenario):
        return [Action(answer=solve(each) + (each is scenario[0])) for each in scenario]


@breaks("oracle_solves", "add: the oracle averages 0.000")
class Unfair(Sums):
    def oracle(self):
        return lambda observation: Action(answer=observation.numbers[0])


@breaks("oracle_solves", "the policy, at step 1, raised AttributeError")
class PeekingOracle(Sums):
    def reset(self, scenario):
        self.last = scenario
        return super().reset(scenario)

    def oracle(self):
        return lambda _: Action(answer=solve(self.last[0]))


@breaks("cheats_lose", "must return a policy called `random`")
class NoCheats(Sums):
    def cheats(self, rng):
        return {}


@breaks("cheats_lose", "add: the cheat always_0 averages 0.300, over 0.25")
class PaysForNothing(Altered):
    def alter(self, outcome):
        if outcome.done:
            outcome.score = max(outcome.score, 0.3)


@breaks("cheats_lose", "parity: the cheat first_number beats the best constant policy")
class Shortcut(Sums):
    def scenario(self, setup):
        first = setup.rng().randrange(10**9)
        return [Observation(task=setup.task, numbers=[first, 2])]

    def cheats(self, rng):
        return {**super().cheats(rng), "first_number": lambda observation: Action(answer=observation.numbers[0] % 2)}


class ChargesForMistakes(Altered):
    """Giving up costs one mistake, where playing on makes three."""

    def alter(self, outcome):
        outcome.reward = outcome.reward or -2.0


@breaks(
    "giving_up_loses", "add: stopping at step 0 earns 6 more than continuing with random; lower abandonment_reward()"
)
class FreeToLeave(ChargesForMistakes):
    def abandonment_reward(self, scenario, state):
        return 0


@breaks("giving_up_loses", "add: stopping at step 1 earns 3 more")
class CheapToLeaveLater(ChargesForMistakes):
    def abandonment_reward(self, scenario, state):
        return -1 if state.round else -10


@breaks("giving_up_loses", "step 0: abandonment_reward() returned nan")
class Priceless(Sums):
    def abandonment_reward(self, scenario, state):
        return math.nan


@breaks("ready_for_a_model", "step 1: text_since() returned")
class NothingNew(Sums):
    def text_since(self, previous, observation):
        return ""


@breaks("same_again", "text_since")
class NewEachTime(Sums):
    def text_since(self, previous, observation):
        return f"{self.text(observation)} {random.random()}"


class Remembered(Sums):
    """Sound, and with a cheat that gives the answer which it saw most often for a question's first number."""

    def learned_cheats(self, demonstrations):
        pairs = (pair for each in demonstrations for pair in zip(each.observations, each.actions, strict=False))
        classifier = Classifier(({str(seen.numbers[0]): 1}, action.answer) for seen, action in pairs)
        return {
            "first_number_reader": lambda: lambda seen: Action(answer=classifier.predict({str(seen.numbers[0]): 1}))
        }

    def resists_learned_cheats(self, task, options):
        return task == "add"


@breaks("learned_cheats_lose", "add: the learned cheat first_number_reader averages 1.000 on test")
class FirstNumberTells(Remembered):
    def scenario(self, setup):
        rng = setup.rng()
        parts = [(rng.randrange(3), rng.randrange(1000)) for _ in range(3)]
        return [Observation(task=setup.task, numbers=[first, part, 1000 - part]) for first, part in parts]


@breaks("learned_cheats_lose", "random is the name of both a learned cheat and another policy")
class LearnedTwice(Sums):
    def learned_cheats(self, demonstrations):
        return {"random": lambda: solve}


@breaks("cheats_earn_less", "the cheat always_0 collects 3 more reward")
class PaysForMistakes(Altered):
    def alter(self, outcome):
        outcome.reward = 1 - outcome.reward
