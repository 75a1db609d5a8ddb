"""What a model is told of somebody else's OpenEnv server, and what is made of its replies."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from envhost.checker.sampling import Sampler
from envhost.description import Description
from envhost.third_party import tool_result_text, visible_observation
from envhost.tools.calling import action_schema, is_tool_error
from envhost_agents.evaluation.prompt import Unusable, read_action, response_format, system_prompt

INHERITED = {"metadata": {"type": "object", "description": "Additional metadata for the action"}}
PLACE = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = {
    "look": {"description": "Look around.", "input_schema": {"type": "object", "properties": {}}},
    "go": {
        "description": "Go to a place.",
        "input_schema": {
            "type": "object",
            "properties": {"to": {"$ref": "#/$defs/Place"}},
            "required": ["to"],
            "$defs": {"Place": PLACE},
        },
    },
}


def server(properties, **schemas):
    return Description(name="e", version="1", foreign=True, schemas={"action": {"properties": properties}, **schemas})


def call(name, **arguments):
    return {"type": "call_tool", "tool_name": name, "arguments": arguments}


MCP = server(INHERITED | {"tool_name": {"type": "string"}, "arguments": {"type": "object"}}, tools=TOOLS)


def test_only_the_metadata_that_every_action_inherits_is_kept_from_the_model():
    coding = server(INHERITED | {"code": {"type": "string"}})
    assert "metadata" not in json.dumps([system_prompt(coding), response_format(coding), coding.tools])
    assert read_action(coding, "```python\nprint(1)\n```") == {"code": "print(1)\n"}
    own = server({"metadata": {"type": "object", "description": "The tags of the file."}})
    assert "The tags of the file." in system_prompt(own) and "metadata" in json.dumps(own.tools)


def test_the_schema_of_an_mcp_server_allows_its_own_tools_and_no_others():
    fits = Draft202012Validator(response_format(MCP)["json_schema"]["schema"]).is_valid
    assert fits(call("look")) and fits(call("go", to={"x": 1}))
    assert not any(map(fits, [call("fly"), call("go"), call("go", to={"x": "far"})]))
    drawn = [Sampler(action_schema(MCP), random.Random(seed)).draw() for seed in range(20)]
    assert all(map(fits, drawn)) and {each["tool_name"] for each in drawn} == {"look", "go"}


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(call("go", to={"x": 1})),
        '{"tool_name": "look"} No: {"tool_name": "go", "arguments": {"to": {"x": 1}}}',
        '{"tool": "go", "arguments": {"to": {"x": 1}}}',
        '<tool_call>{"name": "go", "arguments": "{\\"to\\": {\\"x\\": 1}}"}</tool_call>',
    ],
)
def test_a_call_is_read_as_models_write_it(reply):
    assert read_action(MCP, reply) == call("go", to={"x": 1})


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        ('{"tool_name": "fly"}', "no tool 'fly'; the tools are look, go"),
        ('{"tool_name": "go", "arguments": [1]}', "expected an object"),
        ('{"tool_name": "go", "arguments": {"to"', '"tool_name" and "arguments"'),
        ("I go north.", '"tool_name" and "arguments"'),
    ],
)
def test_a_reply_that_calls_no_tool_is_explained(reply, advice):
    with pytest.raises(Unusable, match=advice):
        read_action(MCP, reply)


def test_a_tools_answer_is_its_text_unless_that_would_lose_something():
    def answer(result=None, error=None, **more):
        return {"tool_name": "look", "result": result, "error": error, **more}

    words, picture = {"type": "text", "text": "A hall."}, {"type": "image", "data": "AAAA"}
    refused = answer(error={"error_type": "invalid_args", "message": "x is missing"})
    assert tool_result_text(answer({"content": [words, words], "data": "A hall."})) == "A hall.\nA hall."
    assert (tool_result_text(answer("A hall.")), tool_result_text(refused)) == ("A hall.", "Error: x is missing")
    for whole in (answer({"content": [words, picture]}), answer({"rooms": 3}), answer("A hall.", lives=2), {}):
        assert tool_result_text(whole) is None
    assert is_tool_error(MCP, refused) and not is_tool_error(MCP, answer("A hall."))


def test_metadata_is_shown_only_in_place_of_a_foreign_servers_empty_observation():
    hidden = {"answer": 7}
    assert visible_observation(MCP, {}, hidden) == hidden
    assert visible_observation(MCP, {"room": 1}, hidden) == {"room": 1}
    assert visible_observation(Description(name="ours", version="1"), {}, hidden) == {}
