"""The widgets from which an environment builds its dashboard view. They are data: every string is shown as text."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

Tone = Literal["plain", "good", "warning", "bad"]


class _Widget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    title: str = ""
    legend: dict[str, str] = {}
    """What the widget's marks mean, shown under it. A key is a tone, "arrow", "highlight", or any term to explain."""


class Text(_Widget):
    """A paragraph, or with `code` a block in a fixed-width font.

    A `result` says what the last action did and why. It is shown with that action, apart from the other widgets.
    """

    kind: Literal["text"] = "text"
    text: str
    code: bool = False
    tone: Tone = "plain"
    result: bool = False


class Table(_Widget):
    """Rows under `columns`. `highlight` is the index of a row to mark.

    With `field`, a row can be picked. That fills the action's field, or the tool's argument, of that name with the
    row's cell in the column whose index is `key`. Where no one column will do, `keys` has a value for each row
    instead. A row whose value is None cannot be picked.
    """

    kind: Literal["table"] = "table"
    columns: list[str]
    rows: list[list[str | int | float | bool | None]]
    highlight: int | None = None
    field: str | None = None
    key: int = 0
    keys: list[str | int | None] | None = None

    @model_validator(mode="after")
    def _each_row_has_a_key(self) -> Self:
        if self.field and not 0 <= self.key < len(self.columns):
            raise ValueError(f"key is {self.key}, but must be the index of one of the {len(self.columns)} columns")
        if self.keys is not None and len(self.keys) != len(self.rows):
            raise ValueError(f"keys has {len(self.keys)} values, but must have one for each of {len(self.rows)} rows")
        return self


class Document(_Widget):
    """Any JSON value, as a tree whose parts can be folded."""

    kind: Literal["document"] = "document"
    value: JsonValue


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


Widget = Annotated[Text | Table | Document | Editor | Diff | Series | Graph, Field(discriminator="kind")]
