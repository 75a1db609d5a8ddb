"""The widgets from which an environment builds its dashboard view. They are data: every string is shown as text."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Tone = Literal["plain", "good", "warning", "bad"]


class _Widget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    title: str = ""


class Text(_Widget):
    """A paragraph, or with `code` a block in a fixed-width font."""

    kind: Literal["text"] = "text"
    text: str
    code: bool = False
    tone: Tone = "plain"


class Table(_Widget):
    """Rows under `columns`. `highlight` is the index of a row to mark."""

    kind: Literal["table"] = "table"
    columns: list[str]
    rows: list[list[str | int | float | bool | None]]
    highlight: int | None = None


class Editor(_Widget):
    """An editor that starts with `text` and fills the action's field `field`."""

    kind: Literal["editor"] = "editor"
    field: str
    text: str
    language: str = ""


class Diff(_Widget):
    """The changes from `before` to `after`, or to what the action's field `field` now holds."""

    kind: Literal["diff"] = "diff"
    before: str
    after: str | None = None
    field: str | None = None


class Series(_Widget):
    """Named lines over evenly spaced points. None is a gap."""

    kind: Literal["series"] = "series"
    lines: dict[str, list[float | None]]
    x_label: str = ""
    unit: str = ""


class Node(BaseModel):
    """A box in a `Graph`."""

    id: str
    label: str
    tone: Tone = "plain"


class Graph(_Widget):
    """Boxes and arrows. An edge is the ids of its tail and its head."""

    kind: Literal["graph"] = "graph"
    nodes: list[Node]
    edges: list[tuple[str, str]]


Widget = Annotated[Text | Table | Editor | Diff | Series | Graph, Field(discriminator="kind")]
