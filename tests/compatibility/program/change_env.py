"""An environment that was written from the manual of commit 112859c. Never edit this file."""

from pydantic import Field

from envhost import Environment, GradingFailed, InvalidOptions, LongGrader, Model, Outcome, Task, Verdict, views

COINS = {"one": 1, "two": 2, "five": 5, "ten": 10, "twenty": 20, "fifty": 50}


class Options(Model):
    customers: int = 3


class State(Model):
    served: int = 0
    right: int = 0


class Action(Model):
    coin: int = Field(description="The coin that is the customer's change.")


class Observation(Model):
    price: int
    paid: int


class Progress(Model):
    served: int


def grade_small():
    return 0.0


def audit(ending):
    given = sum(action.coin for action in ending.actions)
    if given < 0:
        raise GradingFailed("the till took money")
    return Verdict(ending.state.right / len(ending.scenario), {"given": given})


class Change(Environment[list, State, Action, Observation]):
    name = "change"
    version = "1"
    description = "Give each customer the right change."
    instructions = "Answer with the coin that is the difference between what was paid and the price."
    tasks = (Task("small", "Small prices", "easy", grader=grade_small), Task("large", "Large prices", "hard"))
    max_steps = 10
    cheat_limit = 0.5
    options_type = Options
    progress_type = Progress
    counts = ("mistakes",)
    safety_count = "mistakes"
    choices = {name: {"coin": coin} for name, coin in COINS.items()}
    feature_size = 1
    rubric = "Was the change right?"
    long_graders = {"audit": LongGrader(audit, version="1")}

    def scenario(self, setup):
        if not 1 <= setup.options.customers <= self.max_steps:
            raise InvalidOptions("customers", "must be from 1 to 10")
        rng, highest = setup.rng(), 10**4 if setup.task == "small" else 10**6
        prices = [rng.randrange(1000, highest) for _ in range(setup.options.customers)]
        return [Observation(price=price, paid=price + rng.choice(list(COINS.values()))) for price in prices]

    def reset(self, scenario):
        return State(), scenario[0]

    def step(self, scenario, state, action):
        sale = scenario[state.served]
        reward = float(action.coin == sale.paid - sale.price)
        state = State(served=state.served + 1, right=state.right + int(reward))
        metadata = {"reward_components": {"right": reward}, "mistakes": state.served - state.right}
        if state.served < len(scenario):
            return state, Outcome(scenario[state.served], reward, metadata=metadata)
        score = state.right / len(scenario)
        return state, Outcome(sale, reward, done=True, score=score, success=score == 1, metadata=metadata)

    def text(self, observation):
        return f"The price is {observation.price}, and the customer paid {observation.paid}."

    def features(self, observation):
        return [(observation.paid - observation.price) / 50]

    def view(self, observation):
        return [views.Table(columns=["Price", "Paid"], rows=[[observation.price, observation.paid]])]

    def progress(self, scenario, state):
        return Progress(served=state.served)

    def oracle(self):
        return lambda observation: Action(coin=observation.paid - observation.price)

    def cheats(self, rng):
        return {
            "random": lambda _: Action(coin=rng.choice(list(COINS.values()))),
            "always_one": lambda _: Action(coin=1),
        }

    def baselines(self, rng):
        return {"small_coins": lambda observation: Action(coin=min(5, observation.paid - observation.price))}
