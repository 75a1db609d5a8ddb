"""Unions as actions, generic bases, and what is said about a wrong type."""

import json
from typing import Annotated, Generic, Literal, TypeVar, Union

import jsonschema
import pytest
from pydantic import Field, RootModel, ValidationError

from envhost import AsyncEnvironment, EnvhostError, Environment, Model, Outcome, ToolEnvironment, play
from envhost.actions import Actions
from envhost.discovery import LoadError
from envhost.server.audit import describe
from envhost.tools.calling import action_for_call
from tests.tools.toys import Add, Adder, GiveUp, Raise, SetTotal, Stop, Tagged, Total, Untagged

A, B, T = TypeVar("A"), TypeVar("B"), TypeVar("T")


def types_of(kind):
    return kind.state_type, kind.action_type, kind.observation_type


class Waiting(AsyncEnvironment[int, Total, A, Total]):
    version, tasks, scenario = "1", Adder.tasks, Adder.scenario

    async def reset(self, scenario, ctx):
        return Total(), Total()

    async def step(self, scenario, state, action, ctx):
        return Adder.step(self, scenario, state, action)


@pytest.mark.parametrize("base", [Adder, Waiting])
@pytest.mark.parametrize(
    "union",
    [
        Add | Stop,
        Union[Add, Stop],  # noqa: UP007
        Annotated[Add | Stop, Field(discriminator="kind")],
        Annotated[Add, "a note"] | Annotated[Stop, "another"],
    ],
)
def test_a_union_is_played_and_each_member_is_a_tool(load, base, union):
    env = load(base[union])
    episode = play(env, lambda seen: Stop() if seen.total else {"kind": "add", "amount": 7})
    assert (episode.actions, episode.score) == ([Add(amount=7), Stop()], 0.875)
    described, actions = describe(env), Actions(env)
    add, stop = (tool["function"] for tool in described.tools)
    assert (add["name"], add["description"], add["parameters"]["required"]) == ("add", "Add to the total.", ["amount"])
    assert (list(add["parameters"]["properties"]), stop["parameters"]["properties"]) == (["amount"], {})
    assert actions.validate(action_for_call(described, "stop", "")) == Stop()
    for action in episode.actions:
        jsonschema.validate(actions.dump(action), described.schemas["action"])
        assert actions.validate_json(json.dumps(actions.dump(action))) == action


def test_only_the_member_that_an_actions_tag_names_is_complained_about(load):
    actions = Actions(load(Adder[Add | Stop]))
    with pytest.raises(ValidationError) as refusal:
        actions.validate({"kind": "add"})
    assert actions.problems(refusal.value) == ["action.Add.amount: Field required"]


def test_a_call_in_a_union_with_no_tag_is_never_taken_for_another():
    env = describe(Untagged())
    assert list(env.tool_actions) == ["raise", "set_total", "give_up"]
    assert action_for_call(env, "raise", '{"amount": 2}') == {"amount": 2}
    with pytest.raises(EnvhostError, match="reason: set_total needs it"):
        action_for_call(env, "set_total", {"amount": 2})
    with pytest.raises(EnvhostError, match="amount: give_up has no such parameter"):
        action_for_call(env, "give_up", {"amount": 2})


def test_every_member_gets_a_name_that_a_model_can_call(load):
    class Turn(Model):
        kind: Literal["LEFT", "observe"]

    class OddOne(Model):
        kind: Literal["go on", 3]

    env = describe(load(Adder[Annotated[Turn | OddOne, Field(discriminator="kind")] | Stop]))
    tags = {name: action["kind"] for name, action in env.tool_actions.items()}
    assert tags == {"left": "LEFT", "observe_action": "observe", "odd_one": "go on", "odd_one_2": 3, "stop": "stop"}


def test_types_are_found_through_any_number_of_partly_bound_bases():
    class Box(Model, Generic[T]):
        value: T

    class First(Environment[int, A, B | Stop, Box[T]], Generic[T, B, A]):
        pass

    class Second(First[T, B, Total], Generic[B, T]):
        pass

    class Helper(Generic[T]):
        pass

    class Third(Helper[str], Second[Add, T]):
        pass

    class Fourth(Third[int]):
        pass

    class Fifth(Fourth):
        action_type = Raise

    assert types_of(Fourth) == (Total, Add | Stop, Box[int])
    assert types_of(Fifth) == (Total, Raise, Box[int])
    assert types_of(Tagged)[::2] == (Total, Total)


def test_a_tool_environment_can_have_a_generic_base():
    class Base(ToolEnvironment[int, T]):
        pass

    class Shop(Base[Total]):
        pass

    assert Shop.state_type is Total


class Lower(Model):
    amount: int


class Shaped(Environment[int, A, Add, B]):
    version, tasks, scenario, reset, step = "1", Adder.tasks, Adder.scenario, Adder.reset, Adder.step


class Open(Model, Generic[T]):
    value: T | None = None


def test_a_generic_model_may_be_left_open_as_in_the_first_release(load):
    assert types_of(load(Shaped[Open, Total]))[0] is Open


async def waits(self, *arguments):
    return Total(), Outcome(Total(), 0)


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (Adder, {}, "must specify its types.*its action is still ~ActionT"),
        (Environment, {}, "must specify its types.*its state is still"),
        (ToolEnvironment, {}, r"as in ToolEnvironment\[Scenario, State\]"),
        (Adder["Add"], {}, "unquoted.*its action is still ForwardRef"),
        (Adder[str], {}, "an action must be a subclass of envhost.Model.*not str"),
        (Adder[dict[str, int]], {}, r"not dict\[str, int\]"),
        (Adder[Add | None], {}, "not NoneType"),
        (Adder[RootModel[int]], {}, "not the RootModel"),
        (Adder[Raise | SetTotal | Lower | GiveUp], {}, "Raise and Lower cannot be told apart.*kind: Literal"),
        (Adder[Annotated[Add | Raise, Field(discriminator="kind")]], {}, "Raise.*needs a discriminator field"),
        (Shaped[dict, Total], {}, "the state must be one subclass of envhost.Model, not dict"),
        (Shaped[Total, Add | Stop], {}, "the observation must be one subclass of envhost.Model"),
        (Shaped[Total, RootModel[int]], {}, "the observation must be a model with fields"),
        (Adder[Add], {"step": waits}, "`async def step`; subclass envhost.AsyncEnvironment"),
        (Adder[Add], {"reset": waits}, "`async def reset`; subclass envhost.AsyncEnvironment"),
        (Waiting[Add], {"step": Adder.step}, "its step must be `async def`"),
        (Waiting[Add], {"scenario": waits}, "scenario cannot be async"),
        (Adder[Add], {"tool_help": {"fly": ("Fly.", [])}}, "tool_help lists the unknown tool 'fly'; the tools are act"),
        (Adder[Add], {"tool_help": {"act": ("Add.", ["sum"])}}, "the field 'sum' for act, which has no such field"),
    ],
)
def test_a_mistake_in_a_class_is_a_load_error_that_names_it(load, base, body, message):
    with pytest.raises(LoadError, match=message):
        load(base, **body)
