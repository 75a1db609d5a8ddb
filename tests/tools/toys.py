"""Small environments with tools and with unions as actions."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from envhost import Environment, Model, Outcome, Task, ToolEnvironment, ToolError, tool


class Add(Model):
    """Add to the total."""

    kind: Literal["add"] = Field(default="add", description="The kind.")
    amount: int = Field(description="How much.")


class Stop(Model):
    """End the episode."""

    kind: Literal["stop"] = Field(default="stop", description="The kind.")


class SetTotal(Model):
    """Replace the total."""

    amount: int = Field(description="The new total.")
    reason: str = Field(description="Why.")


class Raise(Model):
    """Add to the total."""

    amount: int = Field(description="How much.")


class GiveUp(Model):
    """End the episode."""


class Total(Model):
    total: int = 0
    last_reward: float = 0


ActionT = TypeVar("ActionT")


class Adder(Environment[int, Total, ActionT, Total], Generic[ActionT]):
    """Reach the goal, which is 7, and stop."""

    version, description, instructions, max_steps = "1", "Add.", "Reach 7.", 5
    tasks = (Task("seven", "Seven", "easy"),)

    def scenario(self, setup):
        return 7

    def reset(self, scenario):
        return Total(), Total()

    def step(self, scenario, state, action):
        if isinstance(action, Stop | GiveUp):
            score = 0.875 * (state.total == scenario)
            ended = Total(total=state.total, last_reward=score)
            return ended, Outcome(ended, score, True, False, score, score > 0, {"reward_components": {"goal": score}})
        state = Total(total=action.amount + (0 if isinstance(action, SetTotal) else state.total), last_reward=0.125)
        return state, Outcome(state, 0.125, metadata={"reward_components": {"step": 0.125}})


class Tagged(Adder[Annotated[Add | Stop, Field(discriminator="kind")]]):
    name = "tagged"

    def oracle(self):
        return lambda observation: Stop() if observation.total else Add(amount=7)


class Untagged(Adder[Raise | SetTotal | GiveUp]):
    name = "untagged"


class Line(Model):
    item: str
    count: int = 1


class Basket(BaseModel):
    items: list[str] = []


class Till(ToolEnvironment[str, Basket]):
    name, version, description, instructions, max_steps = "till", "1", "Shop.", "Buy tea.", 12
    tasks = (Task("tea", "Tea", "easy"),)

    def scenario(self, setup):
        return "tea"

    def start(self, scenario, ctx):
        return Basket(), f"Buy {scenario}."

    @tool
    def put(self, ctx, item: str, count: Annotated[int, Field(ge=1, le=3), "How many."] = 1) -> Basket:
        """Put something in the basket.

        Args:
            item: What to put
                in.
        """
        ctx.state.items += [item] * count
        ctx.rewards["effort"] = 0.125
        if item == "gold":
            raise ToolError("Gold is not for sale.")
        if item == "bomb":
            raise KeyError(item)
        return ctx.state

    @tool
    def quote(self, lines: Annotated[list[Line], "What to price."]):
        """Price some lines."""
        return sum(line.count for line in lines)

    @tool(reply=True)
    def pay(self, ctx, words: Annotated[str, "What to say."]):
        """Pay, and leave."""
        ctx.end(0.875 * (ctx.state.items == [ctx.scenario]))
        return f"You said: {words}"
