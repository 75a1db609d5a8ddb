"""`ToolEnvironment` and `@tool`, played in this process."""

import datetime
import enum
import socket
from typing import Annotated

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from envhost import Model, ToolCall, ToolContext, play, tool
from envhost.discovery import LoadError
from envhost.local import Runner
from envhost.server.audit import describe
from envhost_agents.evaluation.prompt import Unusable, read_action, system_prompt
from tests.tools.toys import Adder, Basket, GiveUp, Tagged, Till

TILL = describe(Till())


def step(name, arguments, env=None, **models):
    """A step from a basket with milk in it, which the step must not change in place."""
    before = Basket(items=["milk"])
    with Runner(env or Till(), models) as runner:
        state, outcome = runner.step("tea", before, ToolCall(tool=name, arguments=arguments))
    assert before.items == ["milk"]
    return state, outcome


def functions(env):
    return {tool["function"]["name"]: tool["function"] for tool in describe(env).tools}


def test_a_tool_is_described_by_its_signature_and_docstring():
    parameters = {
        "item": {"type": "string", "description": "What to put in."},
        "count": {"type": "integer", "description": "How many.", "minimum": 1, "maximum": 3, "default": 1},
    }
    schema = {"type": "object", "properties": parameters, "required": ["item"], "additionalProperties": False}
    function = {"name": "put", "description": "Put something in the basket.", "parameters": schema}
    assert TILL.tools[0] == {"type": "function", "function": function}
    assert (list(TILL.tool_actions), TILL.reply_tool) == (["put", "quote", "pay"], "pay")


@pytest.mark.parametrize(("count", "is_valid"), [(2, True), ("two", False)])
def test_the_schemas_of_a_tool_and_of_the_action_follow_nested_models(count, is_valid):
    arguments = {"lines": [{"item": "tea", "count": count}]}
    assert jsonschema.Draft202012Validator(functions(Till())["quote"]["parameters"]).is_valid(arguments) == is_valid
    action = jsonschema.Draft202012Validator(TILL.schemas["action"])
    assert action.is_valid({"tool": "quote", "arguments": arguments}) == is_valid
    assert not action.is_valid({"tool": "put", "arguments": arguments})


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nArgs:\n    name (str): Whose.\n\nReturns:\n    A row.",
        "Find it.\n\nParameters\n----------\nname : str\n    Whose.",
        "Find it.\n\n:param name: Whose.\n:returns: A row.",
    ],
)
def test_each_style_of_docstring_is_read(load, docstring):
    def find(self, ctx: "OnlyForMypy", name: "str"):  # noqa: F821
        pass

    find.__doc__ = docstring
    found = functions(load(Till, find=tool(find)))["find"]
    assert (found["description"], found["parameters"]["properties"]["name"]["description"]) == ("Find it.", "Whose.")


def test_parameters_may_have_any_name_and_arrive_as_their_types(load):
    colour = enum.Enum("Colour", {"red": "red"})

    @tool
    def odd(self, json: colour, _id: datetime.date, *, model_name: int = Field(4, description="A number.")):
        """Take odd names."""
        return [json.name, _id.year, model_name]

    env = load(Till, odd=odd)
    assert list(functions(env)["odd"]["parameters"]["properties"]) == ["json", "_id", "model_name"]
    assert step("odd", {"json": "red", "_id": "2020-02-03"}, env)[1].observation.result == ["red", 2020, 4]


