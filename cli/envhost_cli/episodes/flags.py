"""The flags that select stored episodes."""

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


Env = Annotated[str | None, _flag("Only episodes of this environment.")]
Version = Annotated[str | None, _flag("Only episodes of this version of the environment.")]
Task = Annotated[str | None, _flag("Only episodes of this task.")]
Split = Annotated[str | None, _flag("Only episodes of this split: train, validation or test.")]
Seed = Annotated[int | None, _flag("Only episodes with this seed.")]
Owner = Annotated[str | None, _flag("Only episodes of the key with this id. For admins.")]
Search = Annotated[str | None, _flag("Only episodes with this text in an action or a trace.", metavar="TEXT")]
Labels = Annotated[list[str] | None, _flag("Only episodes with this label. Repeatable.", metavar="K=V")]
_STATUS = "Only episodes with this status. Repeatable."
Statuses = Annotated[list[Ending] | None, _flag(_STATUS, show_default="finished and truncated")]
AnyStatuses = Annotated[list[Ending] | None, _flag(_STATUS, show_default="all")]
MinScore = Annotated[float | None, _flag("Only episodes with at least this score.")]
MaxScore = Annotated[float | None, _flag("Only episodes with at most this score.")]
_FORKS = "Include episodes that were forked from others."
Forks = Annotated[bool, _flag(_FORKS)]
ForksByFormat = Annotated[bool | None, _flag(_FORKS, show_default="only for dpo and rl")]


def query_of(status: Sequence[Ending] | None, **flags: Any) -> dict[str, Any]:
    """Build the query for `GET /v1/episodes`."""
    statuses = [each.value for each in status or (Ending.finished, Ending.truncated)]
    return {"status": statuses, **{name: value for name, value in flags.items() if value is not None}}
