"""The widgets that an environment's `view` method returns, and that the dashboard draws.

Widgets are plain data. The dashboard shows every string as text, and never as HTML. Each widget also accepts a `title`
and a `legend`.

Example:
    ```python
    def view(self, observation):
        return [Table(title="Ledger", columns=["Person", "Amount"], rows=observation.entries)]
    ```
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

Tone = Literal["plain", "good", "warning", "bad"]
"""The meaning of a text or a node, which determines its colour."""


class _Widget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    title: str = ""
    """The heading above the widget."""
    legend: dict[str, str] = {}
    """Explanations that are shown under the widget. A key is a tone, "arrow", "highlight", or any term."""


class Text(_Widget):
    """A paragraph or a block of code.

    Attributes:
        text: The text to show.
        code: Whether to show the text as a block in a fixed-width font.
        tone: The text's colour.
        result: Set this if the text explains what the last action did. The dashboard then shows it with that action,
            separately from the other widgets.
    """

    kind: Literal["text"] = "text"
    text: str
    code: bool = False
    tone: Tone = "plain"
    result: bool = False


class Table(_Widget):
    """A table, whose rows the user can optionally pick in the playground.

    Attributes:
        columns: The column headings.
        rows: The rows, each with one cell for each column.
        highlight: The index of a row to highlight.
        field: The action field or tool argument that picking a row fills in. If it is None, no row can be picked.
        key: The index of the column whose cell is the picked value.
        keys: The picked value of each row, for a table in which no column contains it. This overrides `key`. A row
            whose value is None cannot be picked.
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
    """A JSON value, shown as a tree whose branches can be collapsed.

    Attributes:
        value: Any JSON value.
    """

    kind: Literal["document"] = "document"
    value: JsonValue


class Editor(_Widget):
    """A text editor whose content becomes a field of the action.

    Attributes:
        field: The name of the action field to fill in.
        text: The editor's initial content.
        language: The language for syntax highlighting, such as `yaml`.
    """

    kind: Literal["editor"] = "editor"
    field: str
    text: str
    language: str = ""


class Diff(_Widget):
    """The differences between two texts.

    Attributes:
        before: The original text.
        after: The changed text.
        field: The name of an action field whose current content is the changed text. Use it instead of `after`.
    """

    kind: Literal["diff"] = "diff"
    before: str
    after: str | None = None
    field: str | None = None


class Series(_Widget):
    """A line chart over evenly spaced points.

    Attributes:
        lines: The values of each line, by the line's name. None leaves a gap.
        x_label: The label of the horizontal axis.
        unit: The unit of the values.
    """

    kind: Literal["series"] = "series"
    lines: dict[str, list[float | None]]
    x_label: str = ""
    unit: str = ""


class Node(BaseModel):
    """A box in a `Graph`.

    Attributes:
        id: The identifier by which edges refer to the node.
        label: The text in the box.
        tone: The box's colour.
    """

    id: str
    label: str
    tone: Tone = "plain"


class Graph(_Widget):
    """A diagram of boxes and arrows.

    Attributes:
        nodes: The boxes.
        edges: The arrows. Each is the id of the node where it starts and the id of the node where it ends.
    """

    kind: Literal["graph"] = "graph"
    nodes: list[Node]
    edges: list[tuple[str, str]]


Widget = Annotated[Text | Table | Document | Editor | Diff | Series | Graph, Field(discriminator="kind")]
"""Any of the widgets in this module."""
