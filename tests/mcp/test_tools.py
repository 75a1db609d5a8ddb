import enum
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, create_model

from envhost.description import Description
from envhost_gateway.transports.openenv.mcp.tools import tools_of


class Side(enum.Enum):
    left = "LEFT"
    right = "RIGHT"


class Point(BaseModel):
    x: int


def described(**fields):
    return Description(
        name="toy", version="1", schemas={"action": create_model("Action", **fields).model_json_schema()}
    )


@pytest.mark.parametrize("kind", [Side, Literal["LEFT", "RIGHT"], Literal["LEFT", "RIGHT"] | Literal[0, 1]])
def test_each_kind_of_action_is_a_tool_with_the_other_fields(kind):
    tools = tools_of(env := described(side=(kind, ...), to=(Point, ...)))
    assert list(tools) == ["left", "right", "observe"]
    assert env.tool_actions["right"] == {"side": "RIGHT"}
    jsonschema.validate({"to": {"x": 1}}, tools["right"].schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"to": {"x": "one"}}, tools["right"].schema)


@pytest.mark.parametrize(
    "fields",
    [
        {"text": (str, ...)},
        {"side": (Side, Side.left)},
        {"side": (Side, ...), "other": (Side, ...)},
        {"kind": (Literal["go", "GO"], ...)},
        {"kind": (Literal["go", "OBSERVE"], ...)},
        {"kind": (Literal["go", "reset"], ...)},
        {"kind": (Literal["go", "go on"], ...)},
    ],
)
def test_any_other_action_is_one_tool(fields):
    tools = tools_of(described(**fields))
    assert list(tools) == ["act", "observe"]
    assert tools["act"].schema["properties"].keys() == fields.keys()
