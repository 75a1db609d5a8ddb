"""What the three environments publish for forms: their options' schemas, their tools, and their tables' keys."""

import pytest
from pydantic import ValidationError

from envhost.actions import Actions
from envhost.discovery import load_environment
from envhost.local import make_setup
from envhost.views import Table

NAMES = ["aegis", "cloudarena", "configdebug"]
FILES_FOR_EXAMPLES = {
    "context": {"file_type": "compose", "config": "services:\n  web:\n    image: nginx:1.27\n    depends_on: [db]\n"},
    "schema": {"file_type": "json", "config": '{"name": "shop", "port": 8080}\n'},
}


def options_of(env):
    return env.options_type.model_json_schema()["properties"]


@pytest.mark.parametrize("name", NAMES)
def test_every_option_is_described_and_each_structured_one_has_an_example_that_a_reset_takes(name):
    env, tried = load_environment(name), 0
    for option, schema in options_of(env).items():
        assert schema["description"].endswith(".")
        if any("$ref" in form or form["type"] in ("object", "array") for form in schema.get("anyOf", [schema])):
            for example in schema["examples"]:
                env.reset(env.scenario(make_setup(env, options={option: example} | FILES_FOR_EXAMPLES.get(option, {}))))
                tried += 1
    assert tried


def test_a_file_type_is_a_list_and_a_file_is_a_text():
    env = load_environment("configdebug")
    options = {name: schema["anyOf"][0] for name, schema in options_of(env).items() if "anyOf" in schema}
    assert options["file_type"]["enum"] == [task.details["file_type"] for task in env.tasks]
    assert options["config"]["contentMediaType"] == options["broken_config"]["contentMediaType"] == "text/plain"


@pytest.mark.parametrize("name", NAMES)
def test_every_tool_and_argument_is_described(name):
    functions = [tool["function"] for tool in Actions(load_environment(name)).tools()["tools"]]
    described = [each for tool in functions for each in (tool, *tool["parameters"]["properties"].values())]
    assert functions and [each for each in described if not each.get("description")] == []


@pytest.mark.parametrize(("fields", "cause"), [({"key": 1}, "one of the 1 columns"), ({"keys": []}, "each of 1 rows")])
def test_a_table_whose_rows_have_no_key_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Table(columns=["Id"], rows=[["a"]], field="target", **fields)