@pytest.mark.parametrize("arguments", [{"item": "tea", "count": 2}, ' {"item": "tea", "count": "2"}\n'])
def test_a_call_changes_the_state_and_shows_its_result(arguments):
    state, outcome = step("put", arguments)
    assert state.items == ["milk", "tea", "tea"]
    assert Till().text(outcome.observation) == '{"items": ["milk", "tea", "tea"]}'
    assert (outcome.reward, outcome.metadata, outcome.done) == (0.125, {"reward_components": {"effort": 0.125}}, False)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("steal", {}, "there is no tool 'steal'; the tools are put, quote, pay"),
        ("start", {}, "there is no tool 'start'"),
        ("put", {}, "put was not called: item: Field required. It takes item, count."),
        ("put", "", "item: Field required"),
        ("put", {"item": "tea", "count": 9}, "count: Input should be less than or equal to 3"),
        ("put", {"item": "tea", "ctx": 1}, "ctx: there is no such parameter"),
        ("put", {"item": "tea", "field_1": 1}, "field_1: there is no such parameter"),
        ("quote", {"lines": [{}]}, "lines.0.item: Field required"),
        ("put", "{'item': 'tea'}", "arguments is not JSON"),
        ("put", '{"item": "te', "arguments is not JSON"),
        ("put", '{"item": "\\ud83d"}', "half of an emoji"),
        ("put", '["tea"]', "arguments: Expected `object`"),
        ("put", ["tea"], "arguments: expected an object"),
        ("put", '{"item":' + "[" * 100 + "]" * 100 + "}", "nesting"),
        ("put", {"item": "gold"}, "Gold is not for sale."),
    ],
)
def test_a_mistake_is_a_step_that_says_what_is_wrong_and_changes_nothing(name, arguments, message):
    state, outcome = step(name, arguments)
    assert (state.items, outcome.reward, outcome.done, outcome.observation.error) == (["milk"], 0, False, True)
    assert message in Till().text(outcome.observation)


ATOMS = st.sampled_from([None, True, -1, 2**70, 0.5, "", "{", "tea", "\x00", [], [{}]])


@given(
    st.sampled_from(["put", "quote", "pay", ""]),
    ATOMS | st.dictionaries(st.sampled_from(["item", "count", "lines"]), ATOMS),
)
def test_any_arguments_make_a_step(name, arguments):
    state, outcome = step(name, arguments)
    assert state.items == ["milk"] or not outcome.observation.error


def test_a_tools_own_crash_is_a_failure_and_never_feedback():
    with pytest.raises(KeyError):
        step("put", {"item": "bomb"})


def test_a_tool_ends_the_episode_or_else_the_limit_does():
    calls = iter([{"tool": "put", "arguments": {"item": "tea"}}, {"tool": "pay", "arguments": {"words": "Bye."}}])
    paid = play(Till(), lambda observation: next(calls))
    assert (paid.first_observation.result, paid.score, paid.reward) == ("Buy tea.", 0.875, 1.0)
    stalled = play(Till(), lambda observation: ToolCall(tool="wait"))
    assert (len(stalled.outcomes), stalled.score, stalled.outcomes[-1].truncated) == (Till.max_steps, 0, True)


class Chatty(Till):
    async def start(self, scenario, ctx):
        return Basket(), (await ctx.llm("clerk", "Greet.")).text

    @tool
    async def ask(self, ctx, question: Annotated[str, "What to ask."]):
        """Ask the clerk."""
        return (await ctx.llm("clerk", question)).text, await ctx.effect("count", len, question)


def test_start_and_tools_may_make_recorded_calls():
    models = {"clerk": lambda messages: messages[0]["content"].upper()}
    episode = play(Chatty(), lambda observation: {"tool": "ask", "arguments": {"question": "tea?"}}, models=models)
    assert (episode.first_observation.result, episode.outcomes[0].observation.result) == ("GREET.", ["TEA?", 4])


def test_steps_share_a_process_only_if_the_author_wrote_a_coroutine_and_did_not_say_otherwise():
    class Alone(Chatty):
        steps_per_process = 1

    class Heir(Alone):
        pass

    assert [kind.steps_per_process for kind in (Till, Chatty, Heir)] == [1, 1024, 1]


def undocumented(self): ...
def untyped(self, item):
    "Do."


def starred(self, **items: int):
    "Do."


def unknown(self, item: "Missing"):  # noqa: F821
    "Do."


def opaque(self, line: socket.socket):
    "Do."


def plain(self, words: str):
    "Do."


