"""The types of the query parameters that the archive's routes share. An empty text counts as none."""

from typing import Annotated

from fastapi import Query

PRINTABLE = r"^[^\x00-\x1f]*$"

Word = Annotated[str | None, Query(max_length=128, pattern=PRINTABLE)]
Id = Annotated[str | None, Query(pattern="^([0-9a-f]{32})?$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Score = Annotated[float | None, Query(allow_inf_nan=False)]
StepNumber = Annotated[int | None, Query(ge=0, lt=2**53)]
