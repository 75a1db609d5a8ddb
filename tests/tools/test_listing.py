"""The tools of environments that were written before there were any."""

import jsonschema
import pytest

from envhost import play
from envhost.actions import Actions
from envhost.description import Description
from envhost.discovery import load_environment
from envhost.server.audit import describe
from envhost.tools.calling import action_for_call

GROUNDS = ["target_id", "regulation_citation", "evidence", "rationale"]
RELEASED = {
    "aegis": {
        "approve": ["target_id", "rationale"],
        "flag": GROUNDS,
        "block": GROUNDS,
        "request_info": ["target_id", "topic", "query"],
    },
    "cloudarena": {
        "noop": ["target_id"],
        "check_dependencies": ["target_id"],
        "resize": ["target_id", "new_type"],
        "stop": ["target_id"],
        "delete": ["target_id", "snapshot"],
    },
    "configdebug": {"act": ["fixed_config"]},
}


@pytest.mark.parametrize("name", RELEASED)
def test_each_tool_has_only_its_own_parameters_and_they_are_all_that_the_oracle_needs(name):
    env = load_environment(name)
    described, actions = describe(env), Actions(env)
    tools = {tool["function"]["name"]: tool["function"] for tool in described.tools}
    assert {name: list(each["parameters"]["properties"]) for name, each in tools.items()} == RELEASED[name]
    assert len({each["description"] for each in tools.values()}) == len(tools)
    assert described.schemas["action"] == env.action_type.model_json_schema()
    for action in play(env, env.oracle(), env.tasks[1].id, seed=2).actions:
        arguments = action.model_dump(mode="json", exclude_defaults=True)
        called = arguments.pop("action_type", "act").lower()
        jsonschema.validate(arguments, tools[called]["parameters"])
        assert actions.validate(action_for_call(described, called, arguments)) == action


@pytest.mark.parametrize("name", RELEASED)
def test_a_description_of_protocol_1_gets_tools_of_the_same_names(name):
    now = describe(load_environment(name))
    old = Description.model_validate_json(now.model_dump_json(exclude={"tools", "tool_actions", "reply_tool"}))
    assert (old.tool_actions, len(old.tools)) == (now.tool_actions, len(now.tools))


def test_an_argument_that_a_tool_no_longer_lists_is_still_taken():
    action = action_for_call(describe(load_environment("aegis")), "approve", {"evidence": ["T-1"]})
    assert action == {"action_type": "APPROVE", "evidence": ["T-1"]}


@pytest.mark.parametrize(
    "schema", [{}, {"properties": {"a": True}, "required": ["a"]}, {"required": True}, {"$ref": 3}, {"$defs": []}]
)
def test_whatever_schema_somebody_elses_server_has_it_gets_a_tool(schema):
    assert list(Description(name="theirs", version="1", schemas={"action": schema}).tool_actions) == ["act"]
