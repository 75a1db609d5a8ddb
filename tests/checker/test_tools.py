import random
import re
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from envhost import Environment, Model, Task, ToolCall, ToolEnvironment, ToolError, tool
from envhost.checker import check_environment
from tests.checker.sums import Observation, State, Sums, solve


class Vault(ToolEnvironment[dict, Model]):
    name, version, description, instructions = "vault", "1", "Open a box.", "Read the box, and open it."
    tasks = (Task("one", "One box", "easy"),)
    max_steps = 6

    def scenario(self, setup):
        return {f"box-{setup.rng().randrange(10**6)}": setup.rng("code").randrange(100, 10**6)}

    def start(self, scenario, ctx):
        return Model(), f"Please open {next(iter(scenario))}."

    @tool
    def read(self, ctx, box: Annotated[str, "Its id."]):
        """Read a box's code."""
        if box not in ctx.scenario:
            raise ToolError("There is no such box.")
        return ctx.scenario[box]

    @tool
    def unlock(self, ctx, code: int):
        """Try a code, once."""
        ctx.end(code in ctx.scenario.values())

    def oracle(self):
        def act(seen):
            if seen.tool is None:
                return ToolCall(tool="read", arguments={"box": seen.result.split()[-1].rstrip(".")})
            return ToolCall(tool="unlock", arguments={"code": seen.result})

        return act

    def cheats(self, rng):
        return {
            "always_read": lambda _: ToolCall(tool="read"),
            "random": lambda _: ToolCall(tool="unlock", arguments={"code": rng.randrange(100)}),
        }


class FailsPastItsLookup(Vault):
    """No policy calls the tool, and only an id from the middle of a sentence reaches the fault."""

    @tool
    def share(self, ctx, box: str, people: Annotated[int, Field(ge=0, le=10**6)]):
        """Share a box's contents."""
        return self.read(ctx, box) // people


class FailsOnAnUnknownId(Vault):
    @tool
    def weigh(self, ctx, box: str):
        """Weigh a box."""
        return ctx.scenario[box]


class DrawsInARareTool(Vault):
    @tool
    def shake(self, ctx, box: str):
        """Shake a box."""
        return self.read(ctx, box) * random.random()


class OverpaysInARareTool(Vault):
    @tool
    def sell(self, ctx, box: str):
        """Sell a box."""
        ctx.rewards["sale"] = self.read(ctx, box)


class HasASilentTool(Vault):
    @tool
    def kick(self, ctx):
        return "Ouch."


class PaysForMistakes(Vault):
    async def step(self, scenario, state, action, ctx):
        state, outcome = await super().step(scenario, state, action, ctx)
        outcome.reward += 0.1
        return state, outcome


class Answer(Model):
    """Give the sum."""

    kind: Literal["answer"] = "answer"
    answer: int


class Skip(Model):
    """Skip the question."""

    kind: Literal["skip"] = "skip"


class Union(Environment[list, State, Answer | Skip, Observation]):
    name, version, description, instructions = "union", "1", Sums.description, Sums.instructions
    tasks, options_type, max_steps = Sums.tasks[:1], Sums.options_type, Sums.max_steps
    scenario, reset = Sums.scenario, Sums.reset

    def step(self, scenario, state, action):
        return Sums().step(scenario, state, action if isinstance(action, Answer) else Answer(answer=-1))

    def oracle(self):
        return lambda observation: {"kind": "answer", "answer": solve(observation)}

    def cheats(self, rng):
        return {"always_skip": lambda _: Skip(), "random": lambda _: Answer(answer=rng.randrange(9))}


def with_member(member):
    return type(member.__name__, (Union,), {"action_type": Answer | Skip | member})


class Wait(Model):
    kind: Literal["wait"] = "wait"


class Lax(BaseModel):
    """Do nothing."""

    kind: Literal["lax"]


class Say(Model):
    """Say something."""

    kind: Literal["say"]
    words: str

    @field_validator("words", mode="before")
    @classmethod
    def tidy(cls, words):
        return words.strip()


class ForgetsAMember(Union):
    def step(self, scenario, state, action):
        return Sums().step(scenario, state, action)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Vault, Union])
def test_a_sound_environment_passes_with_every_tool_called(kind):
    findings = {each.check: each for each in check_environment(kind(), episodes=4).findings}
    assert [name for name, each in findings.items() if each.status != "passed"] == ["task_graders", "manifest"]
    assert re.fullmatch(r"2 tools, [1-9]\d+ valid and [1-9]\d* invalid calls", findings["every_tool"].message)


@pytest.mark.parametrize(
    ("kind", "check", "pattern"),
    [
        (FailsPastItsLookup, "every_tool", r"a call of share: .*'people': 0.*ZeroDivisionError"),
        (FailsOnAnUnknownId, "every_tool", "a call of weigh: .*KeyError.*to refuse a call, raise ToolError"),
        (DrawsInARareTool, "same_again", "a call of shake, step .*observation.result was"),
        (OverpaysInARareTool, "rewards_in_range", "a call of sell, step .*reward_range is 0 to 1"),
        (HasASilentTool, "ready_for_a_model", "^the tool kick needs a docstring"),
        (PaysForMistakes, "every_tool", "the invalid arguments .* earned a reward of 0.1"),
        (with_member(Wait), "ready_for_a_model", "the tool wait has no description"),
        (with_member(Lax), "every_tool", "lax accepts an argument called no_such_field"),
        (with_member(Lax), "malformed_refused", "Lax accepts a field called no_such_field"),
        (with_member(Say), "every_tool", r"'words': None} of say raised AttributeError"),
        (ForgetsAMember, "every_tool", "a call of skip: .*given Skip .*AttributeError"),
    ],
)
def test_a_fault_in_one_tool_is_found(kind, check, pattern):
    (found,) = check_environment(kind(), only=[check], episodes=2).findings
    assert found.status == "failed"
    assert re.search(pattern, found.message), found.message


def test_a_parameter_with_no_description_gets_a_remark():
    (found,) = check_environment(Vault(), only=["ready_for_a_model"]).findings
    assert (found.status, found.message.rpartition(": ")[2]) == ("passed", "unlock.code")


@pytest.mark.parametrize(("examples", "status"), [(None, "skipped"), (["ZZ99"], "passed")])
def test_a_tool_that_could_not_be_called_is_no_pass(examples, status):
    class Picky(Vault):
        @tool
        def post(self, postcode: Annotated[str, Field(pattern=r"^[A-Z]{2}\d\d$", examples=examples)]):
            """Post the box."""

    (found,) = check_environment(Picky(), only=["every_tool"]).findings
    assert found.status == status
    assert ("no valid arguments were found for post" in found.message) == (status == "skipped")
