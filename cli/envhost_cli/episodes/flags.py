"""The flags that pick episodes."""

import enum
from collections.abc import Sequence
from typing import Annotated, Any

import typer


class Ending(enum.StrEnum):
    finished = "finished"
    truncated = "truncated"
    abandoned = "abandoned"
    lost = "lost"


def _flag(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Which episodes", **more)


Env = Annotated[str | None, _flag("Of this environment.")]
Version = Annotated[str | None, _flag("Of this version of it.")]
Task = Annotated[str | None, _flag("Of this task.")]
Split = Annotated[str | None, _flag("Of train, validation or test.")]
Seed = Annotated[int | None, _flag("With this seed.")]
Owner = Annotated[str | None, _flag("For an admin: of the key with this id.")]
Search = Annotated[str | None, _flag("With this text in an action or a trace.", metavar="TEXT")]
Labels = Annotated[list[str] | None, _flag("With this label. Repeatable.", metavar="K=V")]
Statuses = Annotated[list[Ending] | None, _flag("Repeatable. Default: finished and truncated.")]
AnyStatuses = Annotated[list[Ending] | None, _flag("Repeatable. Default: all.")]
MinScore = Annotated[float | None, _flag("With at least this score.")]
MaxScore = Annotated[float | None, _flag("With at most this score.")]
Forks = Annotated[bool, _flag("Take forks too.")]


def query_of(status: Sequence[Ending] | None, **flags: Any) -> dict[str, Any]:
    """The query of `GET /v1/episodes`."""
    statuses = [each.value for each in status or (Ending.finished, Ending.truncated)]
    return {"status": statuses, **{name: value for name, value in flags.items() if value is not None}}