def numeric(self, count: int):
    "Do."


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"do": tool(undocumented)}, "the tool do needs a docstring"),
        ({"do": tool(untyped)}, "the tool do: its parameter item needs a type"),
        ({"do": tool(starred)}, r"\*\*items: int cannot be a parameter"),
        ({"do": tool(unknown)}, "the tool do: name 'Missing' is not defined"),
        ({"do": tool(opaque)}, "the tool do: .*socket.socket"),
        ({"do": staticmethod(tool(untyped))}, "the tool do must be an ordinary method, not a staticmethod"),
        ({"observe": tool(untyped)}, "a tool cannot be called observe"),
        ({"do": tool(reply=True)(plain)}, "only one tool can receive replies, and pay and do"),
        ({"pay": tool(reply=True)(numeric)}, "must have one required parameter, a str"),
        ({"put": None, "quote": None, "pay": None}, "it has no tool"),
    ],
)
def test_a_tool_that_no_model_could_call_is_a_load_error(load, body, message):
    with pytest.raises(LoadError, match=message):
        load(Till, **body)


def test_a_subclass_may_override_a_tool_or_remove_it(load):
    env = load(Till, quote=lambda self, lines: "Free.", put=None)
    assert functions(env) == {name: each for name, each in functions(Till()).items() if name != "put"}
    assert step("quote", {"lines": []}, env)[1].observation.result == "Free."


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda ctx: setattr(ctx, "reward", 1), "no attribute 'reward'"),
        (lambda ctx: ctx.end(10), "from 0 to 1, not 10"),
    ],
)
def test_a_slip_in_paying_is_an_error(slip, cause):
    class Careless(Till):
        @tool
        def tip(self, ctx):
            """Leave a tip."""
            slip(ctx)

    with pytest.raises((AttributeError, ValueError), match=cause):
        step("tip", {}, Careless())


def test_a_context_under_another_name_and_a_start_without_a_state_are_named():
    class Careless(Till):
        def start(self, scenario, ctx):
            return "Hello"

        @tool
        def tip(self, context: ToolContext[str, Basket]):
            """Leave a tip."""

    with pytest.raises(TypeError, match="its parameter context must be called ctx"):
        describe(Careless())
    with pytest.raises(TypeError, match="start must return the first state and"):
        play(Careless(), lambda observation: {})


def test_a_tool_cannot_replace_a_part_of_the_contract():
    with pytest.raises(TypeError, match="a tool cannot be called view"):
        type("Viewer", (Till,), {"view": tool(untyped)})


@pytest.mark.parametrize(
    ("reply", "name", "arguments"),
    [
        ('I will.\n```json\n{"tool": "put", "arguments": {"item": "tea"}}\n```', "put", {"item": "tea"}),
        ('<tool_call>{"name": "put", "arguments": "{\\"item\\": \\"tea\\"}"}</tool_call>', "put", {"item": "tea"}),
        ("<think>Time to go.</think> Thank you!", "pay", {"words": "Thank you!"}),
        ('My card is {"name": "Ada"}.', "pay", {"words": 'My card is {"name": "Ada"}.'}),
    ],
)
def test_evaluation_reads_a_call_and_passes_any_other_reply_to_the_reply_tool(reply, name, arguments):
    assert read_action(TILL, reply) == {"tool": name, "arguments": arguments}


@pytest.mark.parametrize("reply", ["", '{"tool": "put", "arguments": {"item": "te', "{'tool': 'put'}"])
def test_evaluation_does_not_pass_on_a_broken_call_as_a_reply(reply):
    with pytest.raises(Unusable):
        read_action(TILL, reply)


def test_evaluation_tells_the_model_every_tool_and_reads_a_union():
    assert all(each in system_prompt(TILL) for each in ("Price some lines.", "What to put in.", "to the tool pay"))
    reply = 'Here: {"action": {"kind": "add", "amount": 7}} as in {"x": 1}'
    assert read_action(describe(Tagged()), reply) == {"kind": "add", "amount": 7}


def test_evaluation_takes_no_member_of_a_union_for_free_text(load):
    class Say(Model):
        text: str

    assert read_action(describe(load(Adder[Say | GiveUp])), "{}") == {}
